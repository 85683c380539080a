// Launch trees that are very wide, very long or very deep complete, and no launch is lost.
// The argument multiplies their sizes. The expected output follows from the sizes.
#include <cstdio>
#include <cstdlib>
#include <sys/resource.h>

__device__ unsigned long long ran;

__global__ void leaf() { atomicAdd(&ran, 1); }

__global__ void from_every_thread() {
  leaf<<<1, 1, 0, cudaStreamFireAndForget>>>(); // WARNING: pending-launch-limit
}

__global__ void from_one_thread(int launches) {
  for (int i = 0; i < launches; i++) leaf<<<1, 1>>>();
}

__global__ void tail_chain(int left) {
  ran++;
  if (left > 1) tail_chain<<<1, 1, 0, cudaStreamTailLaunch>>>(left - 1);
}

__global__ void binary_tree(int height) {
  atomicAdd(&ran, 1);
  for (int side = 0; side < 2 && height > 1; side++)
    binary_tree<<<1, 1, 0, cudaStreamFireAndForget>>>(height - 1);
}

__global__ void nest(int left) {
  ran++;
  if (left > 1) nest<<<1, 1>>>(left - 1);
}

long long peak_bytes() {
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024LL;
}

// A small run comes first, so that the code exists before memory is measured.
template <class Launch> void run(const char *name, int size, int bytes_each, Launch launch) {
  const unsigned long long zero = 0;
  const long long slack = 16 << 20;
  launch(2);
  cudaMemcpyToSymbol(ran, &zero, sizeof zero);
  long long before = peak_bytes();
  launch(size);
  unsigned long long count;
  cudaError_t status = cudaMemcpyFromSymbol(&count, ran, sizeof count);
  bool is_small = peak_bytes() - before <= slack + bytes_each * (long long)count;
  printf("%s: %s, %llu ran, at most %d bytes each: %s\n", name, cudaGetErrorName(status), count,
         bytes_each, is_small ? "yes" : "no");
}

int main(int argc, char **argv) {
  int scale = argc > 1 ? atoi(argv[1]) : 1;
  run("tail chain", 250000 * scale, 0, [](int n) { tail_chain<<<1, 1>>>(n); });
  run("binary tree", 18, 128, [](int height) { binary_tree<<<1, 1>>>(height); });
  run("one grid", 500 * scale, 128, [](int blocks) { from_every_thread<<<blocks, 1000>>>(); });
  run("one thread", 500000 * scale, 128, [](int n) { from_one_thread<<<1, 1>>>(n); });
  run("nesting", 1000 * scale, 1024, [](int n) { nest<<<1, 1>>>(n); });
}
