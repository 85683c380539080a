// The number of blocks is rounded down to 0. The child never runs, and the host sees success.
#include <cstdio>

__global__ void greet(int n) {
  if (blockIdx.x * blockDim.x + threadIdx.x == n - 1) printf("the last of %d threads\n", n);
}

__global__ void dispatch(int n) {
  greet<<<n / 128, 128>>>(n);  // FAULT: launch-config
}

int main() {
  dispatch<<<1, 1>>>(100);
  printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
}
