// Child launches: a launch checks its shape, writes a record and appends it to a stream.
#pragma once

#include "streams.cuh"

// As `FuncId::address` has them.
constexpr u64 FIRST_FUNCTION_ADDRESS = 0xf0ull << 48, FUNCTION_ADDRESS_STEP = 16;
constexpr u32 MOST_PARAMETER_BYTES = 32764;
// A longer line of descendants is taken for recursion without end.
constexpr u32 MOST_GENERATIONS = 100'000'000;
constexpr u32 NO_KERNEL = ~0u;

struct Config {
  Dim3 grid, block;
  u32 shared_bytes;
};

INLINE u32 find_kernel(u64 address) {
  u64 offset = address - FIRST_FUNCTION_ADDRESS, index = offset / FUNCTION_ADDRESS_STEP;
  if (offset % FUNCTION_ADDRESS_STEP || index >= ENV.kernel_count) return NO_KERNEL;
  u32 kernel = ENV.first_kernel + index;
  return kernel_entry(kernel).units ? kernel : NO_KERNEL;
}

INLINE bool is_within(Dim3 extent, Dim3 most) {
  return (extent.x - 1 < most.x) & (extent.y - 1 < most.y) & (extent.z - 1 < most.z);
}

// Only decides. The host works out the reason, with `LaunchLimits::check`.
INLINE cudaError_t check_config(const LaunchLimits limits, const Config &config) {
  Dim3 block = config.block, required = limits.required_block;
  bool is_required = (block.x == required.x) & (block.y == required.y) & (block.z == required.z);
  bool is_valid = is_within(config.grid, limits.max_grid) & is_within(block, limits.max_block) &
                  (volume(block) <= limits.max_threads) & (!required.x | is_required) &
                  (config.shared_bytes <= limits.max_dynamic_shared);
  if (!is_valid) return cudaErrorInvalidConfiguration;
  bool has_registers = volume(block) <= limits.max_threads_by_registers;
  return has_registers ? cudaSuccess : cudaErrorLaunchOutOfResources;
}

INLINE u64 pair(u32 low, u32 high) { return u64(high) << 32 | low; }

INLINE Outcome check_launch(const Caller &caller, u32 kernel, const Config &config) {
  if (kernel == NO_KERNEL) return refuse(caller, NOT_A_KERNEL, cudaErrorInvalidDeviceFunction);
  auto [grid, block, shared_bytes] = config;
  if (cudaError_t error = check_config(kernel_entry(kernel).limits, config))
    return refuse(caller, REFUSED_LAUNCH, error,
                  {pair(kernel - ENV.first_kernel, shared_bytes), pair(grid.x, block.x), pair(grid.y, block.y),
                   pair(grid.z, block.z)});
  if (u64(grid.x) * grid.y * grid.z >> 32) return refuse(caller, TOO_MANY_BLOCKS, cudaErrorNotSupported);
  return status(caller, cudaSuccess);
}

INLINE u64 *parameters(Ref record) { return reinterpret_cast<u64 *>(&at<Launch>(record) + 1); }

INLINE u32 parameter_words(u32 units) { return (units * UNIT_BYTES - sizeof(Launch)) / sizeof(u64); }

INLINE void configure(const Caller &caller, Ref record, u32 kernel, const Config &config) {
  const Launch &parent = at<Launch>(caller.launch);
  u32 depth = parent.depth + 1, origin = parent.origin;
  if (depth > MOST_GENERATIONS) fail_for_memory(caller);
  Launch &child = at<Launch>(record);
  child.shape = shape_of(kernel, config.grid, config.block);
  auto rest = reinterpret_cast<uint4 *>(&child.shared_bytes);
  rest[0] = {config.shared_bytes, 0, 0, caller.global_site()};
  rest[1] = {caller.block, caller.rank, depth, origin};
}

INLINE Ref new_launch(const Caller &caller, u32 kernel, const Config &config) {
  const KernelEntry &entry = kernel_entry(kernel);
  u32 units = entry.units;
  Ref record = new_node(caller, LAUNCH, units);
  configure(caller, record, kernel, config);
  // Padding must not tell duplicates apart.
  if (caller.is(DUPLICATES) && entry.traits & UPDATES_IN_PLACE)
#pragma unroll 1
    for (u32 word = 0; word < parameter_words(units); word++) parameters(record)[word] = 0;
  return record;
}

