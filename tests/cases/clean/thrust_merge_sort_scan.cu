// Correct: Thrust's merge sort and scan, at a size that leaves the last tile partly empty.
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <vector>

// With a comparison of the program's own Thrust merges, and does not sort by digits.
struct Descending {
  __device__ bool operator()(int a, int b) const { return a > b; }
};

int main() {
  std::vector<int> values(50021);
  int total = 0;
  for (unsigned i = 0; i < values.size(); i++) total += values[i] = i * 2654435761u >> 22;
  thrust::device_vector<int> keys = values;
  thrust::sort(keys.begin(), keys.end(), Descending());
  thrust::inclusive_scan(keys.begin(), keys.end(), keys.begin());
  printf("largest %d, sums agree %d\n", (int)keys.front(), keys.back() == total);
}
