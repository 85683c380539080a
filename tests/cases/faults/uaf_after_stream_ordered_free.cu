// Memory that is freed in a stream is still there for earlier work, and gone for later work.
__global__ void earlier(int *values) { values[threadIdx.x] = 1; }

__global__ void later(int *values) {
  values[threadIdx.x] = 2;  // FAULT: use-after-free
}

int main() {
  int *values;
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaMallocAsync(&values, 32 * sizeof(int), stream);
  earlier<<<1, 32, 0, stream>>>(values);
  cudaFreeAsync(values, stream);
  cudaMemsetAsync(values, 0, sizeof(int), stream);  // FAULT: api-misuse
  later<<<1, 32, 0, stream>>>(values);
  cudaDeviceSynchronize();
}
