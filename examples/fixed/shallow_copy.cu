// The struct points to device memory.
#include <cstdio>
#include <vector>

struct Series {
  const float *values;
  int length;
};

__global__ void print_last(Series series) {
  float last = series.values[series.length - 1];
  printf("last = %g\n", last);
}

int main() {
  std::vector<float> values = {1, 2, 3};
  float *copy;
  cudaMalloc(&copy, 3 * sizeof(float));
  cudaMemcpy(copy, values.data(), 3 * sizeof(float), cudaMemcpyHostToDevice);
  print_last<<<1, 1>>>({copy, 3});
  printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
  cudaFree(copy);
}
