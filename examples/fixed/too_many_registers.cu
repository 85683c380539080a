// The launch bounds make the compiler fit a block of 1,024, by spilling registers.
#include <cstdio>

constexpr int TAPS = 96;

__global__ void __launch_bounds__(1024) smooth(int steps) {
  float state[TAPS], sum = 0;
#pragma unroll
  for (int k = 0; k < TAPS; ++k) state[k] = threadIdx.x + k;
  for (int step = 0; step < steps; ++step)
#pragma unroll
    for (int k = 0; k < TAPS; ++k) state[k] = (state[k] + state[(k + 1) % TAPS]) / 2;
#pragma unroll
  for (int k = 0; k < TAPS; ++k) sum += state[k];
  if (threadIdx.x == 0) printf("sum = %.0f\n", sum);
}

int main() {
  smooth<<<1, 1024>>>(4);
  printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
}
