// How close does a low satellite come to the geostationary arc, seen from a ground station?
//
// For each time step, one parent thread launches a search over the whole arc, waits for it, and
// keeps the closest point. The parents are spread over many host streams.
//
//   warpnest run examples/orbit.cu -- [STEPS]     the full study has 798132 steps
//
// The tests run two streams of it:
// ARGS: 100
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int ARC_POINTS = 209440;
constexpr int THREADS = 1024, BLOCKS = (ARC_POINTS + THREADS - 1) / THREADS;
constexpr int STEPS_PER_STREAM = 98;

struct Approach {
  int point;
  double degrees;
};

// Positions are in kilometres from the centre of the Earth.
__host__ __device__ double3 satellite(int step) {
  double phase = step * 9.1e-4, tilt = 0.925, radius = 7847.3;
  return {radius * cos(phase), radius * sin(phase) * cos(tilt), radius * sin(phase) * sin(tilt)};
}

// One minus the cosine of the angle, at the station, between the satellite and a point of the arc.
__host__ __device__ double separation(double3 sat, int point) {
  double longitude = point * 3e-5;
  double3 station{1600, 1250, 6040};
  double3 u{sat.x - station.x, sat.y - station.y, sat.z - station.z};
  double3 v{42164 * cos(longitude) - station.x, 42164 * sin(longitude) - station.y, -station.z};
  double lengths = (u.x * u.x + u.y * u.y + u.z * u.z) * (v.x * v.x + v.y * v.y + v.z * v.z);
  return fabs(1 - (u.x * v.x + u.y * v.y + u.z * v.z) / sqrt(lengths));
}

// A separation with the point's number in its lowest bits, so that one minimum finds both.
using Candidate = unsigned long long;
constexpr Candidate POINT_BITS = (1 << 18) - 1, NO_CANDIDATE = ~0ull;

__device__ Candidate candidate(double3 sat, int point) {
  return (__double_as_longlong(separation(sat, point)) & ~POINT_BITS) | point;
}

__global__ void search_arc(double3 sat, Candidate *best) {
  __shared__ Candidate least[THREADS];
  int t = threadIdx.x, point = blockIdx.x * THREADS + t;
  least[t] = point < ARC_POINTS ? candidate(sat, point) : NO_CANDIDATE;
  for (int half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) least[t] = min(least[t], least[t + half]);
  }
  if (t == 0) atomicMin(best, least[0]);
}

__global__ void follow_orbit(int first_step, Candidate *best, Approach *closest) {
  int step = first_step + threadIdx.x;
  double3 sat = satellite(step);
  best[step] = NO_CANDIDATE;
  search_arc<<<BLOCKS, THREADS>>>(sat, &best[step]);
  cudaDeviceSynchronize(); // WARNING: not-portable
  int point = best[step] & POINT_BITS;
  closest[step] = {point, acos(1 - separation(sat, point)) * 180 / M_PI};
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
  exit(1);
}

bool agrees_with_host(int step, Approach found) {
  double3 sat = satellite(step);
  double least = 2;
  for (int point = 0; point < ARC_POINTS; point++) least = fmin(least, separation(sat, point));
  return separation(sat, found.point) - least < 1e-9 &&
         fabs(1 - cos(found.degrees * M_PI / 180) - least) < 1e-9;
}

int main(int argc, char **argv) {
  int steps = argc > 1 ? atoi(argv[1]) : 980;
  if (steps < 1) {
    fprintf(stderr, "usage: %s [STEPS]\n", argv[0]);
    return 2;
  }
  Candidate *best;
  Approach *device_closest;
  check(cudaMalloc(&best, steps * sizeof(Candidate)));
  check(cudaMalloc(&device_closest, steps * sizeof(Approach)));
  std::vector<cudaStream_t> streams((steps + STEPS_PER_STREAM - 1) / STEPS_PER_STREAM);
  for (cudaStream_t &stream : streams) check(cudaStreamCreate(&stream));

  auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < streams.size(); i++) {
    int first = i * STEPS_PER_STREAM, count = std::min(STEPS_PER_STREAM, steps - first);
    follow_orbit<<<1, count, 0, streams[i]>>>(first, best, device_closest);
    check(cudaGetLastError());
  }
  check(cudaDeviceSynchronize());
  std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;

  std::vector<Approach> closest(steps);
  check(cudaMemcpy(closest.data(), device_closest, steps * sizeof(Approach), cudaMemcpyDefault));
  for (cudaStream_t stream : streams) check(cudaStreamDestroy(stream));
  check(cudaFree(best));
  check(cudaFree(device_closest));

  auto by_angle = [](Approach a, Approach b) { return a.degrees < b.degrees; };
  int nearest = std::min_element(closest.begin(), closest.end(), by_angle) - closest.begin();
  printf("%d steps in %zu streams, %.2f us a step\n", steps, streams.size(), took.count() / steps);
  printf("closest approach: %.4f degrees from point %d, at step %d\n", closest[nearest].degrees,
         closest[nearest].point, nearest);

  // The host is too slow to repeat every step.
  bool right = agrees_with_host(nearest, closest[nearest]);
  for (int step = steps - 1; step >= 0; step -= 1 + steps / 32)
    right &= agrees_with_host(step, closest[step]);
  puts(right ? "the host agrees" : "WRONG: the host disagrees");
  return !right;
}
