// The Mandelbrot set by subdivision: a tile whose border has one dwell is filled, a small one is
// computed, and any other launches sixteen parts. Two-dimensional grids and blocks.
#include "../nested/nested.h"

constexpr int MOST_DWELL = 256, PARTS = 4, LEAST_TILE = 16, BORDER_THREADS = 64, SIDE = 16;

// In fixed point, so that the host gets the same dwells.
__host__ __device__ inline int dwell_at(int size, int column, int row) {
  constexpr int SHIFT = 24, ONE = 1 << SHIFT;
  int step = 2 * ONE / size, re = column * step - 3 * ONE / 2, im = row * step - ONE, dwell = 0;
  for (long long x = re, y = im; dwell < MOST_DWELL && x * x + y * y < 4ll * ONE * ONE; dwell++) {
    long long next = ((x * x - y * y) >> SHIFT) + re;
    y = (2 * x * y >> SHIFT) + im;
    x = next;
  }
  return dwell;
}

// A negative `dwell` asks for each pixel's own.
__global__ void paint(int *image, int size, int2 corner, int tile, int dwell) {
  int x = blockIdx.x * SIDE + threadIdx.x, y = blockIdx.y * SIDE + threadIdx.y;
  if (x < tile && y < tile)
    image[(corner.y + y) * size + corner.x + x] =
        dwell < 0 ? dwell_at(size, corner.x + x, corner.y + y) : dwell;
}

__global__ void subdivide(int *image, int size, int2 corner, int tile) {
  corner.x += blockIdx.x * tile;
  corner.y += blockIdx.y * tile;
  int dwell = dwell_at(size, corner.x, corner.y), differs = 0;
  for (int i = threadIdx.x; i < 4 * tile; i += BORDER_THREADS) {
    int along = i / 4, across = i % 2 * (tile - 1), is_row = i / 2 % 2;
    differs |= dwell != dwell_at(size, corner.x + (is_row ? along : across),
                                 corner.y + (is_row ? across : along));
  }
  differs = __syncthreads_or(differs);
  if (threadIdx.x != 0) return;
  unsigned blocks = (tile + SIDE - 1) / SIDE;
  if (differs && tile > LEAST_TILE)
    subdivide<<<dim3(PARTS, PARTS), BORDER_THREADS>>>(image, size, corner, tile / PARTS);
  else
    paint<<<dim3(blocks, blocks), dim3(SIDE, SIDE)>>>(image, size, corner, tile, differs ? -1 : dwell);
}

int main(int argc, char **argv) {
  constexpr int FIRST_TILE = LEAST_TILE * PARTS * PARTS;
  unsigned tiles = std::ceil(std::sqrt(scaled(argc, argv, 1024)));
  int size = tiles * FIRST_TILE;
  allow_pending(size_t(size) * size / (LEAST_TILE * LEAST_TILE) * 2);
  Buffer<int> image(size_t(size) * size);
  double ms = best_ms([&] { image.fill_bytes(0xff); }, [&] {
    subdivide<<<dim3(tiles, tiles), BORDER_THREADS>>>(image.p, size, {0, 0}, FIRST_TILE);
  });
  // The method misses a filament that passes between two pixels of a border.
  auto got = image.get();
  size_t samples = 0, misses = 0;
  for (size_t pixel = 0; pixel < got.size(); pixel += 997, samples++)
    misses += got[pixel] != dwell_at(size, pixel % size, pixel / size);
  bool is_painted = *std::min_element(got.begin(), got.end()) >= 0;
  return report("mariani_silver", ms, is_painted && misses * 1000 < samples);
}
