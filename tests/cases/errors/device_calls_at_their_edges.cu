// The codes of device, stream, event and function calls at their edges. Recorded on an H200.
#include <cstdio>
#include <cstdlib>

#define SHOW(call) printf("%s -> %s\n", #call, cudaGetErrorName(call))
#define VALUE(x) printf("%s = %lld\n", #x, (long long)(x))

__device__ int variable = 7;
__global__ void empty() {}
__global__ void bump() { ++variable; }
__global__ void tile(int *out) {
  __shared__ int fixed[256];
  fixed[threadIdx.x] = 1;
  __syncthreads();
  if (out) *out = fixed[255 - threadIdx.x];
}
__global__ void uses_heap() { free(malloc(1)); printf("device\n"); }
static void inside(void *) {
  void *p;
  SHOW(cudaMalloc(&p, 4));
  SHOW(cudaDeviceSynchronize());
}
static void callback(cudaStream_t stream, cudaError_t status, void *) { VALUE(stream); SHOW(status); }

int main() {
  int n, least, greatest;
  unsigned flags;
  size_t size;
  cudaStream_t stream;
  cudaEvent_t event;
  cudaFuncAttributes attributes;
  SHOW(cudaGetDeviceFlags(&flags)); VALUE(flags);
  SHOW(cudaFree(nullptr));
  SHOW(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  SHOW(cudaGetDeviceFlags(&flags)); VALUE(flags);
  SHOW(cudaSetDeviceFlags(0x1000));
  SHOW(cudaSetDeviceFlags(3));
  SHOW(cudaGetDevice(nullptr));
  SHOW(cudaGetDeviceCount(nullptr));
  SHOW(cudaDeviceCanAccessPeer(&n, 0, 0)); VALUE(n);
  SHOW(cudaDeviceEnablePeerAccess(0, 0));
  SHOW(cudaDeviceDisablePeerAccess(0));
  SHOW(cudaDeviceGetStreamPriorityRange(&least, &greatest)); VALUE(least); VALUE(greatest);
  SHOW(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -100));
  SHOW(cudaStreamGetPriority(stream, &n)); VALUE(n);
  SHOW(cudaStreamGetFlags(stream, &flags)); VALUE(flags);
  SHOW(cudaStreamGetFlags(0, &flags)); VALUE(flags);
  SHOW(cudaStreamGetFlags(cudaStreamPerThread, &flags)); VALUE(flags);
  SHOW(cudaStreamCreate(nullptr));
  SHOW(cudaStreamDestroy(cudaStreamLegacy));
  SHOW(cudaStreamDestroy(cudaStreamPerThread));
  SHOW(cudaEventCreate(nullptr));
  SHOW(cudaEventCreateWithFlags(&event, cudaEventInterprocess | cudaEventDisableTiming));
  SHOW(cudaStreamWaitEvent(stream, event, 8));
  SHOW(cudaStreamWaitEvent(stream, event, cudaEventWaitExternal));
  SHOW(cudaEventRecordWithFlags(event, stream, 8));
  SHOW(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
  SHOW(cudaLaunchHostFunc(stream, nullptr, nullptr));
  SHOW(cudaStreamAddCallback(stream, callback, nullptr, 1));
  SHOW(cudaStreamAddCallback(stream, nullptr, nullptr, 0));
  cudaStreamAddCallback(0, callback, nullptr, 0);
  cudaDeviceSynchronize();
  cudaLaunchHostFunc(stream, inside, nullptr);
  cudaDeviceSynchronize();
  for (int limit = 0; limit < 6; ++limit) {
    if (limit == cudaLimitDevRuntimeSyncDepth) continue;
    size = 0;
    SHOW(cudaDeviceGetLimit(&size, (cudaLimit)limit)); VALUE(size);
    SHOW(cudaDeviceSetLimit((cudaLimit)limit, 5001));
    cudaDeviceGetLimit(&size, (cudaLimit)limit); VALUE(size);
  }
  SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 1 << 20));
  SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 12345678));
  cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize); VALUE(size);
  SHOW(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 12345678));
  cudaDeviceGetLimit(&size, cudaLimitPrintfFifoSize); VALUE(size);
  SHOW(cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 1));
  cudaDeviceGetLimit(&size, cudaLimitDevRuntimePendingLaunchCount); VALUE(size);
  uses_heap<<<1, 1>>>();
  cudaDeviceSynchronize();
  SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
  SHOW(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 32 << 20));
  SHOW(cudaFuncGetAttributes(&attributes, tile));
  VALUE(attributes.sharedSizeBytes); VALUE(attributes.maxDynamicSharedSizeBytes); VALUE(attributes.preferredShmemCarveout);
  SHOW(cudaFuncGetAttributes(&attributes, (const void *)inside));
  SHOW(cudaFuncGetAttributes(&attributes, (const void *)nullptr));
  SHOW(cudaFuncGetAttributes(nullptr, (const void *)tile));
  SHOW(cudaLaunchKernel((const void *)inside, 1, 1, nullptr, 0, 0));
  SHOW(cudaLaunchKernel((const void *)tile, 1, 1, nullptr, 0, 0));
  cudaGetLastError();
  tile<<<1, 256, 48 * 1024 - 1024>>>(nullptr); SHOW(cudaGetLastError());
  tile<<<1, 256, 48 * 1024 - 1023>>>(nullptr); SHOW(cudaGetLastError());
  tile<<<1, 256, size_t(1) << 32>>>(nullptr); SHOW(cudaGetLastError());
  empty<<<0, 1>>>(); SHOW(cudaGetLastError());
  empty<<<1u << 31, 1>>>(); SHOW(cudaGetLastError());
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, tile, 256, 60000)); VALUE(n);
  SHOW(cudaFuncSetAttribute(tile, cudaFuncAttributeMaxDynamicSharedMemorySize, 227 * 1024));
  SHOW(cudaFuncSetAttribute(tile, cudaFuncAttributeMaxDynamicSharedMemorySize, -1));
  SHOW(cudaFuncSetAttribute(tile, cudaFuncAttributeMaxDynamicSharedMemorySize, 100));
  tile<<<1, 256, 101>>>(nullptr); SHOW(cudaGetLastError());
  SHOW(cudaFuncSetAttribute(tile, cudaFuncAttributeMaxDynamicSharedMemorySize, 226 * 1024));
  SHOW(cudaFuncSetAttribute(tile, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  SHOW(cudaFuncSetAttribute(tile, (cudaFuncAttribute)3, 0));
  SHOW(cudaFuncSetCacheConfig(tile, (cudaFuncCache)9));
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, tile, 256, 60000)); VALUE(n);
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, tile, 0, 0));
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, tile, 2048, 0)); VALUE(n);
  SHOW(cudaOccupancyAvailableDynamicSMemPerBlock(&size, tile, 3, 256)); VALUE(size);
  SHOW(cudaOccupancyAvailableDynamicSMemPerBlock(&size, empty, 3, 256)); VALUE(size);
  SHOW(cudaOccupancyAvailableDynamicSMemPerBlock(&size, tile, 100, 256));
  SHOW(cudaLaunchCooperativeKernel((const void *)empty, 100000, 32, nullptr, 0, 0));
  SHOW(cudaLaunchCooperativeKernel((const void *)empty, 1, 2000, nullptr, 0, 0));
  char *device;
  cudaMalloc(&device, 8);
  bump<<<1, 1>>>();
  cudaSetDevice(5);
  SHOW(cudaDeviceReset());
  SHOW(cudaGetLastError());
  SHOW(cudaFree(device));
  cudaMemcpyFromSymbol(&n, variable, 4); VALUE(n);
  cudaDeviceGetLimit(&size, cudaLimitStackSize); VALUE(size);
  cudaFuncGetAttributes(&attributes, tile); VALUE(attributes.maxDynamicSharedSizeBytes);
}
