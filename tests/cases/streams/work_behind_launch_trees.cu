// What the host queues behind a parent grid, in its stream or through an event, follows all its
// descendants: copies, constants, host functions and kernels. The host is not held up meanwhile.
#include <cstdio>

__constant__ int factor;
__device__ int value;

// The first level waits for the host, which must therefore get past its later calls.
__global__ void descend(volatile int *go, int levels) {
  while (!*go) {}
  value = value * factor + 1;
  if (levels > 1) descend<<<1, 1>>>(go, levels - 1);
}

__global__ void read_value(int *into) { *into = value * factor; }

void CUDART_CB copy_first(void *results) { static_cast<int *>(results)[3] = static_cast<int *>(results)[0]; }

int main() {
  int *go, *results, *factors;
  for (int **pinned : {&go, &results, &factors}) cudaMallocHost(pinned, 4 * sizeof(int));
  cudaStream_t first, second, third;
  for (cudaStream_t *stream : {&first, &second, &third})
    cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
  cudaEvent_t event;
  cudaEventCreate(&event);
  auto set_factor = [&](int index, int to, cudaStream_t stream) {
    factors[index] = to;
    cudaMemcpyToSymbolAsync(factor, factors + index, sizeof(int), 0, cudaMemcpyHostToDevice, stream);
  };
  // Loading a kernel may wait for the device, so each runs once before the hold.
  *go = 1;
  descend<<<1, 1>>>(go, 2);
  read_value<<<1, 1>>>(results);
  cudaDeviceSynchronize();

  *go = 0;
  set_factor(0, 2, first);
  descend<<<1, 1, 0, first>>>(go, 4);
  cudaMemcpyFromSymbolAsync(results, value, sizeof(int), 0, cudaMemcpyDeviceToHost, first);
  cudaLaunchHostFunc(first, copy_first, results);
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event);
  set_factor(1, 10, second);
  descend<<<1, 1, 0, second>>>(go, 2);
  read_value<<<1, 1, 0, second>>>(results + 1);
  // The earlier wait keeps the record that it was made for.
  cudaEventRecord(event, second);
  cudaStreamWaitEvent(third, event);
  cudaEventDestroy(event);
  cudaStreamDestroy(second);
  set_factor(2, -1, third);
  read_value<<<1, 1, 0, third>>>(results + 2);
  printf("held: %s\n", cudaGetErrorName(cudaStreamQuery(third)));
  *go = 1;
  printf("%s\n", cudaGetErrorName(cudaStreamSynchronize(third)));
  printf("%d %d %d %d\n", results[0], results[1], results[2], results[3]);
}
