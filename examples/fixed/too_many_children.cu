// The program makes room for all its children first.
#include <cstdio>

__managed__ int children;

__global__ void child() { atomicAdd(&children, 1); }

__global__ void parent() {
  child<<<1, 1>>>();
}

int main() {
  cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 10240);
  parent<<<40, 256>>>();
  cudaDeviceSynchronize();
  printf("%d children ran\n", children);
}
