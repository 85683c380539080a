// One thread waits for a flag that another sets only after the barrier.
__global__ void handshake() {
  __shared__ volatile int ready;
  if (threadIdx.x == 0)
    for (ready = 0; !ready;) {}  // FAULT: deadlock
  __syncthreads();               // FAULT: deadlock
  if (threadIdx.x == 32) ready = 1;
}

int main() {
  handshake<<<1, 64>>>();
  cudaDeviceSynchronize();
}
