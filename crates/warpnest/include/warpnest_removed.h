/* Brings back calls that CUDA has removed, in ways that leave room for a program's own. */
#pragma once
#pragma GCC system_header

#if defined(__CUDACC__)
#pragma nv_diagnostic push
#pragma nv_diag_suppress 20040 /* a host function is redeclared for the device */
#if defined(__CUDA_ARCH__)
/* libcudadevrt still has this name, so nvlink accepts it; the engines make it wait. */
extern "C" inline __host__ __device__ cudaError_t cudaDeviceSynchronize(void) {
  return __cudaDeviceSynchronizeDeprecationAvoidance();
}
#else
extern "C" __host__ __device__ cudaError_t cudaDeviceSynchronize(void);
#endif
#pragma nv_diagnostic pop
#endif

/* A build for a GPU older than sm_70 may use warp operations without a mask. On those GPUs they
   involved the lanes that were active. */
#if defined(WARPNEST_OLD_TARGET) && defined(__CUDACC__)
#define WARPNEST_NO_MASK \
  __attribute__((deprecated("current GPUs have only the _sync form"))) __device__ __forceinline__
#define WARPNEST_SHUFFLE(name)                                 \
  template <class T>                                           \
  WARPNEST_NO_MASK T name(T value, int lane, int width = 32) { \
    return name##_sync(__activemask(), value, lane, width);    \
  }
WARPNEST_SHUFFLE(__shfl)
WARPNEST_SHUFFLE(__shfl_up)
WARPNEST_SHUFFLE(__shfl_down)
WARPNEST_SHUFFLE(__shfl_xor)

/* The votes are still declared, as instructions that ptxas refuses, so the names must change.
   Libraries use them for other things too, which a plain renaming leaves intact. */
#define __any __any_without_mask
#define __all __all_without_mask
#define __ballot __ballot_without_mask
WARPNEST_NO_MASK int __any(int vote) { return __any_sync(__activemask(), vote); }
WARPNEST_NO_MASK int __all(int vote) { return __all_sync(__activemask(), vote); }
WARPNEST_NO_MASK unsigned __ballot(int vote) { return __ballot_sync(__activemask(), vote); }
#undef WARPNEST_SHUFFLE
#undef WARPNEST_NO_MASK
#endif

/* These are templates, so that a program's own function of the same name wins, whatever its type
   and linkage. So does its macro. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define WARPNEST_REMOVED(name, parameters, arguments)                       \
  extern "C" cudaError_t __warpnest_##name parameters __asm__(#name);       \
  extern "C++" template <int = 0>                                           \
  inline __attribute__((always_inline, artificial)) cudaError_t name parameters { \
    return __warpnest_##name arguments;                                     \
  }
#ifndef cudaThreadSynchronize
WARPNEST_REMOVED(cudaThreadSynchronize, (), ())
#endif
#ifndef cudaThreadExit
WARPNEST_REMOVED(cudaThreadExit, (), ())
#endif
#ifndef cudaThreadSetLimit
WARPNEST_REMOVED(cudaThreadSetLimit, (cudaLimit limit, size_t value), (limit, value))
#endif
#ifndef cudaThreadGetLimit
WARPNEST_REMOVED(cudaThreadGetLimit, (size_t * value, cudaLimit limit), (value, limit))
#endif
#ifndef cudaThreadSetCacheConfig
WARPNEST_REMOVED(cudaThreadSetCacheConfig, (cudaFuncCache config), (config))
#endif
#ifndef cudaThreadGetCacheConfig
WARPNEST_REMOVED(cudaThreadGetCacheConfig, (cudaFuncCache * config), (config))
#endif
#undef WARPNEST_REMOVED
#endif
