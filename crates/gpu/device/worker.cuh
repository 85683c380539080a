// The resident worker: one physical block that runs a chain of small grids as functions.
//
// It owns the record that it starts with, the rest of that stream, and all their descendants, so
// it needs no atomics and no fence beyond its block. It stops when there is work that would be done
// sooner in a wave, and leaves that on the ready list.
//
// A lone warp pays in full for each branch and each dependent load, so the code here has few.
#pragma once

#include "team.cuh"
#include "tree.cuh"

// A worker returns this often, so that other launch trees move on.
constexpr u32 SLICE_CYCLES = 8'000'000;
// About what a wave costs. Work that could run in parallel is done in turn for no longer than this.
constexpr u32 WAVE_CYCLES = 24'000;
constexpr u32 SLOW_RUNS = 3;
constexpr u32 MOST_RESIDENT_BLOCKS = 4;
constexpr u32 MOST_FORKS = 8;
// How many grids may follow one another before the clock is read again.
constexpr u32 LONGEST_STREAK = 128;
constexpr u32 CHUNK_UNITS = 2048;

// What the running grid has launched. It goes into the grid's record when the grid ends.
struct alignas(16) Launched {
  u32 weight, heads;
  Ref first_tail, last_tail;
  u32 last_site;
};

// The grid that runs, as all threads need to know it.
struct alignas(16) Assignment {
  Ref record;
  u32 kernel, threads, streak;
  u32 block, blocks;
};

struct Worker {
  Assignment current;
  Launched launched;
  Ref top;  // the first owner that is not its own
  u32 first_kernel;
  u32 started, run_started, forked;
  Ref cursor, end;  // a chunk of the arena
  u32 ready_count;
  Ref ready[MOST_FORKS];
  u32 prefetched;
};

__shared__ Worker worker;

INLINE u32 cycles() {
  u32 now;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(now));
  return now;
}

// What decides whether a worker runs a launch.
struct Candidate {
  u32 kernel, blocks, threads;
  u32 row;  // `blockDim.x` if the grid is one row of blocks, or else zero
  u32 shared_bytes, traits;
  bool is_slow;

  static INLINE Candidate of(Ref record) {
    Shape shape = load_shape(record);
    u32 shared_bytes = at<Launch>(record).shared_bytes;
    // A marker has room for these too. The first kernel never runs in a worker.
    bool is_launch = at(record).kind == LAUNCH;
    const KernelEntry &kernel = kernel_entry(is_launch ? shape.kernel : 0);
    u32 blocks = volume(grid_dim(shape)), row = blocks == shape.grid_x ? block_dim(shape).x : 0;
    return {shape.kernel, blocks,        volume(block_dim(shape)),     row,
            shared_bytes, kernel.traits, kernel.slow_runs >= SLOW_RUNS};
  }

  INLINE bool is_quick_leaf() const { return !(traits & LAUNCHER) & !is_slow; }

  INLINE bool suits_worker() const {
    bool may_take_turns = is_quick_leaf() & !(traits & POLLS) & (blocks <= MOST_RESIDENT_BLOCKS);
    return bool(traits & IN_WORKER) & (shared_bytes <= RESIDENT_SHARED_BYTES) &
           ((blocks == 1) | may_take_turns);
  }

  INLINE bool fits_this_worker() const {
    u32 room;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(room));
    return (threads <= blockDim.x) & (shared_bytes <= room);
  }
};

// Zero if the chunk is used up.
INLINE Ref allocate_in_worker(u32 units) {
  Ref end = worker.end, start = atomicAdd(&worker.cursor, units);
  if (start + units <= end) return start;
  if (start < end) deallocate(start, end - start);
  return 0;
}

COLD void spill_from_worker(Ref record) { push_ready(record); }

INLINE void keep_in_worker(Ref record) {
  u32 index = atomicAdd(&worker.ready_count, 1);
  if (index < MOST_FORKS) worker.ready[index] = record;
  else spill_from_worker(record);
}

struct WorkerAgent {
  static constexpr bool HANDLES_ALL_KINDS = false;
  Entry &entry;
  Ref top;
  bool is_limited;
  Ref successor = 0;

