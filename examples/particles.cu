// Test particles fall through a cluster of fixed masses, and their final speeds are counted.
//
// The particles pass through the device in chunks, so that copies overlap with work. For each
// chunk a parent launches the time steps, and a tail launch counts the speeds. The masses and the
// counts lie in dynamic shared memory, since their numbers are chosen at run time.
//
//   warpnest run examples/particles.cu -- [PARTICLES]
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

constexpr int CHUNK = 1 << 18, STREAMS = 3, THREADS = 256, STEPS = 4;
constexpr float DT = 0.05f, SOFTENING = 0.01f, BIN_WIDTH = 0.05f;

struct Particle {
  float3 position, velocity;
};

struct Cluster {
  int masses, bins;
  float4 *mass; // position, and mass in w
  unsigned *speed_counts;
};

__host__ __device__ Particle advanced(Particle p, const float4 *mass, int masses) {
  float3 &x = p.position, &v = p.velocity;
  for (int i = 0; i < masses; i++) {
    float3 d{mass[i].x - x.x, mass[i].y - x.y, mass[i].z - x.z};
    float square = d.x * d.x + d.y * d.y + d.z * d.z + SOFTENING;
    float kick = DT * mass[i].w / (square * sqrtf(square));
    v = {v.x + kick * d.x, v.y + kick * d.y, v.z + kick * d.z};
  }
  x = {x.x + DT * v.x, x.y + DT * v.y, x.z + DT * v.z};
  return p;
}

// A sum of magnitudes rounds alike on the host and the device, so the counts match exactly.
__host__ __device__ int speed_bin(float3 v, int bins) {
  return (int)fminf((fabsf(v.x) + fabsf(v.y) + fabsf(v.z)) / BIN_WIDTH, bins - 1);
}

__global__ void advance(Particle *particles, int count, Cluster cluster) {
  extern __shared__ float4 mass[];
  for (int i = threadIdx.x; i < cluster.masses; i += blockDim.x) mass[i] = cluster.mass[i];
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) particles[i] = advanced(particles[i], mass, cluster.masses);
}

__global__ void count_speeds(const Particle *particles, int count, Cluster cluster) {
  extern __shared__ unsigned counts[];
  for (int bin = threadIdx.x; bin < cluster.bins; bin += blockDim.x) counts[bin] = 0;
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) atomicAdd(&counts[speed_bin(particles[i].velocity, cluster.bins)], 1);
  __syncthreads();
  for (int bin = threadIdx.x; bin < cluster.bins; bin += blockDim.x)
    atomicAdd(&cluster.speed_counts[bin], counts[bin]);
}

__global__ void process_chunk(Particle *particles, int count, Cluster cluster) {
  int blocks = (count + THREADS - 1) / THREADS;
  size_t mass_bytes = cluster.masses * sizeof(float4), bin_bytes = cluster.bins * sizeof(unsigned);
  for (int step = 0; step < STEPS; step++)
    advance<<<blocks, THREADS, mass_bytes>>>(particles, count, cluster);
  count_speeds<<<blocks, THREADS, bin_bytes, cudaStreamTailLaunch>>>(particles, count, cluster);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
  exit(1);
}

void stream_through_device(Particle *particles, int total, Cluster cluster) {
  cudaStream_t streams[STREAMS];
  Particle *chunks[STREAMS];
  for (int i = 0; i < STREAMS; i++) {
    check(cudaStreamCreate(&streams[i]));
    check(cudaMalloc(&chunks[i], CHUNK * sizeof(Particle)));
  }
  for (long first = 0, i = 0; first < total; first += CHUNK, i = (i + 1) % STREAMS) {
    int count = std::min<long>(CHUNK, total - first);
    size_t bytes = count * sizeof(Particle);
    check(cudaMemcpyAsync(chunks[i], particles + first, bytes, cudaMemcpyDefault, streams[i]));
    process_chunk<<<1, 1, 0, streams[i]>>>(chunks[i], count, cluster);
    check(cudaMemcpyAsync(particles + first, chunks[i], bytes, cudaMemcpyDefault, streams[i]));
  }
  check(cudaDeviceSynchronize());
  for (int i = 0; i < STREAMS; i++) {
    check(cudaStreamDestroy(streams[i]));
    check(cudaFree(chunks[i]));
  }
}

bool is_near(float3 a, float3 b) {
  return fabsf(a.x - b.x) + fabsf(a.y - b.y) + fabsf(a.z - b.z) < 1e-4f;
}

int main(int argc, char **argv) {
  int total = argc > 1 ? atoi(argv[1]) : 6000000;
  if (total < 1) {
    fprintf(stderr, "usage: %s [PARTICLES]\n", argv[0]);
    return 2;
  }
  std::minstd_rand random;
  auto coordinate = [&] { return random() * (2.0f / random.max()) - 1; };
  std::vector<float4> mass(16);
  for (float4 &m : mass) m = {coordinate(), coordinate(), coordinate(), 0.1f};
  std::vector<Particle> start(total);
  for (Particle &p : start) p.position = {coordinate(), coordinate(), coordinate()};
  std::vector<unsigned> counts(40);

  Cluster cluster{(int)mass.size(), (int)counts.size()};
  size_t mass_bytes = mass.size() * sizeof(float4), bin_bytes = counts.size() * sizeof(unsigned);
  Particle *particles;
  check(cudaMallocHost(&particles, total * sizeof(Particle)));
  check(cudaMalloc(&cluster.mass, mass_bytes));
  check(cudaMalloc(&cluster.speed_counts, bin_bytes));
  check(cudaMemcpy(cluster.mass, mass.data(), mass_bytes, cudaMemcpyHostToDevice));
  check(cudaMemset(cluster.speed_counts, 0, bin_bytes));
  std::copy(start.begin(), start.end(), particles);

  stream_through_device(particles, total, cluster);

  check(cudaMemcpy(counts.data(), cluster.speed_counts, bin_bytes, cudaMemcpyDeviceToHost));
  int commonest = std::max_element(counts.begin(), counts.end()) - counts.begin();
  printf("%d particles; the commonest speed is near %.3f\n", total, (commonest + 0.5) * BIN_WIDTH);

  // The host counts every speed, and repeats the motion of a sample.
  std::vector<unsigned> expected(counts.size());
  for (int i = 0; i < total; i++) expected[speed_bin(particles[i].velocity, cluster.bins)]++;
  bool right = counts == expected;
  for (int i = total - 1; i >= 0; i -= 101) {
    Particle p = start[i];
    for (int step = 0; step < STEPS; step++) p = advanced(p, mass.data(), cluster.masses);
    right &= is_near(p.position, particles[i].position);
    right &= is_near(p.velocity, particles[i].velocity);
  }
  check(cudaFreeHost(particles));
  check(cudaFree(cluster.mass));
  check(cudaFree(cluster.speed_counts));
  puts(right ? "the host agrees" : "WRONG: the host disagrees");
  return !right;
}
