// A mask names lanes that go to the block's barrier instead.
__global__ void reverse(int *out) {
  if (threadIdx.x < 16) __syncwarp(); // FAULT: barrier-divergence
  __syncthreads();
  out[threadIdx.x] = 1;
}

int main() {
  int *out;
  cudaMalloc(&out, 32 * sizeof(int));
  reverse<<<1, 32>>>(out);
  cudaFree(out);
}
