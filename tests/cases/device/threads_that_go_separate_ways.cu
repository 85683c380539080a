// Threads of one warp wait for each other at different instructions, in loops, in recursion and by
// polling. Each kernel counts the threads that got the right value.
#include <cstdio>

__device__ int right;

__device__ void expect(int got, int want) { atomicAdd(&right, got == want); }

__global__ void syncwarp_on_both_sides() {
  __shared__ int cells[64];
  int t = threadIdx.x;
  if (t % 2) {
    cells[t] = 10 * t;
    __syncwarp();
    expect(cells[t - 1], -(t - 1));
  } else {
    cells[t] = -t;
    __syncwarp();
    expect(cells[t + 1], 10 * (t + 1));
  }
}

__global__ void barrier_on_both_sides() {
  __shared__ int cells[64];
  int t = threadIdx.x;
  if (t % 3) {
    cells[t] = t + 100;
    asm volatile("barrier.sync 0;" ::: "memory");
    expect(cells[0], 7);
  } else {
    cells[t] = 7;
    asm volatile("barrier.sync 0;" ::: "memory");
    expect(cells[62], 162);
  }
}

// The second warp fills a buffer five times, and the first empties it.
__global__ void named_barriers() {
  __shared__ int buffer[32];
  int lane = threadIdx.x % 32, sum = 0;
  for (int round = 0; round < 5; round++) {
    if (threadIdx.x >= 32) {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      buffer[lane] = round * lane;
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.arrive 1, 64;" ::: "memory");
      asm volatile("bar.sync 2, 64;" ::: "memory");
      sum += buffer[31 - lane];
    }
  }
  expect(sum, threadIdx.x < 32 ? 10 * (31 - lane) : 0);
}

// Each thread waits for the one after it.
__global__ void relay() {
  __shared__ volatile int turn;
  if (threadIdx.x == 0) turn = 63;
  __syncthreads();
  bool done = false;
  while (!done)
    if (turn == threadIdx.x) turn = threadIdx.x - 1, done = true;
  __syncthreads();
  expect(turn, -1);
}

__device__ __noinline__ int tree_sum(int *cells, int half) {
  __syncthreads();
  if (half == 0) return cells[0];
  if (threadIdx.x < half) cells[threadIdx.x] += cells[threadIdx.x + half];
  return tree_sum(cells, half / 2) * 2 - half;
}

__global__ void barrier_in_recursion() {
  __shared__ int cells[64];
  cells[threadIdx.x] = 1;
  expect(tree_sum(cells, 32), 64 * 64 - 6 * 32);
}

// Lanes take part in different iterations of one shuffle.
__global__ void shuffle_out_of_step(int rounds) {
  int got = 0;
  for (int round = 0; round < rounds; round++)
    if (round == threadIdx.x % 2) got = __shfl_xor_sync(~0u, threadIdx.x + round, 1);
  expect(got, threadIdx.x % 2 ? threadIdx.x - 1 : threadIdx.x + 2);
}

void report(const char *name) {
  int count = 0, zero = 0;
  cudaError_t status = cudaMemcpyFromSymbol(&count, right, sizeof count);
  cudaMemcpyToSymbol(right, &zero, sizeof zero);
  printf("%s: %s, %d right\n", name, cudaGetErrorName(status), count);
}

#define RUN(kernel, ...) kernel<<<2, 64>>>(__VA_ARGS__), report(#kernel)

int main() {
  RUN(syncwarp_on_both_sides);
  RUN(barrier_on_both_sides);
  RUN(named_barriers);
  RUN(relay);
  RUN(barrier_in_recursion);
  RUN(shuffle_out_of_step, 2);
}
