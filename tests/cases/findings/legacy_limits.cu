// Before CUDA 12, only the first two levels could wait, and launches nested 24 deep.
// ENV: WARPNEST_LIMITS=legacy
#include <cstdio>

__managed__ int deepest;
__managed__ cudaError_t wait_error, launch_error;

__global__ void descend(int depth) {
  deepest = depth;
  descend<<<1, 1>>>(depth + 1);  // FAULT: launch-config
  if (cudaError_t error = cudaGetLastError()) launch_error = error;
  if (depth == 3) wait_error = cudaDeviceSynchronize();  // FAULT: api-misuse
}

int main() {
  descend<<<1, 1>>>(1);
  cudaDeviceSynchronize();
  printf("%d %s %s\n", deepest, cudaGetErrorName(wait_error), cudaGetErrorName(launch_error));
}
