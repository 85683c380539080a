// The resident worker: one physical block that runs a chain of small grids as functions.
//
// It owns the record that it starts with, the rest of that stream, and all their descendants, so
// it needs no atomics and no fence beyond its block. It stops when there is work that would be done
// sooner in a wave, and leaves that on the ready list.
#pragma once

#include "team.cuh"
#include "tree.cuh"

// A worker returns this often, so that other launch trees move on.
constexpr u32 SLICE_CYCLES = 4'000'000;
// About what a wave costs. Work that could run in parallel is done in turn for no longer than this.
constexpr u32 WAVE_CYCLES = 16'000;
constexpr u32 SLOW_RUNS = 3;
constexpr u32 MOST_RESIDENT_BLOCKS = 4;
constexpr u32 MOST_FORKS = 8;
constexpr u32 CHUNK_UNITS = 1024;

struct Worker {
  Ref current;
  u32 block, blocks, threads, kernel;
  Ref top;  // the first owner that is not its own
  u32 first_kernel;
  u32 started, run_started, forked;
  Ref cursor, end;  // a chunk of the arena
  u32 ready_count;
  Ref ready[MOST_FORKS];
};

__shared__ Worker worker;

INLINE u32 cycles() {
  u32 now;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(now));
  return now;
}

// Whether a worker may run a grid, if it is large enough itself.
INLINE bool suits_worker(const Launch &grid, const KernelEntry &kernel) {
  u32 blocks = volume(grid_dim(grid.shape));
  bool may_take_turns = !(kernel.traits & (LAUNCHER | POLLS)) && kernel.slow_runs < SLOW_RUNS;
  return kernel.traits & IN_WORKER && grid.shared_bytes <= RESIDENT_SHARED_BYTES &&
         (blocks == 1 || (blocks <= MOST_RESIDENT_BLOCKS && may_take_turns));
}

// Zero if the chunk is used up.
INLINE Ref allocate_in_worker(u32 units) {
  Ref start = atomicAdd(&worker.cursor, units);
  if (start + units <= worker.end) return start;
  if (start < worker.end) deallocate(start, worker.end - start);
  return 0;
}

INLINE void keep_in_worker(Ref record) {
  u32 index = atomicAdd(&worker.ready_count, 1);
  if (index < MOST_FORKS) worker.ready[index] = record;
  else push_ready(record);
}

struct WorkerAgent {
  static constexpr bool HANDLES_ALL_KINDS = false;
  Entry &entry;
  bool is_limited;

  INLINE bool count_down(Ref record, u32 weight, Node &node) {
    if (record != worker.top) node = at(record);
    if (record == worker.top || node.next & COUNTED) {
      entry = {weight, record};
      return false;
    }
    node.tally += weight * ONE_WEIGHT - 1;
    if (u32(node.tally)) at(record).tally = node.tally;
    return u32(node.tally) == 0;
  }
  INLINE void make_ready(Ref record) {
    if (worker.ready_count < MOST_FORKS) worker.ready[worker.ready_count++] = record;
    else push_ready(record);
  }
  INLINE void free(Ref record, u32 units) { deallocate(record, units); }
  INLINE bool counts_live_launches() const { return is_limited; }
};

INLINE void return_chunk() {
  if (worker.cursor < worker.end) deallocate(worker.cursor, worker.end - worker.cursor);
  worker.cursor = worker.end = 0;
}

COLD void renew_chunk() {
  return_chunk();
  worker.cursor = allocate(CHUNK_UNITS);
  worker.end = worker.cursor ? worker.cursor + CHUNK_UNITS : 0;
}

COLD void stop_worker() {
  while (worker.ready_count) push_ready(worker.ready[--worker.ready_count]);
  return_chunk();
  worker.current = 0;
}

INLINE void start_grid(Ref record, const Launch &grid, const KernelEntry &kernel, u32 now) {
  worker.current = record;
  worker.block = 0;
  worker.blocks = volume(grid_dim(grid.shape));
  worker.threads = volume(block_dim(grid.shape));
  worker.kernel = grid.shape.kernel;
  worker.run_started = now;
  if (kernel.traits & LAUNCHER && worker.cursor + CHUNK_UNITS / 8 > worker.end) renew_chunk();
}

INLINE bool fits_worker(const Launch &grid) {
  u32 shared_bytes, threads = volume(block_dim(grid.shape));
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes));
  if (threads <= blockDim.x && grid.shared_bytes <= shared_bytes) return true;
  KernelEntry &first = kernel_entry(worker.first_kernel);
  atomicMax(&first.worker_threads, threads);
  atomicMax(&first.worker_shared_bytes, grid.shared_bytes);
  return false;
}

INLINE void note_duration(u32 duration) {
  u32 &slow_runs = kernel_entry(worker.kernel).slow_runs;
  // One slow run may only be a cold cache.
  if (duration > WAVE_CYCLES) slow_runs += duration > SLICE_CYCLES / 16 ? SLOW_RUNS : 1;
  else if (slow_runs) slow_runs = 0;
}

INLINE void choose_next_grid(const Caller &caller, Entry &entry) {
  u32 now = cycles();
  note_duration(now - worker.run_started);
  worker.ready_count = min(worker.ready_count, MOST_FORKS);
  WorkerAgent agent{entry, caller.is(LIMITED)};
  release(agent, worker.current, 0);

  u32 choices = worker.ready_count;
  if (!choices || now - worker.started > SLICE_CYCLES) return stop_worker();
  Ref record = worker.ready[choices - 1];
  if (at(record).kind != LAUNCH) return stop_worker();
  const Launch &grid = at<Launch>(record);
  const KernelEntry &kernel = kernel_entry(grid.shape.kernel);
  if (choices == 1) worker.forked = now;
  else if (kernel.traits & LAUNCHER || kernel.slow_runs >= SLOW_RUNS ||
           now - worker.forked > WAVE_CYCLES)
    return stop_worker();
  if (!suits_worker(grid, kernel) || !fits_worker(grid)) return stop_worker();
  worker.ready_count = choices - 1;
  start_grid(record, grid, kernel, now);
}

INLINE void start_worker(Entry &entry) {
  Ref record = entry.record;
  const Launch &grid = at<Launch>(record);
  entry = {};
  worker.top = grid.node.owner;
  worker.first_kernel = grid.shape.kernel;
  worker.started = worker.forked = cycles();
  worker.cursor = worker.end = worker.ready_count = 0;
  start_grid(record, grid, kernel_entry(grid.shape.kernel), worker.started);
}

struct Turn {
  Caller caller;
  u32 kernel;  // within the image
};

// Called when a thread has done its part of a block, or at the start. Gives its next part, if any.
EXPORT Turn warpnest_next_turn(Wave wave, u32 mode, u32 is_first) {
  Caller caller{0, mode};
  Entry &entry = scheduler().entries[wave.first_entry + blockIdx.x];
  for (;; is_first = false) {
    if (!is_first) {
      mark_gone(caller);
      // Those that are done stand in at the barriers of those that are not.
      while (meet(true) != blockDim.x) {}
    }
    reset_gates(caller);
    if (threadIdx.x == 0) {
      reset_team(caller);
      if (is_first) start_worker(entry);
      else if (++worker.block == worker.blocks) choose_next_grid(caller, entry);
    }
    meet();
    __syncwarp();
    caller.launch = caller.owner = worker.current;
    if (!caller.launch) exit_thread();
    caller.block = worker.block;
    caller.rank = threadIdx.x;
    if (caller.rank < worker.threads) return {caller, worker.kernel - ENV.first_kernel};
  }
}
