// Sixteen host threads use the runtime at once, each with a default stream and a last error of its own.
// FLAGS: --default-stream per-thread
#undef NDEBUG
#include <cassert>
#include <thread>
#include <vector>

#define OK(call) assert((call) == cudaSuccess)

__device__ int launches;

__global__ void add(int *values, int amount) {
  values[threadIdx.x] += amount;
  if (threadIdx.x == 0) atomicAdd(&launches, 1);
}

__global__ void add_in_child(int *values, int amount) { add<<<1, 64>>>(values, amount); }

static void work(int id) {
  for (int round = 0; round < 20; ++round) {
    std::vector<int> host(64, id);
    int *values;
    cudaStream_t stream;
    cudaEvent_t event;
    OK(cudaStreamCreate(&stream));
    OK(cudaEventCreate(&event));
    OK(round % 2 ? cudaMalloc(&values, 256) : cudaMallocAsync(&values, 256, 0));
    OK(cudaMemcpyAsync(values, host.data(), 256, cudaMemcpyHostToDevice));
    host.assign(64, -1);  // An asynchronous copy has read pageable memory when it returns.
    add<<<1, 64>>>(values, 1);
    OK(cudaEventRecord(event));
    OK(cudaStreamWaitEvent(stream, event));
    add_in_child<<<1, 1, 0, stream>>>(values, 10);
    add<<<1, 64, 0, cudaStreamLegacy>>>(values, 100);
    if (id % 2) cudaSetDevice(-1);
    OK(cudaMemcpy(host.data(), values, 256, cudaMemcpyDeviceToHost));
    assert(host == std::vector<int>(64, id + 111));
    assert(cudaGetLastError() == (id % 2 ? cudaErrorInvalidDevice : cudaSuccess));
    OK(round % 2 ? cudaFree(values) : cudaFreeAsync(values, 0));
    OK(cudaEventDestroy(event));
    OK(cudaStreamDestroy(stream));
  }
}

int main() {
  std::vector<std::thread> threads;
  for (int id = 0; id < 16; ++id) threads.emplace_back(work, id);
  for (auto &thread : threads) thread.join();
  int count;
  OK(cudaMemcpyFromSymbol(&count, launches, sizeof count));
  assert(count == 16 * 20 * 3);
}
