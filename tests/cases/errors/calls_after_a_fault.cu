// Which calls still work after a fault. Recorded on an H200.
#include <cstdio>
#include <cstdlib>

#define SHOW(call) printf("%s -> %s\n", #call, cudaGetErrorName(call))

__device__ int variable;
__global__ void fail() { printf("before the trap\n"); __trap(); }
static void function(void *) { puts("host function ran"); }

int main() {
  int n, *device, *pinned;
  unsigned flags;
  size_t size;
  float ms;
  cudaStream_t stream;
  cudaEvent_t event, early;
  cudaDeviceProp properties;
  cudaFuncAttributes attributes;
  cudaPointerAttributes pointer;
  cudaMalloc(&device, 4);
  cudaMallocHost(&pinned, 4);
  cudaStreamCreate(&stream);
  cudaEventCreate(&event);
  cudaEventCreate(&early);
  cudaEventRecord(early);
  cudaDeviceSynchronize();
  fail<<<1, 1>>>();
  cudaLaunchHostFunc(0, function, nullptr);
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetDevice(&n));
  SHOW(cudaGetDeviceCount(&n));
  SHOW(cudaSetDevice(0));
  SHOW(cudaGetDeviceFlags(&flags));
  SHOW(cudaSetDeviceFlags(0));
  SHOW(cudaGetDeviceProperties(&properties, 0));
  SHOW(cudaDeviceGetAttribute(&n, cudaDevAttrWarpSize, 0));
  SHOW(cudaRuntimeGetVersion(&n));
  SHOW(cudaDeviceGetLimit(&size, cudaLimitStackSize));
  SHOW(cudaDeviceGetStreamPriorityRange(&n, &n));
  SHOW(cudaMemGetInfo(&size, &size));
  SHOW(cudaFuncGetAttributes(&attributes, fail));
  SHOW(cudaPointerGetAttributes(&pointer, device));
  SHOW(cudaGetSymbolSize(&size, variable));
  SHOW(cudaMemset(device, 0, 4));
  SHOW(cudaMemcpyAsync(device, pinned, 4, cudaMemcpyDefault, stream));
  SHOW(cudaMemcpy(&n, &flags, 4, cudaMemcpyHostToHost));
  SHOW(cudaStreamQuery(stream));
  SHOW(cudaStreamGetFlags(stream, &flags));
  SHOW(cudaEventQuery(early));
  SHOW(cudaEventElapsedTime(&ms, early, early));
  SHOW(cudaEventRecord(event));
  SHOW(cudaEventDestroy(event));
  SHOW(cudaStreamDestroy(stream));
  SHOW(cudaStreamCreate(&stream));
  SHOW(cudaFree(nullptr));
  SHOW(cudaFree(device));
  SHOW(cudaFreeHost(pinned));
  fail<<<1, 2000>>>();
  SHOW(cudaGetLastError());
  SHOW(cudaDeviceReset());
  SHOW(cudaGetLastError());
  SHOW(cudaSetDevice(0));
  SHOW(cudaMalloc(&device, 4));
  SHOW(cudaDeviceSynchronize());
}
