// A little of each way in which the GPU engine runs children, small enough for the mock driver:
// a chain, packed blocks, a wait beside a barrier, a tail launch, an event and a refused launch.
// ENGINES: cpu gpu mock
// ENV: WARPNEST_CHECK=off
#include <cstdio>

__device__ unsigned digits, sum;

__global__ void append(unsigned digit) { digits = digits * 10 + digit; }

__global__ void add(unsigned amount) { atomicAdd(&sum, amount * threadIdx.x); }

__global__ void parent() {
  __shared__ unsigned seen;
  int t = threadIdx.x;
  cudaStream_t side;
  cudaEvent_t done;
  if (t == 0) {
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
  }
  for (unsigned digit = 1; t == 0 && digit <= 5; digit++) {
    if (digit == 4) cudaEventRecord(done, 0), cudaStreamWaitEvent(side, done, 0);
    cudaStream_t streams[] = {0, 0, 0, side, cudaStreamTailLaunch};
    append<<<1, 1, 0, streams[digit - 1]>>>(digit);
  }
  add<<<t != 99, 3, 0, cudaStreamFireAndForget>>>(t); // FAULT: launch-config
  __syncthreads();
  if (t == 40) {
    cudaDeviceSynchronize(); // WARNING: not-portable
    seen = digits;
  }
  __syncthreads();
  if (t == 99) printf("%s: %u, %u, error %d\n", "waited", seen, sum, cudaGetLastError());
}

int main() {
  unsigned last;
  parent<<<1, 100>>>();
  cudaError_t status = cudaMemcpyFromSymbol(&last, digits, sizeof last);
  printf("%s %u\n", cudaGetErrorName(status), last);
}
