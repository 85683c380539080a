// A first attempt at orbit.cu, with three mistakes. docs/races.md follows the reports to the fixes.
//
//   warpnest run examples/orbit_broken.cu
//   warpnest run --check all examples/orbit_broken.cu -DSTORAGE=__device__
#include <cmath>
#include <cstdio>

#ifndef STORAGE
#define STORAGE __constant__
#endif

constexpr int ARC_POINTS = 209440;
constexpr int THREADS = 1024, BLOCKS = (ARC_POINTS + THREADS - 1) / THREADS;
constexpr int STEPS = 2;

STORAGE double block_least[BLOCKS];
__device__ double closest[STEPS];

__device__ double separation(int step, int point) {
  double phase = step * 9.1e-4, tilt = 0.925, radius = 7847.3, longitude = point * 3e-5;
  double3 sat{radius * cos(phase), radius * sin(phase) * cos(tilt), radius * sin(phase) * sin(tilt)};
  double3 station{1600, 1250, 6040};
  double3 u{sat.x - station.x, sat.y - station.y, sat.z - station.z};
  double3 v{42164 * cos(longitude) - station.x, 42164 * sin(longitude) - station.y, -station.z};
  double lengths = (u.x * u.x + u.y * u.y + u.z * u.z) * (v.x * v.x + v.y * v.y + v.z * v.z);
  return fabs(1 - (u.x * v.x + u.y * v.y + u.z * v.z) / sqrt(lengths));
}

__global__ void search_arc(int step) {
  __shared__ double least[THREADS];
  int t = threadIdx.x, point = blockIdx.x * THREADS + t;
  if (point < ARC_POINTS) least[t] = separation(step, point);
  for (int half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) least[t] = fmin(least[t], least[t + half]);
  }
  if (t == 0) block_least[blockIdx.x] = least[0]; // FAULT: constant-write
}

__global__ void follow_orbit(int step) {
  search_arc<<<BLOCKS, THREADS>>>(step);
  cudaDeviceSynchronize();
  double least = 2;
  for (int block = 0; block < BLOCKS; block++) least = fmin(least, block_least[block]);
  closest[step] = least;
}

int main() {
  cudaStream_t streams[STEPS];
  for (int step = 0; step < STEPS; step++) {
    cudaStreamCreate(&streams[step]);
    follow_orbit<<<1, 1, 0, streams[step]>>>(step);
  }
  double least[STEPS] = {};
  cudaError_t status = cudaMemcpyFromSymbol(least, closest, sizeof least);
  for (int step = 0; step < STEPS && status == cudaSuccess; step++)
    printf("step %d: %.4f degrees\n", step, acos(1 - least[step]) * 180 / M_PI);
}
