// What works here, and would not with NVIDIA's tools alone.
#include <cstdio>

__global__ void child() {}

__global__ void parent() {
  child<<<1, 1>>>();
  cudaDeviceSynchronize();  // WARNING: not-portable
}

__global__ void chatter() { printf("%1000d\n", threadIdx.x); }

int main() {
  cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 1 << 20);
  parent<<<1, 1>>>();
  cudaDeviceSynchronize();
  chatter<<<5, 256>>>();
  cudaThreadSynchronize();
}
