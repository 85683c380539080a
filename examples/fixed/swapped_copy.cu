// The destination comes first.
#include <cstdio>

__global__ void answer(int *out) { *out = 42; }

int main() {
  int *device, host = 0;
  cudaMalloc(&device, sizeof(int));
  answer<<<1, 1>>>(device);
  cudaMemcpy(&host, device, sizeof(int), cudaMemcpyDeviceToHost);
  printf("answer = %d\n", host);
  cudaFree(device);
}
