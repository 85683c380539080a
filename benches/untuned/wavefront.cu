// Edit distance in tiles: one thread launches a grid for each anti-diagonal, in order. A long chain
// of dependent grids that grow and shrink, too large for one block.
#include "../nested/nested.h"

constexpr int TILE = 32;

__host__ __device__ inline int cell(int diagonal, int above, int left, bool matches) {
  int gap = (above < left ? above : left) + 1;
  return diagonal + !matches < gap ? diagonal + !matches : gap;
}

// `table` has a row and a column for the empty prefixes.
__global__ void sweep(int *table, const char *a, const char *b, int length, int first_row, int sum) {
  __shared__ int tile[TILE + 1][TILE + 2];
  int t = threadIdx.x, top = (first_row + blockIdx.x) * TILE, left = sum * TILE - top;
  int *corner = table + size_t(top) * (length + 1) + left;
  tile[0][t + 1] = corner[t + 1];
  tile[t + 1][0] = corner[size_t(t + 1) * (length + 1)];
  if (t == 0) tile[0][0] = corner[0];
  for (int step = 0; step < 2 * TILE - 1; step++) {
    __syncthreads();
    if (int x = step - t; x >= 0 && x < TILE)
      tile[t + 1][x + 1] = cell(tile[t][x], tile[t][x + 1], tile[t + 1][x], a[top + t] == b[left + x]);
  }
  __syncthreads();
  for (int row = 1; row <= TILE; row++) corner[size_t(row) * (length + 1) + t + 1] = tile[row][t + 1];
}

__global__ void align(int *table, const char *a, const char *b, int length) {
  int tiles = length / TILE;
  for (int sum = 0; sum < 2 * tiles - 1; sum++) {
    int first_row = max(0, sum - tiles + 1), last_row = min(sum, tiles - 1);
    sweep<<<last_row - first_row + 1, TILE>>>(table, a, b, length, first_row, sum);
  }
}

int main(int argc, char **argv) {
  int length = TILE * int(std::sqrt(scaled(argc, argv, 128 * 128)));
  std::mt19937 random(11);
  std::vector<char> a(length), b(length);
  for (auto *text : {&a, &b}) std::generate(text->begin(), text->end(), [&] { return random() % 4; });
  size_t pitch = length + 1;
  std::vector<int> want(pitch * pitch, -1);
  for (int i = 0; i <= length; i++) want[i] = want[i * pitch] = i;
  Buffer<char> first(a), second(b);
  Buffer<int> table(want.size());
  double ms = best_ms([&] { table.put(want); }, [&] { align<<<1, 1>>>(table.p, first.p, second.p, length); });
  for (size_t y = 1; y < pitch; y++)
    for (size_t x = 1, at = y * pitch + 1; x < pitch; x++, at++)
      want[at] = cell(want[at - pitch - 1], want[at - pitch], want[at - 1], a[y - 1] == b[x - 1]);
  return report("wavefront", ms, table.get() == want);
}
