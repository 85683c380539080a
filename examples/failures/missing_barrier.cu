// Threads read the tile while others still write it. Run it with `--check all`.
#include <cstdio>

__managed__ int reversed[64];

__global__ void reverse() {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x;  // FAULT: data-race
  reversed[threadIdx.x] = tile[63 - threadIdx.x];  // FAULT: data-race
}

int main() {
  reverse<<<1, 64>>>();
  cudaDeviceSynchronize();
  printf("first = %d\n", reversed[0]);
}
