// A source and a build line from before sm_70, with a header of today in the same file.
// FLAGS: -gencode arch=compute_35,code=sm_35 --machine 64 -rdc=true -lcudadevrt
#include <cuda_fp16.h>

#include <cuda/std/functional>
#include <cstdio>

__global__ void half_a_warp() {
  int lane = threadIdx.x;
  if (lane >= 16) return;
  int sum = lane;
  for (int step = 8; step > 0; step /= 2) sum += __shfl_down(sum, step, 16);
  float third = __shfl(lane * 0.5f, 3);
  int neighbour = __shfl_xor(lane, 1), before = __shfl_up(lane, 1);
  unsigned odd = __ballot(lane & 1);
  int any = __any(lane == 15), all = __all(lane < 16);
  if (lane == 0) printf("%d %.1f %d %d %x %d %d\n", sum, third, neighbour, before, odd, any, all);
}

int main() {
  half_a_warp<<<1, 32>>>();
  return cudaThreadSynchronize();  // WARNING: not-portable
}
