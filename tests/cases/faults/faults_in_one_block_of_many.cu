// A block without a fault can vouch for the shared memory of the others. It must not where blocks
// differ: each of these kernels goes wrong in its last block only, unless FIXED is defined.
// ENV: WARPNEST_THREADS=1
#include <cstdio>

#ifndef FIXED
#define FIXED false
#endif

constexpr int BLOCKS = 20, THREADS = 64, N = BLOCKS * THREADS;

__global__ void address_from_data(const int *in, int *out, int n) {
  __shared__ int tile[THREADS];
  int i = blockIdx.x * THREADS + threadIdx.x;
  tile[in[i] < n ? threadIdx.x : 0] = i; // FAULT: data-race
  __syncthreads();
  out[i] = tile[0];
}

__global__ void guarded_store(const int *in, int *out, int n) {
  __shared__ int tile[THREADS];
  int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n) tile[threadIdx.x] = i;
  __syncthreads();
  out[i] = 3 * tile[THREADS - 1 - threadIdx.x]; // FAULT: uninitialized-read
}

__global__ void guarded_load(const int *in, int *out, int n) {
  __shared__ int tile[THREADS];
  int i = blockIdx.x * THREADS + threadIdx.x;
  tile[threadIdx.x] = i;
  if (i >= n) out[i] = tile[0]; // FAULT: data-race
}

__global__ void writing_back(const int *in, int *out, int n) {
  __shared__ int tile[THREADS];
  int i = blockIdx.x * THREADS + threadIdx.x;
  tile[threadIdx.x] = in[i];
  __syncthreads();
  int own = tile[threadIdx.x], other = tile[threadIdx.x ^ 32]; // FAULT: data-race
  if (own >= n) tile[threadIdx.x] = other;                     // FAULT: data-race
  __syncthreads();
  out[i] = tile[0] + other;
}

__global__ void undefined_input(const int *in, int *out, int) {
  __shared__ int tile[THREADS];
  int i = blockIdx.x * THREADS + threadIdx.x;
  tile[threadIdx.x] = in[i];
  __syncthreads();
  out[i] = 3 * tile[THREADS - 1 - threadIdx.x]; // FAULT: uninitialized-read
}

int main() {
  const int n = FIXED ? N : N - 5;
  int counting[N], *in, *partial, *out;
  for (int i = 0; i < N; i++) counting[i] = i;
  for (int **buffer : {&in, &partial, &out}) cudaMalloc(buffer, sizeof counting);
  cudaMemcpy(in, counting, sizeof counting, cudaMemcpyHostToDevice);
  cudaMemcpy(partial, counting, n * sizeof(int), cudaMemcpyHostToDevice);
  for (auto kernel : {address_from_data, guarded_store, guarded_load, writing_back})
    kernel<<<BLOCKS, THREADS>>>(in, out, n);
  undefined_input<<<BLOCKS, THREADS>>>(partial, out, n);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  for (int *buffer : {in, partial, out}) cudaFree(buffer);
}
