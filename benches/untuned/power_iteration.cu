// Many independent solvers, each a loop of tail launches of its own length: a product with a warp
// for each row, then a normalisation with shuffles.
#include "../nested/nested.h"

constexpr int ORDER = 32, ROWS_PER_BLOCK = 4;

__host__ __device__ inline int iterations_of(int solver) { return 10 + solver * 7 % 31; }

__device__ double warp_sum(double value) {
  for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

__global__ void multiply(const double *matrix, const double *x, double *y) {
  int row = blockIdx.x * ROWS_PER_BLOCK + threadIdx.y;
  double sum = warp_sum(matrix[row * ORDER + threadIdx.x] * x[threadIdx.x]);
  if (threadIdx.x == 0) y[row] = sum;
}

__global__ void normalise(const double *y, double *x) {
  double own = y[threadIdx.x];
  x[threadIdx.x] = own / sqrt(warp_sum(own * own));
}

__global__ void iterate(const double *matrix, double *x, double *y, int left) {
  multiply<<<ORDER / ROWS_PER_BLOCK, dim3(ORDER, ROWS_PER_BLOCK)>>>(matrix, x, y);
  normalise<<<1, ORDER>>>(y, x);
  if (left > 1) iterate<<<1, 1, 0, cudaStreamTailLaunch>>>(matrix, x, y, left - 1);
}

__global__ void solve_all(const double *matrices, double *x, double *y) {
  int solver = blockIdx.x, first = solver * ORDER;
  iterate<<<1, 1>>>(matrices + first * ORDER, x + first, y + first, iterations_of(solver));
}

void solve_on_host(const double *matrix, double *x, int iterations) {
  while (iterations--) {
    double y[ORDER] = {}, squares = 0;
    for (int i = 0; i < ORDER * ORDER; i++) y[i / ORDER] += matrix[i] * x[i % ORDER];
    for (double value : y) squares += value * value;
    for (int i = 0; i < ORDER; i++) x[i] = y[i] / sqrt(squares);
  }
}

int main(int argc, char **argv) {
  int solvers = scaled(argc, argv, 512);
  allow_pending(8 * solvers);
  std::mt19937 random(13);
  std::vector<double> entries(solvers * ORDER * ORDER), want(solvers * ORDER, 1);
  std::generate(entries.begin(), entries.end(), [&] { return random() % 1000 / 1000.0; });
  Buffer<double> matrices(entries), x(want.size()), y(want.size());
  double ms = best_ms([&] { x.put(want); }, [&] { solve_all<<<solvers, 1>>>(matrices.p, x.p, y.p); });
  for (int solver = 0; solver < solvers; solver++)
    solve_on_host(&entries[solver * ORDER * ORDER], &want[solver * ORDER], iterations_of(solver));
  auto got = x.get();
  auto is_close = [](double a, double b) { return fabs(a - b) < 1e-12; };
  return report("power_iteration", ms, std::equal(got.begin(), got.end(), want.begin(), is_close));
}
