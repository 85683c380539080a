// The threads past the last element do nothing.
#include <cstdio>

__global__ void fill(int *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = i;
}

__global__ void plan(int *out, int n) {
  fill<<<(n + 255) / 256, 256>>>(out, n);
}

int main() {
  const int n = 1000;
  int *out, last;
  cudaMalloc(&out, n * sizeof(int));
  plan<<<1, 1>>>(out, n);
  cudaMemcpy(&last, out + n - 1, sizeof last, cudaMemcpyDeviceToHost);
  printf("last = %d\n", last);
  cudaFree(out);
}
