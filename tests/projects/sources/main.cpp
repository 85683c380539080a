// Its results are right with 100 threads and with more, which write out of bounds.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>

extern "C" int filled_sum(int threads);
extern "C" int squared(int value);

int main(int argc, char **argv) {
  int sum = filled_sum(argc > 1 ? std::atoi(argv[1]) : 100);
  std::printf("%d %d\n", sum, squared(7));
  return cudaDeviceSynchronize();
}
