// The number of blocks is rounded up.
#include <cstdio>

__global__ void greet(int n) {
  if (blockIdx.x * blockDim.x + threadIdx.x == n - 1) printf("the last of %d threads\n", n);
}

__global__ void dispatch(int n) {
  greet<<<(n + 127) / 128, 128>>>(n);
}

int main() {
  dispatch<<<1, 1>>>(100);
  printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
}
