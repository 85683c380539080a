// Chains of dependent children in the shapes that a GPU runs in different ways: as functions of one
// block, packed into warps, or as grids. Their threads leave early, and meet at barriers and shuffles.
#include <cstdio>
#include <vector>

constexpr int WIDTH = 1536, ROUNDS = 24, MOST_CHAINS = 2500;

__host__ __device__ unsigned stir(unsigned x, unsigned y) { return (x ^ x >> 7) * 2654435761u + y; }

// `from` was written by the previous grid, although this one only reads it.
__global__ void shift(const unsigned *__restrict__ from, unsigned *__restrict__ to, int n) {
  int i = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  if (i < n) to[i] = stir(from[(i + 1) % n], i);
}

__global__ void mirror(const unsigned *from, unsigned *to, int n) {
  extern __shared__ unsigned staged[];
  if (threadIdx.x >= n) return;
  staged[threadIdx.x] = from[threadIdx.x];
  __syncthreads();
  to[threadIdx.x] = staged[n - 1 - threadIdx.x];
}

// The mask names lanes that have left, and lanes that the block never had.
__global__ void count_odd(unsigned *values, int n) {
  __shared__ unsigned total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  if (threadIdx.x >= n) return;
  unsigned odd = __ballot_sync(~0u, values[threadIdx.x] & 1);
  if (threadIdx.x % 32 == 0) atomicAdd(&total, __popc(odd));
  __syncthreads();
  values[threadIdx.x] += total;
}

__global__ void drive(unsigned *values, int n, int rounds) {
  unsigned *own = values + 2 * n * blockIdx.x, *spare = own + n;
  int part = min(n, 1000), threads = min(part + rounds % 3 * 11, 1024);
  shift<<<(n + 63) / 64, dim3(16, 4)>>>(own, spare, n);
  cudaMemcpyAsync(own, spare, rounds % 8 ? 0 : n * sizeof *own, cudaMemcpyDeviceToDevice, 0);
  mirror<<<1, threads, part * sizeof *own>>>(spare, own, part);
  count_odd<<<1, threads>>>(own, part);
  if (rounds > 1 && blockIdx.x == 0)
    drive<<<gridDim.x, 1, 0, cudaStreamTailLaunch>>>(values, n, rounds - 1);
}

void drive_on_host(unsigned *own, int n, int rounds) {
  unsigned *spare = own + n;
  for (int part = std::min(n, 1000); rounds > 0; rounds--) {
    unsigned total = 0;
    for (int i = 0; i < n; i++) spare[i] = stir(own[(i + 1) % n], i);
    if (rounds % 8 == 0) std::copy(spare, spare + n, own);
    for (int i = 0; i < part; i++) total += (own[i] = spare[part - 1 - i]) & 1;
    for (int i = 0; i < part; i++) own[i] += total;
  }
}

int main() {
  cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 8 * MOST_CHAINS);
  struct { int chains, n, rounds; } shapes[] = {{1, 1, ROUNDS},   {1, 21, ROUNDS}, {1, 70, ROUNDS},
                                                {3, 200, ROUNDS}, {1, WIDTH, 9},   {MOST_CHAINS, 5, 2}};
  for (auto [chains, n, rounds] : shapes) {
    std::vector<unsigned> want(2 * n * chains), got(want.size());
    for (size_t i = 0; i < want.size(); i++) want[i] = stir(i, n);
    unsigned *values;
    size_t bytes = want.size() * sizeof *values;
    cudaMalloc(&values, bytes);
    cudaMemcpy(values, want.data(), bytes, cudaMemcpyHostToDevice);
    drive<<<chains, 1>>>(values, n, rounds);
    cudaError_t status = cudaMemcpy(got.data(), values, bytes, cudaMemcpyDeviceToHost);
    for (int chain = 0; chain < chains; chain++) drive_on_host(&want[2 * n * chain], n, rounds);
    printf("%d x %d: %s, %s\n", chains, n, cudaGetErrorName(status), got == want ? "right" : "WRONG");
    cudaFree(values);
  }
}
