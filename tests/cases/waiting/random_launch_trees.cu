// Builds seeded random launch trees with every kind of stream, events, barriers and waits, and
// checks each order that CUDA promises against a log of when everything ran.
// Arguments: the first seed, and the number of forests.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

constexpr int NAMED = 2, HOST_STREAMS = 3, MOST_GRIDS = 400;

enum Action { LAUNCH, RECORD, WAIT_EVENT, WAIT_CHILDREN, BARRIER };
// Named streams are 0 to NAMED - 1.
enum { IMPLICIT = NAMED, PER_THREAD, FIRE_AND_FORGET, TAIL, STREAM_KINDS };
enum Kernel { LEAF, PARENT, WAITING_PARENT };

// One thread's action; all threads take a barrier. `target` is a grid, or the step of a record.
struct Step { int action, thread, stream, target; };
struct Block { int first_step, end_step; };
struct Grid { int kernel, first_block, blocks, threads; };
struct Ran { unsigned first, last, threads; };

struct Script {
  const Grid *grids;
  const Block *blocks;
  const Step *steps;
  Ran *ran;             // by grid
  unsigned *step_times; // just before a launch, just after a wait
  cudaEvent_t *events;  // by step
};

__device__ unsigned ticks, failed_calls;

__device__ unsigned now() { return atomicAdd(&ticks, 1) + 1; }
__device__ void check(cudaError_t status) { atomicAdd(&failed_calls, status != cudaSuccess); }

__device__ void begin(Ran *ran) { atomicMin(&ran->first, now()); }
__device__ void end(Ran *ran) {
  atomicAdd(&ran->threads, 1);
  atomicMax(&ran->last, now());
}

__global__ void leaf(Ran *ran) {
  begin(ran);
  end(ran);
}

template <bool WAITS> __global__ void parent(Script script, int grid);

__host__ __device__ void launch(Script script, Grid grid, int index, cudaStream_t stream) {
  if (grid.kernel == LEAF) leaf<<<grid.blocks, grid.threads, 0, stream>>>(script.ran + index);
  if (grid.kernel == PARENT) parent<false><<<grid.blocks, grid.threads, 0, stream>>>(script, index);
  if (grid.kernel == WAITING_PARENT)
    parent<true><<<grid.blocks, grid.threads, 0, stream>>>(script, index);
}

template <bool WAITS> __device__ void take(Script script, int index, cudaStream_t stream) {
  Step step = script.steps[index];
  if (step.action == LAUNCH) {
    script.step_times[index] = now();
    launch(script, script.grids[step.target], step.target, stream);
    check(cudaGetLastError());
  } else if (step.action == RECORD) {
    check(cudaEventCreateWithFlags(&script.events[index], cudaEventDisableTiming));
    check(cudaEventRecord(script.events[index], stream));
  } else if (step.action == WAIT_EVENT) {
    check(cudaStreamWaitEvent(stream, script.events[step.target], 0));
  } else if constexpr (WAITS) {
    check(cudaDeviceSynchronize()); // WARNING: not-portable
    script.step_times[index] = now();
  }
}

