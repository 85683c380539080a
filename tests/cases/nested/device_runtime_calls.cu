// The rest of the device runtime: queries, texts of errors, the low-level launch, streams shared by
// blocks, three-dimensional copies and fills, a full heap, and calls that are refused.
// The expected output follows from the documentation.
// PROVOKES ERRORS
#include <cstdio>

#define NOTE(call) printf("%s -> %s\n", #call, cudaGetErrorName(call))

__device__ unsigned char source[2][3][8], target[2][3][8];
__device__ int digits;
__device__ cudaStream_t shared_stream;
__device__ int turn;

__global__ void __launch_bounds__(128) append(int digit) { digits = digits * 10 + digit; }

__global__ void ask() {
  int device = -1, count = 0, warp = 0, blocks = 0;
  size_t heap = 0;
  cudaFuncAttributes attributes;
  cudaGetDevice(&device);
  cudaGetDeviceCount(&count);
  cudaDeviceGetAttribute(&warp, cudaDevAttrWarpSize, 0);
  cudaDeviceGetLimit(&heap, cudaLimitMallocHeapSize);
  cudaFuncGetAttributes(&attributes, append);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, append, 128, 0);
  printf("device %d of %d, warp %d, heap %d MiB, at most %d threads, blocks fit %d\n", device,
         count, warp, int(heap >> 20), attributes.maxThreadsPerBlock, blocks > 0);
  const char *text = cudaGetErrorString(cudaErrorInvalidValue);
  printf("%s starts with %c\n", text, text[0]);
}

__global__ void launch_from_a_buffer() {
  int *digit = (int *)cudaGetParameterBuffer(alignof(int), sizeof(int));
  *digit = 7;
  NOTE(cudaLaunchDevice((void *)append, digit, 1, 1, 0, 0));
}

// The blocks take turns, so their launches have an order although they are in different blocks.
__global__ void share_a_stream() {
  while (atomicAdd(&turn, 0) != gridDim.x - 1 - blockIdx.x) {}
  __threadfence();
  if (blockIdx.x == gridDim.x - 1) cudaStreamCreateWithFlags(&shared_stream, cudaStreamNonBlocking);
  append<<<1, 1, 0, shared_stream>>>(blockIdx.x + 1);
  __threadfence();
  atomicAdd(&turn, 1);
}

__global__ void move_boxes() {
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = {source, 8, 8, 3};
  copy.dstPtr = {target, 8, 8, 3};
  copy.dstPos = {4, 1, 0};
  copy.extent = {3, 2, 2};
  copy.kind = cudaMemcpyDeviceToDevice;
  NOTE(cudaMemset3DAsync(copy.srcPtr, 5, {2, 2, 2}, 0));
  NOTE(cudaMemcpy3DAsync(&copy, 0));
}

__global__ void fill_the_heap() {
  void *blocks[16];
  for (int round = 0; round < 20; round++) {
    int count = 0;
    while (count < 16 && (blocks[count] = malloc(1 << 20))) count++;
    if (round % 19 == 0) printf("the heap holds 4 to 8 MiB: %d\n", count >= 4 && count <= 8);
    while (count > 0) free(blocks[--count]);
  }
}

__global__ void misuse() {
  cudaEvent_t event;
  NOTE(cudaEventCreateWithFlags(&event, cudaEventDefault)); // FAULT: api-misuse
  NOTE(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  NOTE(cudaEventRecord(event, cudaStreamTailLaunch));
  NOTE(cudaEventDestroy(event));
  NOTE(cudaMemcpyAsync(target, source, 4, cudaMemcpyHostToDevice, 0));
  NOTE(cudaGetLastError());
  NOTE(cudaGetLastError());
}

int main() {
  for (auto kernel : {ask, launch_from_a_buffer, move_boxes, fill_the_heap, misuse})
    kernel<<<1, 1>>>();
  share_a_stream<<<4, 1>>>();
  int number;
  unsigned char boxes[2][3][8];
  NOTE(cudaMemcpyFromSymbol(&number, digits, sizeof number));
  cudaMemcpyFromSymbol(boxes, target, sizeof boxes);
  printf("digits %d\n", number);
  for (auto &slice : boxes)
    for (auto &row : slice)
      for (int x = 0; x < 8; x++) printf(x < 7 ? "%d" : "%d\n", row[x]);
}
