// A home-made barrier across a grid that does not fit on the GPU at once never opens.
// ENGINES: cpu
#include <cstdio>

__device__ unsigned arrived, next_item, items_done;

// This loop looks the same at every turn, but gets somewhere.
__global__ void drain(unsigned items) {
  while (atomicAdd(&next_item, 1) < items) atomicAdd(&items_done, 1);
}

__global__ void meet() {
  if (threadIdx.x == 0) {
    atomicAdd(&arrived, 1);
    while (*(volatile unsigned *)&arrived % gridDim.x != 0) {} // FAULT: deadlock
  }
  __syncthreads();
}

int main() {
  drain<<<2, 1>>>(100000);
  meet<<<16, 1024>>>();
  printf("16 blocks: %s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  meet<<<5000, 1024>>>();
  printf("5000 blocks: %s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