template <bool WAITS> __global__ void parent(Script script, int grid) {
  __shared__ cudaStream_t streams[STREAM_KINDS];
  begin(script.ran + grid);
  if (threadIdx.x == 0) {
    for (int i = 0; i < NAMED; i++)
      check(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    streams[IMPLICIT] = 0;
    streams[PER_THREAD] = cudaStreamPerThread;
    streams[FIRE_AND_FORGET] = cudaStreamFireAndForget;
    streams[TAIL] = cudaStreamTailLaunch;
  }
  __syncthreads();
  Block block = script.blocks[script.grids[grid].first_block + blockIdx.x];
  for (int index = block.first_step; index < block.end_step; index++) {
    Step step = script.steps[index];
    if (step.action == BARRIER) __syncthreads();
    else if (step.thread == threadIdx.x) take<WAITS>(script, index, streams[step.stream]);
  }
  __syncthreads();
  if (threadIdx.x < NAMED) check(cudaStreamDestroy(streams[threadIdx.x]));
  end(script.ran + grid);
}

struct Forest {
  std::mt19937 random;
  std::vector<Grid> grids;
  std::vector<Block> blocks;
  std::vector<Step> steps;
  std::vector<int> roots;

  explicit Forest(unsigned seed) : random(seed) {
    while (roots.size() < 2 * HOST_STREAMS) roots.push_back(add_grid(1 + below(4)));
    // Breadth first, so that each block's steps lie together.
    for (size_t grid = 0; grid < grids.size(); grid++)
      for (int block = 0; block < grids[grid].blocks; block++) write_block(grid, block);
  }

  // Whether the program puts step `a` before step `b` of the same block.
  bool precedes(int a, int b) const {
    auto is_barrier = [](Step step) { return step.action == BARRIER; };
    return a < b && (steps[a].thread == steps[b].thread ||
                     std::any_of(&steps[a], &steps[b], is_barrier));
  }

private:
  std::vector<int> heights;

  int below(int limit) { return random() % limit; }

  int add_grid(int height) {
    const int sizes[] = {2, 3, 32, 70};
    int kernel = height == 0 || grids.size() > MOST_GRIDS ? LEAF : PARENT + below(2);
    grids.push_back({kernel, (int)blocks.size(), 1 + below(3), sizes[below(4)]});
    heights.push_back(height);
    blocks.resize(blocks.size() + grids.back().blocks);
    return grids.size() - 1;
  }

  void write_block(int index, int block) {
    Grid grid = grids[index];
    int first = steps.size(), count = grid.kernel == LEAF ? 0 : below(12);
    for (int i = first; i < first + count; i++) {
      const int actions[] = {LAUNCH, LAUNCH, LAUNCH, RECORD, WAIT_EVENT, BARRIER, WAIT_CHILDREN};
      int action = actions[below(grid.kernel == WAITING_PARENT ? 7 : 6)];
      int thread = below(3) ? 0 : below(grid.threads);
      int stream = below(action == LAUNCH ? STREAM_KINDS : FIRE_AND_FORGET);
      int target = action == LAUNCH ? add_grid(below(heights[index])) : -1;
      steps.push_back({action, thread, stream, target});
      if (action != WAIT_EVENT) continue;
      for (int earlier = first; earlier < i; earlier++)
        if (steps[earlier].action == RECORD && precedes(earlier, i)) steps[i].target = earlier;
      if (steps[i].target < 0) steps[i].action = RECORD;
    }
    blocks[grid.first_block + block] = {first, first + count};
  }
};

struct Judge {
  const Forest &forest;
  std::vector<Ran> ran;
  std::vector<unsigned> step_times;
  int broken = 0;

  void require(bool holds, const char *promise, int grid) {
    if (!holds && broken++ < 5) printf("grid %d: %s\n", grid, promise);
  }

  // Checks a grid's tree, and returns when the last of it ended.
  unsigned tree(int index) {
    Grid grid = forest.grids[index];
    require(ran[index].threads == grid.blocks * grid.threads, "every thread runs once", index);
    unsigned before_tails = ran[index].last, last = 0, first_tail = ~0u;
    std::vector<Ran> tails;
    for (int i = 0; i < grid.blocks; i++)
      before_tails = std::max(before_tails, block(forest.blocks[grid.first_block + i], tails));
    for (Ran tail : tails) first_tail = std::min(first_tail, tail.first), last = std::max(last, tail.last);
    require(first_tail > before_tails, "tail launches follow all other work", index);
    require(take_turns(tails), "tail launches run one at a time", index);
    return std::max(before_tails, last);
  }

  // Adds the block's tail launches to `tails`, and returns when the last of its other work ended.
  unsigned block(Block block, std::vector<Ran> &tails) {
    // By step: the time that later work in its stream must wait for.
    std::vector<unsigned> done(forest.steps.size());
    std::vector<Ran> by_stream[STREAM_KINDS];
    unsigned last = 0;
    for (int i = block.first_step; i < block.end_step; i++) {
      Step step = forest.steps[i];
      for (int earlier = block.first_step; earlier < i; earlier++)
        if (holds_up(earlier, i)) done[i] = std::max(done[i], done[earlier]);
      if (step.action == WAIT_EVENT) done[i] = std::max(done[i], done[step.target]);
      if (step.action == WAIT_CHILDREN)
        require(step_times[i] > done[i], "a wait covers the block's earlier launches", -1);
      if (step.action != LAUNCH) continue;
      unsigned start = ran[step.target].first;
      require(start > step_times[i], "a grid starts after its launch", step.target);
      require(start > done[i], "a grid follows its stream and its events", step.target);
      done[i] = tree(step.target);
      (step.stream == TAIL ? tails : by_stream[step.stream]).push_back({start, done[i]});
      if (step.stream != TAIL) last = std::max(last, done[i]);
    }
    for (int stream = 0; stream <= IMPLICIT; stream++)
      require(take_turns(by_stream[stream]), "a stream runs one tree at a time", -1);
    return last;
  }

  bool holds_up(int earlier, int later) const {
    Step a = forest.steps[earlier], b = forest.steps[later];
    if (a.action >= WAIT_CHILDREN || b.action == BARRIER || !forest.precedes(earlier, later))
      return false;
    if (b.action == WAIT_CHILDREN) return a.action == LAUNCH && a.stream != TAIL;
    return a.stream == b.stream && a.stream != FIRE_AND_FORGET &&
           (a.stream != PER_THREAD || a.thread == b.thread);
  }

  static bool take_turns(std::vector<Ran> trees) {
    std::sort(trees.begin(), trees.end(), [](Ran a, Ran b) { return a.first < b.first; });
    auto overlap = [](Ran a, Ran b) { return a.last > b.first; };
    return std::adjacent_find(trees.begin(), trees.end(), overlap) == trees.end();
  }
};

template <class T> struct OnDevice {
  std::vector<T> host;
  T *device;
  explicit OnDevice(const std::vector<T> &values) : host(values) {
    cudaMalloc(&device, sizeof(T) * (host.size() + 1));
    cudaMemcpy(device, host.data(), sizeof(T) * host.size(), cudaMemcpyHostToDevice);
  }
  ~OnDevice() { cudaFree(device); }
  std::vector<T> fetch() {
    cudaMemcpy(host.data(), device, sizeof(T) * host.size(), cudaMemcpyDeviceToHost);
    return host;
  }
};

int broken_promises(const Forest &forest, const cudaStream_t *streams) {
  OnDevice grids(forest.grids);
  OnDevice blocks(forest.blocks);
  OnDevice steps(forest.steps);
  OnDevice ran(std::vector<Ran>(forest.grids.size(), {~0u, 0, 0}));
  OnDevice times{std::vector<unsigned>(forest.steps.size())};
  OnDevice events{std::vector<cudaEvent_t>(forest.steps.size())};
  Script script{grids.device, blocks.device, steps.device, ran.device, times.device, events.device};
  for (int root : forest.roots)
    launch(script, forest.grids[root], root, streams[root % HOST_STREAMS]);

  Judge judge{forest, ran.fetch(), times.fetch()};
  judge.require(cudaGetLastError() == cudaSuccess, "the host sees no error", -1);
  unsigned done[HOST_STREAMS] = {};
  for (int root : forest.roots) {
    unsigned &previous = done[root % HOST_STREAMS];
    judge.require(judge.ran[root].first > previous, "a host stream waits for descendants", root);
    previous = judge.tree(root);
  }
  return judge.broken;
}

int main(int argc, char **argv) {
  int first_seed = argc > 1 ? atoi(argv[1]) : 1, forests = argc > 2 ? atoi(argv[2]) : 200;
  cudaStream_t streams[HOST_STREAMS];
  for (cudaStream_t &stream : streams) cudaStreamCreate(&stream);
  size_t grids = 0;
  for (int seed = first_seed; seed < first_seed + forests; seed++) {
    Forest forest(seed);
    grids += forest.grids.size();
    if (broken_promises(forest, streams) > 0) return printf("seed %d fails\n", seed), 1;
  }
  unsigned failed;
  cudaMemcpyFromSymbol(&failed, failed_calls, sizeof failed);
  printf("%zu grids kept their order, %u calls failed\n", grids, failed);
  return failed != 0;
}
