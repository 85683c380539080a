// The copy that meets the sticky error is not to blame.
__global__ void check(int limit) {
  if (threadIdx.x == limit) __trap();  // FAULT: trap
}

int main() {
  int *device, host;
  cudaMalloc(&device, sizeof host);
  check<<<1, 32>>>(7);
  cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost);
}
