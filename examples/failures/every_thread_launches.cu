// The child is meant to run once, but each of the parent's five threads launches it.
#include <cstdio>

__managed__ double x[5] = {1, 2, 3, 4, 5};

__global__ void twice(double *x) { x[threadIdx.x] *= 2; }

__global__ void step(double *x) {
  twice<<<1, 5>>>(x);  // WARNING: duplicate-launch
}

int main() {
  step<<<1, 5>>>(x);
  cudaDeviceSynchronize();
  printf("x[0] = %g\n", x[0]);
}
