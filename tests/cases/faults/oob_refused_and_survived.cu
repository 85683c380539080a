// Faults that a GPU would miss, one in each kernel. None is carried out, and the program goes on.
#include <cstdio>

__device__ int counters[8];

struct Node {
  Node* next;
  int* items;
};

__device__ __noinline__ void put(int* items, int index) {
  items[index] = 9;  // FAULT: out-of-bounds
}

__global__ void local_array(int* out, int index) {
  int digits[8];
  for (int i = 0; i < 8; ++i) digits[i] = out[0] + i + 1;
  out[1] = digits[index];  // FAULT: out-of-bounds
}

__global__ void variable(int index) {
  counters[index] = 1;  // FAULT: out-of-bounds
}

__global__ void no_dynamic_size() {
  extern __shared__ int staged[];
  staged[threadIdx.x] = 1;  // FAULT: out-of-bounds
}

__global__ void along_a_list(Node* node, int index) {
  for (; node; node = node->next) put(node->items, index);
}

__global__ void chosen(int* small, int* large, int index) {
  int* items = threadIdx.x % 2 ? small : large;
  items[index] = 7;  // FAULT: out-of-bounds
}

__global__ void own_free(int* out) {
  volatile int* block = static_cast<int*>(malloc(16));
  block[0] = 5;
  free(const_cast<int*>(block));
  out[2] = block[0];  // FAULT: use-after-free
}

__global__ void a_million_threads(int* out) {
  out[4 + (blockIdx.x * blockDim.x + threadIdx.x) % 1024] = 1;  // FAULT: out-of-bounds
}

int main() {
  int *small, *large;
  Node* node;
  cudaMallocManaged(&small, 4 * sizeof(int));
  cudaMallocManaged(&large, 64 * sizeof(int));
  cudaMallocManaged(&node, sizeof(Node));
  cudaMemset(small, 0, 4 * sizeof(int));
  cudaMemset(large, 0, 64 * sizeof(int));
  *node = {nullptr, small};
  local_array<<<1, 1>>>(small, 8);
  variable<<<1, 1>>>(8);
  no_dynamic_size<<<1, 1>>>();
  along_a_list<<<1, 1>>>(node, -1);
  chosen<<<1, 2>>>(small, large, 40);
  own_free<<<1, 1>>>(small);
  a_million_threads<<<4096, 256>>>(small);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  printf("small: %d %d %d %d, large: %d\n", small[0], small[1], small[2], small[3], large[40]);
}
