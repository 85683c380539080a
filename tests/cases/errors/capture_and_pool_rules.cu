// The rules of stream capture, graphs and memory pools. Recorded on an H200.
#include <cstdio>
#include <cstdlib>

#define SHOW(call) printf("%s -> %s\n", #call, cudaGetErrorName(call))
#define VALUE(x) printf("%s = %lld\n", #x, (long long)(x))

__device__ int total;
__global__ void add(int n) { total = total * 10 + n; }
__global__ void other(int n) { total -= n; }
static void status(cudaStream_t stream) {
  cudaStreamCaptureStatus state;
  SHOW(cudaStreamIsCapturing(stream, &state));
  VALUE(state);
}

int main() {
  cudaStream_t a, b;
  cudaEvent_t fork, join, outside;
  cudaGraph_t graph, second, broken;
  cudaGraphExec_t exec;
  cudaGraphExecUpdateResultInfo info;
  size_t count;
  int n, *device;
  cudaStreamCreate(&a);
  cudaStreamCreate(&b);
  cudaEventCreate(&fork);
  cudaEventCreate(&join);
  cudaEventCreate(&outside);
  cudaEventRecord(outside, b);
  SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
  SHOW(cudaStreamEndCapture(a, &graph));
  SHOW(cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal));
  SHOW(cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal));
  add<<<1, 1, 0, a>>>(1);
  cudaEventRecord(fork, a);
  cudaStreamWaitEvent(b, fork);
  status(b);
  add<<<1, 1, 0, b>>>(2);
  cudaEventRecord(join, b);
  cudaStreamWaitEvent(a, join);
  add<<<1, 1, 0, a>>>(3);
  SHOW(cudaStreamEndCapture(a, &graph));
  status(b);
  SHOW(cudaEventQuery(fork));
  cudaGraphGetNodes(graph, nullptr, &count); VALUE(count);
  cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &count); VALUE(count);
  SHOW(cudaGraphInstantiate(&exec, graph));
  SHOW(cudaGraphLaunch(exec, 0));
  cudaMemcpyFromSymbol(&n, total, 4); VALUE(n);
  for (int launches : {2, 3}) {
    cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < launches; ++i) other<<<1, 1, 0, a>>>(1);
    cudaStreamEndCapture(a, &second);
    SHOW(cudaGraphExecUpdate(exec, second, &info)); VALUE(info.result);
  }
  SHOW(cudaGraphLaunch(exec, a));
  cudaMemcpyFromSymbol(&n, total, 4); VALUE(n);
#define DURING_CAPTURE(call) \
  cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal); cudaEventRecord(fork, a); SHOW(call); status(a); SHOW(cudaStreamEndCapture(a, &broken))
  DURING_CAPTURE(cudaStreamSynchronize(a));
  DURING_CAPTURE(cudaStreamQuery(a));
  DURING_CAPTURE(cudaDeviceSynchronize());
  DURING_CAPTURE(cudaMalloc(&device, 4));
  DURING_CAPTURE(cudaMemcpyFromSymbol(&n, total, 4));
  DURING_CAPTURE(cudaEventSynchronize(fork));
  DURING_CAPTURE(cudaStreamWaitEvent(a, outside));
  DURING_CAPTURE(cudaStreamSynchronize(b));
  DURING_CAPTURE((cudaStreamWaitEvent(b, fork), add<<<1, 1, 0, b>>>(1), cudaSuccess));
  DURING_CAPTURE((cudaStreamWaitEvent(b, fork), cudaStreamEndCapture(b, &broken)));
  cudaGraphNode_t x, y;
  cudaGraphCreate(&second, 0);
  cudaGraphAddEmptyNode(&x, second, nullptr, 0);
  cudaGraphAddEmptyNode(&y, second, &x, 1);
  SHOW(cudaGraphAddDependencies(second, &x, &y, nullptr, 1));
  SHOW(cudaGraphAddDependencies(second, &y, &x, nullptr, 1));
  SHOW(cudaGraphInstantiate(&exec, second));
  SHOW(cudaGraphAddEmptyNode(&y, graph, &x, 1));
  SHOW(cudaGraphDestroy(nullptr));
  SHOW(cudaGraphLaunch(nullptr, a));
  cudaMemPool_t pool;
  unsigned long long bytes;
  cudaDeviceGetDefaultMemPool(&pool, 0);
  cudaMallocAsync(&device, 1000, a);
  cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &bytes); VALUE(bytes);
  cudaFreeAsync(device, a);
  cudaStreamSynchronize(a);
  cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &bytes); VALUE(bytes);
  cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &bytes); VALUE(bytes);
  SHOW(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &bytes));
  SHOW(cudaMemPoolDestroy(pool));
}
