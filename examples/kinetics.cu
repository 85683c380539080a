// Polymerisation, by the adaptive Runge-Kutta-Fehlberg 4(5) method.
//
// Chains of lengths i and j join into one of length i + j, all with the same rate constant. One
// device thread drives the solver: it launches each stage as child grids, waits for the error
// estimate, and chooses the next step. The host only starts it.
//
//   warpnest run examples/kinetics.cu -- [SPECIES]
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int STAGES = 6, THREADS = 64, MOST_STEPS = 100000;
constexpr double END_TIME = 20, TOLERANCE = 1e-10;

// Fehlberg's coefficients: for the stages, for the fifth-order result, and for its error.
__constant__ double STAGE_WEIGHTS[STAGES][STAGES] = {
    {},
    {1.0 / 4},
    {3.0 / 32, 9.0 / 32},
    {1932.0 / 2197, -7200.0 / 2197, 7296.0 / 2197},
    {439.0 / 216, -8, 3680.0 / 513, -845.0 / 4104},
    {-8.0 / 27, 2, -3544.0 / 2565, 1859.0 / 4104, -11.0 / 40}};
__constant__ double RESULT_WEIGHTS[STAGES] = {16.0 / 135,      0,         6656.0 / 12825,
                                              28561.0 / 56430, -9.0 / 50, 2.0 / 55};
__constant__ double ERROR_WEIGHTS[STAGES] = {1.0 / 360,       0,        -128.0 / 4275,
                                             -2197.0 / 75240, 1.0 / 50, 2.0 / 55};

struct Solver {
  int species;
  double *concentration, *trial;
  double *slopes; // one row for each stage
};

struct Progress {
  double time;
  int accepted, rejected;
};

__device__ Progress progress;
// The bits of a double that is not negative sort as the number does, which suits atomicMax.
__device__ unsigned long long largest_error;

// c[k] is the concentration of chains of length k + 1.
__host__ __device__ double rate(const double *c, int species, int k) {
  double formed = 0, partners = 0;
  for (int i = 0; i < k; i++) formed += c[i] * c[k - 1 - i];
  for (int i = 0; i < species; i++) partners += c[i];
  return formed / 2 - c[k] * partners;
}

__device__ double weighted_slope(Solver s, const double *weights, int stages, int k) {
  double sum = 0;
  for (int stage = 0; stage < stages; stage++)
    sum += weights[stage] * s.slopes[stage * s.species + k];
  return sum;
}

__global__ void make_trial(Solver s, int stage, double h) {
  int k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k < s.species)
    s.trial[k] = s.concentration[k] + h * weighted_slope(s, STAGE_WEIGHTS[stage], stage, k);
}

__global__ void evaluate_rates(Solver s, int stage) {
  int k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k < s.species) s.slopes[stage * s.species + k] = rate(s.trial, s.species, k);
}

__global__ void estimate_error(Solver s, double h) {
  int k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k >= s.species) return;
  double error = fabs(h * weighted_slope(s, ERROR_WEIGHTS, STAGES, k));
  atomicMax(&largest_error, (unsigned long long)__double_as_longlong(error));
}

__global__ void accept_step(Solver s, double h) {
  int k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k < s.species) s.concentration[k] += h * weighted_slope(s, RESULT_WEIGHTS, STAGES, k);
}

__global__ void solve(Solver s) {
  int blocks = (s.species + THREADS - 1) / THREADS;
  Progress p{};
  double h = 1;
  while (p.time < END_TIME && p.accepted + p.rejected < MOST_STEPS) {
    h = fmin(h, END_TIME - p.time);
    largest_error = 0;
    for (int stage = 0; stage < STAGES; stage++) {
      make_trial<<<blocks, THREADS>>>(s, stage, h);
      evaluate_rates<<<blocks, THREADS>>>(s, stage);
    }
    estimate_error<<<blocks, THREADS>>>(s, h);
    if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) break;

    double error = __longlong_as_double(largest_error);
    if (error <= TOLERANCE) {
      accept_step<<<blocks, THREADS>>>(s, h);
      p.time += h;
      p.accepted++;
    } else {
      p.rejected++;
    }
    h *= fmin(4.0, fmax(0.1, 0.9 * pow(TOLERANCE / error, 0.2)));
  }
  progress = p;
}

// The classical fourth-order method, with a fixed small step.
std::vector<double> solve_on_host(std::vector<double> c) {
  const int species = c.size(), steps = 1000;
  const double h = END_TIME / steps, reach[] = {0, h / 2, h / 2, h};
  const double share[] = {h / 6, h / 3, h / 3, h / 6};
  std::vector<double> trial(species), slope(species), next = c;
  for (int step = 0; step < steps; step++, c = next)
    for (int stage = 0; stage < 4; stage++) {
      for (int k = 0; k < species; k++) trial[k] = c[k] + reach[stage] * slope[k];
      for (int k = 0; k < species; k++) slope[k] = rate(trial.data(), species, k);
      for (int k = 0; k < species; k++) next[k] += share[stage] * slope[k];
    }
  return c;
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
  exit(1);
}

int main(int argc, char **argv) {
  Solver s{argc > 1 ? atoi(argv[1]) : 150};
  if (s.species < 1) {
    fprintf(stderr, "usage: %s [SPECIES]\n", argv[0]);
    return 2;
  }
  std::vector<double> start(s.species), end(s.species);
  start[0] = 1;
  size_t bytes = s.species * sizeof(double);
  check(cudaMalloc(&s.concentration, bytes));
  check(cudaMalloc(&s.trial, bytes));
  check(cudaMalloc(&s.slopes, STAGES * bytes));
  check(cudaMemcpy(s.concentration, start.data(), bytes, cudaMemcpyHostToDevice));

  solve<<<1, 1>>>(s);
  check(cudaGetLastError());

  Progress p;
  check(cudaMemcpyFromSymbol(&p, progress, sizeof p));
  check(cudaMemcpy(end.data(), s.concentration, bytes, cudaMemcpyDeviceToHost));
  for (double *buffer : {s.concentration, s.trial, s.slopes}) check(cudaFree(buffer));
  printf("%d species to t = %g: %d steps accepted, %d rejected\n", s.species, p.time, p.accepted,
         p.rejected);
  printf("monomer left: %.6f\n", end[0]);

  std::vector<double> expected = solve_on_host(start);
  bool right = p.time >= END_TIME;
  for (int k = 0; k < s.species; k++) right &= fabs(end[k] - expected[k]) < 1e-8;
  puts(right ? "the host agrees" : "WRONG: the host disagrees");
  return !right;
}
