// The key is not in the array, so the search runs on until a GPU would have trapped.
#include <cstdio>

__global__ void find(const int* keys, int key, size_t* position) {
  size_t i = 0;
  while (keys[i] != key) ++i;  // FAULT: out-of-bounds
  *position = i;
}

int main() {
  int* keys;
  size_t* position;
  cudaMalloc(&position, sizeof(size_t));
  cudaMalloc(&keys, 400);
  cudaMemset(keys, 0, 400);
  find<<<1, 1>>>(keys, 7, position);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
