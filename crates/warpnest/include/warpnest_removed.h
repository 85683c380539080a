/* Brings back calls that CUDA 12 and 13 removed. It defines no macro that a program could meet. */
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
