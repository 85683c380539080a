// A kernel that launches itself without end is stopped with an error. Each level here keeps much
// shared memory while it waits, so the end comes soon.
// ENGINES: cpu
// EXIT: 66
#include <cstdio>

__global__ void again(int *out) {
  __shared__ volatile int kept[12000];
  kept[threadIdx.x] = 1;
  again<<<1, 2>>>(out); // FAULT: pending-launch-limit
  cudaDeviceSynchronize();
  *out = kept[threadIdx.x];
}

int main() {
  int *out;
  cudaMalloc(&out, sizeof *out);
  again<<<1, 1>>>(out);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
