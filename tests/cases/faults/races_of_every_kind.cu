// One race for each way to synchronise. With FIXED, which the twin in `clean` defines, each has the
// synchronisation that it lacks.
// ENV: WARPNEST_THREADS=1
#include <cooperative_groups.h>
#include <cstdio>
#include <cuda/atomic>

#ifndef FIXED
#define FIXED false
#endif

__global__ void lanes(int *out) {
  __shared__ int tile[32];
  tile[threadIdx.x] = threadIdx.x;
  __syncwarp(FIXED ? ~0u : threadIdx.x < 16 ? 0xffffu : 0xffff0000u);
  out[threadIdx.x] = tile[31 - threadIdx.x]; // FAULT: data-race
}

__global__ void volatile_lanes(int *out) {
  __shared__ volatile int tile[32];
  tile[threadIdx.x] = threadIdx.x;
  if (FIXED) __syncwarp();
  out[threadIdx.x] = tile[threadIdx.x ^ 1]; // FAULT: data-race
}

__global__ void warps(int *out) {
  __shared__ int tile[64];
  for (int round = 0; round < 3; round++) {
    tile[threadIdx.x] = round + threadIdx.x; // FAULT: data-race
    __syncthreads();
    out[threadIdx.x] += tile[63 - threadIdx.x];
    if (FIXED) __syncthreads();
  }
}

__global__ void named_barrier(int *out) {
  __shared__ int handed[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  if (warp == 0) handed[lane] = lane; // FAULT: data-race
  if (warp < 2) asm volatile("bar.sync 1, 64;" ::: "memory");
  if (warp == (FIXED ? 1 : 2)) out[lane] = handed[lane]; // FAULT: data-race
}

__global__ void blocks(int *counter) {
  if (FIXED) atomicAdd(counter, 1);
  else *counter += 1; // FAULT: data-race
}

__global__ void cleared_by_one_block(int *sum) {
  if (!FIXED && blockIdx.x == 0 && threadIdx.x == 0) *sum = 0;
  __syncthreads();
  atomicAdd(sum, 1); // FAULT: data-race
}

__global__ void narrow_scope(int *sum) {
  if (FIXED) atomicAdd(sum, 1);
  else atomicAdd_block(sum, 1); // FAULT: data-race
}

// Several writers of one value are no race.
__global__ void different_values(int *changed) {
  *changed = FIXED ? 1 : blockIdx.x + 1; // FAULT: data-race
}

__global__ void unfenced_release(int *data) {
  data[1 + blockIdx.x] = 7;
  if (FIXED) __threadfence();
  else __threadfence_block();
  bool is_last = atomicAdd(data, 1) == gridDim.x - 1;
  __threadfence();
  if (is_last) data[0] = data[1] + data[2]; // FAULT: data-race
}

__global__ void relaxed_lock(int *data) {
  cuda::atomic_ref<int, cuda::thread_scope_device> lock(data[0]);
  while (lock.exchange(1, FIXED ? cuda::memory_order_acquire : cuda::memory_order_relaxed)) {}
  data[1] += 1; // FAULT: data-race
  lock.store(0, cuda::memory_order_release);
}

__global__ void across_the_grid(int *data) {
  data[blockIdx.x] = blockIdx.x + 1; // FAULT: data-race
  if (FIXED) cooperative_groups::this_grid().sync();
  data[2 + blockIdx.x] = data[1 - blockIdx.x]; // FAULT: data-race
}

template <int USE> __global__ void produce(int *data) {
  data[threadIdx.x] = threadIdx.x + 1; // FAULT: data-race
}

__global__ void consume_siblings(int *data) { data[32] = data[0] + 1; } // FAULT: data-race
__global__ void consume_event(int *data) { data[32] = data[0] + 1; }    // FAULT: data-race
__global__ void consume_parent(int *data) { data[32] = data[1] + 1; }   // FAULT: data-race
__global__ void consume_host(int *data) { data[32] = data[0] + 1; }     // FAULT: data-race

__global__ void siblings(int *data) {
  produce<0><<<1, 32, 0, cudaStreamFireAndForget>>>(data);
  consume_siblings<<<1, 1, 0, FIXED ? cudaStreamTailLaunch : cudaStreamFireAndForget>>>(data);
}

__global__ void device_streams(int *data) {
  cudaStream_t side;
  cudaEvent_t produced;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&produced, cudaEventDisableTiming);
  produce<1><<<1, 32>>>(data);
  cudaEventRecord(produced);
  if (FIXED) cudaStreamWaitEvent(side, produced, 0);
  consume_event<<<1, 1, 0, side>>>(data);
}

__global__ void launch_before_barrier(int *data) {
  data[threadIdx.x] = 5;
  if (FIXED) __syncthreads();
  if (threadIdx.x == 0) consume_parent<<<1, 1>>>(data);
}

__global__ void read_too_early(int *data) {
  produce<2><<<1, 32>>>(data);
  if (!FIXED) data[33] = data[0] + 1;
}

int main() {
  int *data, *pinned;
  cudaStream_t one, other;
  cudaEvent_t produced;
  cudaMalloc(&data, 64 * sizeof(int));
  cudaMallocHost(&pinned, sizeof(int));
  cudaStreamCreate(&one);
  cudaStreamCreate(&other);
  cudaEventCreate(&produced);
  auto run = [&](void (*kernel)(int *), int blocks, int threads) {
    cudaMemset(data, 0, 64 * sizeof(int));
    kernel<<<blocks, threads>>>(data);
  };
  run(lanes, 1, 32);
  run(volatile_lanes, 1, 32);
  run(warps, 1, 64);
  run(named_barrier, 1, 96);
  run(blocks, 2, 1);
  run(cleared_by_one_block, 2, 32);
  run(narrow_scope, 2, 1);
  run(different_values, 2, 32);
  run(unfenced_release, 2, 1);
  run(relaxed_lock, 2, 1);
  run(siblings, 1, 1);
  run(device_streams, 1, 1);
  run(launch_before_barrier, 1, 2);
  run(read_too_early, 1, 1);
  void *arguments[] = {&data};
  cudaLaunchCooperativeKernel((void *)across_the_grid, 2, 1, arguments);

  produce<3><<<1, 32, 0, one>>>(data);
  cudaEventRecord(produced, one);
  if (FIXED) cudaStreamWaitEvent(other, produced);
  consume_host<<<1, 1, 0, other>>>(data);
  cudaDeviceSynchronize();

  produce<4><<<1, 32, 0, one>>>(data);
  if (FIXED) cudaStreamSynchronize(one);
  cudaMemcpyAsync(pinned, data, sizeof(int), cudaMemcpyDeviceToHost, other);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  cudaFreeHost(pinned);
  cudaFree(data);
}
