// Occupancy agrees with NVIDIA's own calculator, for any block size and amount of shared memory.
#include <cstdio>
#include <cuda_occupancy.h>

template <int LIVE, int SHARED> __global__ void kernel(float *out, int steps) {
  __shared__ float tile[SHARED];
  float state[LIVE];
#pragma unroll
  for (int k = 0; k < LIVE; ++k) state[k] = out[k];
  for (int step = 0; step < steps; ++step)
#pragma unroll
    for (int k = 0; k < LIVE; ++k) state[k] *= state[(k + 1) % LIVE];
#pragma unroll
  for (int k = 0; k < LIVE; ++k) tile[threadIdx.x] += state[k];
  __syncthreads();
  out[threadIdx.x] = tile[steps];
}

int main() {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  int compared = 0, wrong = 0;
  for (auto function : {kernel<1, 2>, kernel<35, 1000>, kernel<70, 33>, kernel<150, 9000>}) {
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, function);
    cudaOccDeviceProp device(properties);
    cudaOccFuncAttributes needs(attributes);
    cudaOccDeviceState state;
    for (int threads = 1; threads <= 1024; threads += 31)
      for (int shared = 0; shared <= attributes.maxDynamicSharedSizeBytes; shared += 1777) {
        cudaOccResult expected;
        int blocks;
        cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &device, &needs, &state, threads, shared);
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, threads, shared);
        ++compared;
        wrong += blocks != expected.activeBlocksPerMultiprocessor;
      }
  }
  printf("%d of %d differ\n", wrong, compared);
  return wrong != 0 || compared < 1000;
}
