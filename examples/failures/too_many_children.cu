// 10,240 threads launch a child each. NVIDIA's runtime holds 2,048, and may drop the rest.
#include <cstdio>

__managed__ int children;

__global__ void child() { atomicAdd(&children, 1); }

__global__ void parent() {
  child<<<1, 1>>>();  // WARNING: pending-launch-limit
}

int main() {
  parent<<<40, 256>>>();
  cudaDeviceSynchronize();
  printf("%d children ran\n", children);
}
