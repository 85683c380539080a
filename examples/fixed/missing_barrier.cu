// A barrier stands between writing the tile and reading it.
#include <cstdio>

__managed__ int reversed[64];

__global__ void reverse() {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  reversed[threadIdx.x] = tile[63 - threadIdx.x];
}

int main() {
  reverse<<<1, 64>>>();
  cudaDeviceSynchronize();
  printf("first = %d\n", reversed[0]);
}
