// Correct: pointers that a check could lose track of. The expected sums follow by arithmetic.
#include <cstdint>
#include <cstdio>

constexpr int count = 64;

__constant__ int constant_copy[count];
__device__ int device_copy[count];
__managed__ int total;

struct ByValue {
  int items[count];
};

struct alignas(16) Triple {
  int x, y, z;
};

__device__ __noinline__ int read(const int* items, int index) { return items[index]; }

__device__ __noinline__ int depth_first(const int* items, int length) {
  int halves[2] = {length / 2, length - length / 2};
  if (length == 1) return items[0];
  return depth_first(items, read(halves, 0)) + depth_first(items + halves[0], read(halves, 1));
}

__global__ void from_any_space(const int* global, const __grid_constant__ ByValue value, int shift) {
  __shared__ int shared[count];
  int local[count];
  for (int i = 0; i < count; ++i) local[i] = global[i];
  shared[threadIdx.x] = global[threadIdx.x];
  __syncthreads();
  const int* choices[] = {global, shared, local, constant_copy, device_copy, value.items};
  atomicAdd(&total, read(choices[(threadIdx.x + shift) % 6], threadIdx.x));
}

__global__ void by_a_difference(const char* first, const char* second) {
  atomicAdd(&total, *reinterpret_cast<const int*>(first + 4 * threadIdx.x + (second - first)));
}

__global__ void far_below(const int* items, size_t first) { atomicAdd(&total, items[first + threadIdx.x]); }

__global__ void optional(const int* missing, const int* items) {
  atomicAdd(&total, missing ? missing[threadIdx.x] : items[threadIdx.x]);
}

__global__ void through_a_shuffle(const int* items) {
  auto own = reinterpret_cast<uintptr_t>(items + threadIdx.x);
  atomicAdd(&total, *reinterpret_cast<const int*>(__shfl_xor_sync(~0u, own, 1)));
}

__global__ void swapping(int* first, int* second, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    second[threadIdx.x] = first[threadIdx.x];
    int* old = first;
    first = second;
    second = old;
  }
  atomicAdd(&total, first[threadIdx.x]);
}

__global__ void recursive(const int* items) { total = depth_first(items, count); }

// The last element's padding lies outside the allocation, and nvcc loads it with the rest.
__global__ void widened(const Triple* triples) {
  Triple triple = triples[threadIdx.x];
  atomicAdd(&total, triple.x + triple.y + triple.z + (threadIdx.x < 15) * (4 * threadIdx.x + 3));
}

__global__ void on_the_heap(const int* items) {
  for (int round = 0; round < 100; ++round) {
    int* block = new int[1 + round % 7];
    int* end = block + 1 + round % 7;
    end[-1] = items[threadIdx.x];
    if (round == 99) atomicAdd(&total, read(end, -1));
    delete[] block;
  }
}

void show(const char* name) {
  cudaError_t status = cudaDeviceSynchronize();
  printf("%s: %d %s\n", name, total, cudaGetErrorName(status));
  total = 0;
}

int main() {
  ByValue host;
  for (int i = 0; i < count; ++i) host.items[i] = i;
  int *items, *spare, *short_by_one;
  cudaMalloc(&items, sizeof host);
  cudaMalloc(&spare, sizeof host);
  cudaMalloc(&short_by_one, sizeof host - sizeof(int));
  cudaMemcpy(items, &host, sizeof host, cudaMemcpyHostToDevice);
  cudaMemcpy(short_by_one, &host, sizeof host - sizeof(int), cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(constant_copy, &host, sizeof host);
  cudaMemcpyToSymbol(device_copy, &host, sizeof host);

  from_any_space<<<1, count>>>(items, host, 1);
  show("any space");
  by_a_difference<<<1, count>>>(reinterpret_cast<char*>(spare), reinterpret_cast<char*>(items));
  show("difference");
  const size_t far = size_t(1) << 42;
  far_below<<<1, count>>>(reinterpret_cast<int*>(uintptr_t(items) - far * sizeof(int)), far);
  show("far below");
  optional<<<1, count>>>(nullptr, items);
  show("optional");
  through_a_shuffle<<<1, count>>>(items);
  show("shuffle");
  swapping<<<1, count>>>(items, spare, 5);
  show("swapping");
  recursive<<<1, 1>>>(items);
  show("recursive");
  widened<<<1, count / 4>>>(reinterpret_cast<Triple*>(short_by_one));
  show("widened");
  on_the_heap<<<1, count>>>(items);
  show("heap");
  cudaFree(short_by_one);
  cudaFree(spare);
  cudaFree(items);
}
