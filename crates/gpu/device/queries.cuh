// Errors, the heap and questions about the device. The answers are tables that the host fills.
#pragma once

#include "heap.cuh"
#include "launch.cuh"

HOOK(cudaGetLastError)(Caller caller) { return {caller.last_error, 0, caller.thread_stream}; }

HOOK(cudaPeekAtLastError)(Caller caller) { return give(caller, caller.last_error); }

// The last entry of a table is for unknown codes.
INLINE Outcome error_text(const Caller &caller, const char *const *table, u32 error) {
  return give(caller, reinterpret_cast<u64>(table[min(error, ERROR_COUNT - 1)]));
}

HOOK(cudaGetErrorName)(Caller caller, u32 error) {
  return error_text(caller, services().error_names, error);
}

HOOK(cudaGetErrorString)(Caller caller, u32 error) {
  return error_text(caller, services().error_descriptions, error);
}

template <class T, class V> INLINE Outcome answer(const Caller &caller, T *result, V value) {
  if (!result) return status(caller, cudaErrorInvalidValue);
  *result = value;
  return status(caller, cudaSuccess);
}

HOOK(cudaMalloc)(Caller caller, void **result, u64 bytes) {
  if (!result || !bytes) return status(caller, cudaErrorInvalidValue);
  *result = heap_allocate(caller, bytes);
  return status(caller, *result ? cudaSuccess : cudaErrorMemoryAllocation);
}

HOOK(cudaFree)(Caller caller, void *block) {
  return status(caller, heap_free(caller, block) ? cudaSuccess : cudaErrorInvalidValue);
}

HOOK(cudaGetDevice)(Caller caller, u32 *result) { return answer(caller, result, 0); }

HOOK(cudaGetDeviceCount)(Caller caller, u32 *result) { return answer(caller, result, 1); }

HOOK(cudaRuntimeGetVersion)(Caller caller, u32 *result) {
  return answer(caller, result, services().runtime_version);
}

HOOK(cudaDeviceGetCacheConfig)(Caller caller, u32 *result) {
  return answer(caller, result, cudaFuncCachePreferNone);
}

HOOK(cudaDeviceGetSharedMemConfig)(Caller caller, u32 *result) {
  constexpr u32 FOUR_BYTE_BANKS = 1;
  return answer(caller, result, FOUR_BYTE_BANKS);
}

HOOK(cudaDeviceGetAttribute)(Caller caller, u32 *result, u32 attribute, u32 device) {
  if (device != 0) return status(caller, cudaErrorInvalidDevice);
  u64 value = attribute < ATTRIBUTE_COUNT ? services().attributes[attribute] : 0;
  return value ? answer(caller, result, u32(value)) : status(caller, cudaErrorInvalidValue);
}

HOOK(cudaDeviceGetLimit)(Caller caller, u64 *result, u32 limit) {
  if (limit > cudaLimitPersistingL2CacheSize) return status(caller, cudaErrorUnsupportedLimit);
  return answer(caller, result, services().limits[limit]);
}

HOOK(cudaFuncGetAttributes)(Caller caller, u64 *result, u64 function) {
  u32 kernel = find_function(function);
  if (!is_kernel(kernel)) return status(caller, cudaErrorInvalidDeviceFunction);
  if (!result) return status(caller, cudaErrorInvalidValue);
  for (u64 word : kernel_entry(kernel).attributes) *result++ = word;
  return status(caller, cudaSuccess);
}

INLINE Outcome occupancy(const Caller &caller, u32 *result, u64 function, int threads, u64 shared) {
  u32 index = find_function(function);
  if (!is_kernel(index)) return status(caller, cudaErrorInvalidDeviceFunction);
  if (threads <= 0) return status(caller, cudaErrorInvalidValue);
  const KernelEntry &kernel = kernel_entry(index);
  if (threads > 1024 || shared > kernel.limits.max_dynamic_shared) return answer(caller, result, 0);
  u32 blocks = kernel.blocks_by_warps[(threads - 1) / 32];
  u32 unit = services().shared_unit;
  if (u32 units = (u32(shared) + kernel.shared_overhead + unit - 1) / unit)
    blocks = min(blocks, services().shared_per_multiprocessor / (units * unit));
  return answer(caller, result, blocks);
}

HOOK(cudaOccupancyMaxActiveBlocksPerMultiprocessor)(Caller caller, u32 *result, u64 function,
                                                    int threads, u64 shared) {
  return occupancy(caller, result, function, threads, shared);
}

HOOK(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(Caller caller, u32 *result,
                                                             u64 function, int threads, u64 shared,
                                                             u32) {
  return occupancy(caller, result, function, threads, shared);
}
