// The struct reaches the device, but what it points to stays on the host.
#include <cstdio>
#include <vector>

struct Series {
  const float *values;
  int length;
};

__global__ void print_last(Series series) {
  float last = series.values[series.length - 1];  // FAULT: host-pointer
  printf("last = %g\n", last);
}

int main() {
  std::vector<float> values = {1, 2, 3};
  print_last<<<1, 1>>>({values.data(), 3});
  printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
}
