// Uses of memory that was never written, and of lanes that take no part in a warp operation. The
// twin in `clean` defines FIXED, and then only moves or discards such values.
// ENV: WARPNEST_THREADS=1
#include <cstdio>

#ifndef FIXED
#define FIXED false
#endif

struct alignas(8) Padded {
  char tag;
  int value;
};

__global__ void counter_never_cleared(int *fresh, int *out) {
  if (FIXED) *fresh = 0;
  atomicAdd(fresh, 1); // FAULT: uninitialized-read
}

__global__ void as_an_index(int *fresh, int *out) {
  if (FIXED) *fresh = 3;
  __syncthreads();
  out[*fresh & 7] = 1; // FAULT: uninitialized-read
}

__global__ void write_half(int *fresh, int *out) {
  if (FIXED || threadIdx.x < 16) fresh[threadIdx.x] = 1;
}

__global__ void move(int *fresh, int *out) { fresh[32 + threadIdx.x] = fresh[threadIdx.x]; }

__global__ void after_two_copies(int *fresh, int *out) {
  out[threadIdx.x] = 2 * fresh[64 + threadIdx.x]; // FAULT: uninitialized-read
}

__global__ void on_the_heap(int *, int *out) {
  volatile int *block = (int *)malloc(2 * sizeof(int));
  block[FIXED ? 1 : 0] = 1;
  if (block[1] > 0) *out = 1; // FAULT: uninitialized-read
  free((int *)block);
}

__global__ void write_members(int *fresh, int *out) {
  ((Padded *)fresh)[threadIdx.x].value = threadIdx.x;
  if (FIXED) ((Padded *)fresh)[threadIdx.x].tag = 1;
}

__global__ void larger_of_two(int *fresh, int *out) {
  Padded a = ((Padded *)fresh)[0], b = ((Padded *)fresh)[1]; // FAULT: uninitialized-read
  Padded larger = a.value > b.value ? a : b;
  ((Padded *)out)[0] = larger;
  out[2] = larger.tag + 1;
}

__global__ void shared_tail(int *, int *out) {
  __shared__ int tile[32];
  if (threadIdx.x < 20) tile[threadIdx.x] = 1;
  __syncthreads();
  int next = *(volatile int *)&tile[(threadIdx.x + 1) % 32] * 3; // FAULT: uninitialized-read
  out[threadIdx.x] = FIXED && threadIdx.x >= 19 ? 0 : next;
}

__global__ void shuffle_from_exited_lanes(int *, int *out) {
  if (threadIdx.x >= 20) return;
  int sum = 1;
  for (int distance = 16; distance > 0; distance /= 2) {
    int other = __shfl_down_sync(~0u, sum, distance); // FAULT: barrier-divergence
    if (!FIXED || threadIdx.x + distance < 20) sum += other;
  }
  if (threadIdx.x == 0) *out = sum;
}

__global__ void lanes_go_around(int *, int *out) {
  int votes = 0;
  if (threadIdx.x < 20) votes = __ballot_sync(FIXED ? 0xfffff : ~0u, out[threadIdx.x] == 0); // FAULT: barrier-divergence
  out[32 + threadIdx.x] = votes;
}

__global__ void lane_outside_its_mask(int *, int *out) {
  __syncwarp(FIXED ? ~0u : 0xffff); // FAULT: barrier-divergence
}

__global__ void different_barriers(int *, int *out) {
  if (FIXED || threadIdx.x < 32) {
    out[threadIdx.x] = 1;
    __syncthreads(); // FAULT: barrier-divergence
    out[threadIdx.x] += out[64];
  } else {
    __syncthreads(); // FAULT: barrier-divergence
    atomicAdd(&out[65], 1);
  }
}

int main() {
  int *fresh, *out;
  cudaMalloc(&fresh, 128 * sizeof(int));
  cudaMalloc(&out, 128 * sizeof(int));
  auto run = [&](void (*kernel)(int *, int *), int threads) {
    cudaMemset(out, 0, 128 * sizeof(int));
    kernel<<<1, threads>>>(fresh, out);
  };
  auto renew = [&] {
    cudaFree(fresh);
    cudaMalloc(&fresh, 128 * sizeof(int));
  };
  run(counter_never_cleared, 1);
  renew();
  run(as_an_index, 1);
  renew();
  run(write_half, 32);
  run(move, 32);
  cudaMemcpy(fresh + 64, fresh + 32, 32 * sizeof(int), cudaMemcpyDeviceToDevice);
  run(after_two_copies, 32);
  renew();
  run(write_members, 2);
  run(larger_of_two, 1);
  run(on_the_heap, 1);
  run(shared_tail, 32);
  run(shuffle_from_exited_lanes, 32);
  run(lanes_go_around, 32);
  run(lane_outside_its_mask, 32);
  run(different_barriers, 64);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  cudaFree(out);
  cudaFree(fresh);
}
