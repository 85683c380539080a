// The copy's destination and source are swapped, so it fails and nobody looks.
#include <cstdio>

__global__ void answer(int *out) { *out = 42; }

int main() {
  int *device, host = 0;
  cudaMalloc(&device, sizeof(int));
  answer<<<1, 1>>>(device);
  cudaMemcpy(device, &host, sizeof(int), cudaMemcpyDeviceToHost);  // FAULT: api-misuse
  printf("answer = %d\n", host);
  cudaFree(device);
}
