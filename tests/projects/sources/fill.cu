// Fills 100 integers from a child grid of `threads` threads, waits for it, and returns their sum.
__device__ int scale(int value);

__global__ void fill(int *values) { values[threadIdx.x] = scale(threadIdx.x); }

__global__ void fill_and_add(int *values, int threads, int *sum) {
  fill<<<1, threads>>>(values);
  cudaDeviceSynchronize();
  *sum = 0;
  for (int i = 0; i < 100; ++i) *sum += values[i];
}

extern "C" int filled_sum(int threads) {
  int *values, *device_sum, sum = -1;
  cudaMalloc(&values, 100 * sizeof(int));
  cudaMalloc(&device_sum, sizeof(int));
  fill_and_add<<<1, 1>>>(values, threads, device_sum);
  cudaMemcpy(&sum, device_sum, sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(values);
  cudaFree(device_sum);
  return sum;
}
