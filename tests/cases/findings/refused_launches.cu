// Each reason to refuse a launch, with its arithmetic. Only the first error is read.
// ENGINES: cpu
__global__ void plain() {}
__global__ void __launch_bounds__(128) bounded() {}
__global__ void tiled(int *out) {
  __shared__ int tile[256];
  tile[threadIdx.x] = *out;
  __syncthreads();
  *out = tile[*out];
}

int main() {
  plain<<<4, dim3(32, 33)>>>();  // FAULT: launch-config
  cudaGetLastError();
  plain<<<1, dim3(1, 1, 65)>>>();
  plain<<<dim3(1, 70000), 1>>>();
  for (int i = 0; i < 1000; ++i) plain<<<1, 0>>>();
  bounded<<<1, 256>>>();
  tiled<<<1, 256, 60000>>>(nullptr);
  tiled<<<1, 256, 1 << 20>>>(nullptr);
  cudaLaunchCooperativeKernel((void *)plain, 100000, 256, nullptr, 0, 0);
}