  INLINE bool count_down(Ref record, u32 weight, Node &node) {
    node = load_node(record);
    // Only the bookkeeping between waves may follow a counted link.
    if ((record == top) | (bool(node.next & COUNTED) & (u32(node.tally) == 1))) {
      entry = {weight, record};
      return false;
    }
    node.tally += weight * ONE_WEIGHT - 1;
    if (u32(node.tally)) at(record).tally = node.tally;
    return u32(node.tally) == 0;
  }
  INLINE void make_ready(Ref record) { successor = record; }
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

// `declined` is a record that is ready, or zero.
COLD void stop_worker(Ref declined, u32 forks) {
  if (declined) {
    // The next worker for this kernel will be large enough.
    if (Candidate next = Candidate::of(declined); next.suits_worker()) {
      atomicMax(&kernel_entry(worker.first_kernel).worker_threads, next.threads);
      atomicMax(&kernel_entry(worker.first_kernel).worker_shared_bytes, next.shared_bytes);
    }
    push_ready(declined);
  }
  while (forks) push_ready(worker.ready[--forks]);
  return_chunk();
  worker.current.record = 0;
}

INLINE void assign(const Caller &caller, Ref record, const Candidate &grid, u32 forks, u32 now) {
  bool is_plain = (grid.blocks == 1) & !(grid.traits & LAUNCHER) & !forks & !caller.is(LIMITED);
  worker.current = {record, grid.kernel, grid.threads, is_plain ? LONGEST_STREAK : 0,
                    0,      grid.blocks};
  worker.ready_count = forks;
  worker.run_started = now;
  if (bool(grid.traits & LAUNCHER) & (worker.cursor + CHUNK_UNITS / 8 > worker.end)) renew_chunk();
}

// One slow run may only be a cold cache.
INLINE void note_duration(u32 kernel, u32 duration) {
  u32 &slow_runs = kernel_entry(kernel).slow_runs, before = slow_runs;
  u32 strikes = duration > 16 * WAVE_CYCLES ? SLOW_RUNS : 1;
  u32 after = duration > WAVE_CYCLES ? min(before + strikes, SLOW_RUNS) : 0;
  if (after != before) slow_runs = after;
}

// Gives what is ready because `done` has ended, unless that is on the worker's own list.
INLINE Ref retire_in_worker(const Caller &caller, Entry &entry, Ref done) {
  Launched launched = worker.launched;
  if (launched.last_site) {
    Launch &grid = at<Launch>(done);
    grid.node.last_site = launched.last_site;
    grid.first_tail = launched.first_tail;
    grid.last_tail = launched.last_tail;
    grid.node.tally = pair(launched.heads ? launched.heads : 1, launched.weight);
    worker.launched.weight = worker.launched.heads = worker.launched.last_site = 0;
    worker.launched.first_tail = worker.launched.last_tail = 0;
    if (launched.heads) return 0;
  }
  WorkerAgent agent{entry, worker.top, caller.is(LIMITED)};
  release(agent, done, 0);
  return agent.successor;
}

INLINE void choose_next_grid(const Caller &caller, Entry &entry, Ref done) {
  u32 now = cycles(), forks = min(worker.ready_count, MOST_FORKS);
  bool is_in_time = now - worker.started < SLICE_CYCLES;
  bool may_stay_forked = now - worker.forked < WAVE_CYCLES;
  if (done == worker.current.record) note_duration(worker.current.kernel, now - worker.run_started);
  Ref record = retire_in_worker(caller, entry, done);
  if (!record && !forks) return stop_worker(0, 0);
  if (!record) record = worker.ready[--forks];

  Candidate next = Candidate::of(record);
  bool is_worth_it = is_in_time & (!forks | (may_stay_forked & next.is_quick_leaf()));
  if (!(is_worth_it & next.suits_worker() & next.fits_this_worker()))
    return stop_worker(record, forks);
  if (!forks) worker.forked = now;
  assign(caller, record, next, forks, now);
}

INLINE void start_worker(const Caller &caller, Entry &entry) {
  Ref record = entry.record;
  Candidate first = Candidate::of(record);
  entry.record = 0;
  worker.launched = {};
  worker.top = at(record).owner;
  worker.first_kernel = first.kernel;
  worker.started = worker.forked = cycles();
  worker.cursor = worker.end = 0;
  assign(caller, record, first, 0, worker.started);
}

// The short way from one grid to the next in its stream, if both are single blocks that launch
// nothing. Every thread works it out for itself, from what no thread changes.
INLINE bool follow_stream(Assignment &turn) {
  const Node done = load_node(turn.record);
  bool has_next = (turn.streak != 0) & (int(done.next) > 0);
  Candidate next = Candidate::of(has_next ? done.next : turn.record);
  bool is_plain = (next.traits & (IN_WORKER | LAUNCHER)) == IN_WORKER & (next.blocks == 1);
  if (!(has_next & is_plain & next.fits_this_worker())) return false;
  if (threadIdx.x == 0) {
    deallocate(turn.record, done.units);
    if (done.carried_weight) at(done.next).carried_weight = done.carried_weight;
  }
  turn = {done.next, next.kernel, next.threads, turn.streak - 1, 0, 1};
  return true;
}

// Brings the records behind this one into the cache, since they are likely to be its successors.
INLINE u32 prefetch_after(Ref record) {
  return at<u32>(min(record + 2 * lane(), record | (PAGE_UNITS - 1)));
}

// What a thread remembers from one turn to the next. Zeros at the start.
struct Progress {
  Ref record;
  u32 streak, prefetched;
};

struct Turn {
  Caller caller;
  u32 kernel;  // within the image; all ones if the block has no such thread
  Progress progress;
};

// Called when a thread has done its part of a block, or at the start. Gives its next part.
EXPORT Turn warpnest_next_turn(Wave wave, u32 mode, Progress progress) {
  Caller caller{0, mode};
  Assignment turn{progress.record, 0, 0, progress.streak};
  if (turn.record) {
    mark_gone(caller);
    // Those that are done stand in at the barriers of those that are not.
    if (!caller.is(BARRIERS)) __syncthreads();
    else
      while (meet(true) != blockDim.x) {}
  }
  reset_gates(caller);
  __syncwarp();
  if (!turn.streak || !follow_stream(turn)) {
    if (threadIdx.x == 0) {
      Entry &entry = scheduler().entries[wave.first_entry + blockIdx.x];
      reset_team(caller);
      if (!turn.record) start_worker(caller, entry);
      else if (++worker.current.block >= worker.current.blocks)
        choose_next_grid(caller, entry, turn.record);
    }
    __syncwarp();
    __syncthreads();
    turn = worker.current;
    if (!turn.record) exit_thread();
  }
  post(worker.prefetched, progress.prefetched);
  caller.launch = caller.owner = turn.record;
  caller.block = turn.block;
  caller.rank = threadIdx.x;
  u32 kernel = caller.rank < turn.threads ? turn.kernel - ENV.first_kernel : ~0u;
  return {caller, kernel, {turn.record, turn.streak, prefetch_after(turn.record)}};
}