INLINE void look_for_duplicate(const Caller &caller, Ref record) {
  constexpr u64 MIX = 0x9e3779b97f4a7c15, RANK_BITS = 1023;
  const Launch &child = at<Launch>(record);
  u32 kernel = child.shape.kernel, threads = volume(block_dim(at<Launch>(caller.launch).shape));
  if (threads == 1 || !(kernel_entry(kernel).traits & UPDATES_IN_PLACE)) return;
  u64 hash = (pair(kernel, child.shape.block) * MIX + child.shape.grid_x) * MIX;
#pragma unroll 1
  for (u32 word = 0; word < parameter_words(child.node.units); word++)
    hash = ((hash ^ hash >> 29) + parameters(record)[word]) * MIX;
  RecentLaunches &recent = recent_launches(caller);
  u64 signature = (hash ^ hash >> 32) << 10 | caller.rank;
  u64 difference = atomicExch(&recent.signatures[caller.site % 3], signature) ^ signature;
  if (difference && difference <= RANK_BITS)
    report(caller, DUPLICATE_LAUNCH, {kernel - ENV.first_kernel}, min(atomicAdd(&recent.duplicates, 1) + 2, threads));
}

INLINE Outcome admit_launch(const Caller &caller, Ref record, u64 stream) {
  if (!is_stream(caller, stream)) return refuse_stream(caller);
  if (!caller.is(LIMITED)) return status(caller, cudaSuccess);
  Scheduler &state = scheduler();
  if (at<Launch>(record).depth > state.limits.nesting)
    return refuse(caller, TOO_DEEP_LAUNCH, cudaErrorLaunchMaxDepthExceeded);
  if (atomicAdd(&state.live.value, 1) < state.limits.pending) return status(caller, cudaSuccess);
  atomicSub(&state.live.value, 1);
  return refuse(caller, DROPPED_LAUNCH, cudaErrorLaunchPendingCountExceeded);
}

INLINE Outcome submit(Caller &caller, Ref record, u64 stream) {
  if (Outcome refusal = admit_launch(caller, record, stream); refusal.value) {
    deallocate(record, at(record).units);
    return refusal;
  }
  if (caller.is(DUPLICATES)) look_for_duplicate(caller, record);
  append(caller, record, stream, true);
  return status(caller, cudaSuccess);
}

INLINE Ref record_of_parameters(const char *buffer) { return ref_of(buffer - sizeof(Launch)); }

HOOK(cudaGetParameterBufferV2)(Caller caller, u64 function, Config config) {
  u32 kernel = find_kernel(function);
  if (Outcome refusal = check_launch(caller, kernel, config); refusal.value)
    return {0, refusal.last_error, refusal.thread_stream};
  return give(caller, reinterpret_cast<u64>(parameters(new_launch(caller, kernel, config))));
}

HOOK(cudaLaunchDeviceV2)(Caller caller, const char *buffer, u64 stream) {
  if (buffer) return submit(caller, record_of_parameters(buffer), stream);
  return status(caller, caller.last_error ? cudaError_t(caller.last_error) : cudaErrorInvalidValue);
}

HOOK(cudaGetParameterBuffer)(Caller caller, u64, u64 bytes) {
  if (bytes > MOST_PARAMETER_BYTES) return {0, cudaErrorInvalidValue, caller.thread_stream};
  Ref record = new_node(caller, LAUNCH, units_of(sizeof(Launch) + bytes));
  return give(caller, reinterpret_cast<u64>(parameters(record)));
}

HOOK(cudaLaunchDevice)(Caller caller, u64 function, const char *buffer, Config config, u64 stream) {
  Ref record = buffer ? record_of_parameters(buffer) : new_node(caller, LAUNCH, units_of(sizeof(Launch)));
  u32 kernel = find_kernel(function);
  if (Outcome refusal = check_launch(caller, kernel, config); refusal.value) {
    deallocate(record, at(record).units);
    return refusal;
  }
  configure(caller, record, kernel, config);
  return submit(caller, record, stream);
}
