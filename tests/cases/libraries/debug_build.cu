// A -G build inlines nothing, keeps variables in local memory and reaches all memory through generic
// addresses.
// FLAGS: -G
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cstdio>
#include <cuda/atomic>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

struct Point {
    float x;
    double y;
    char tag;
};
__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int total;

__device__ Point moved(Point point, int by) { return {point.x + by, sqrt(point.y), char(point.tag + 1)}; }

__global__ void child(int value) { printf("child sees %d\n", value); }

__global__ void parent() {
    __shared__ int cells[64];
    const int i = threadIdx.x;
    const Point point = moved({expf(0.0f), double(i * i), 'a'}, weights[i % 4]);
    cells[i] = int(point.x + point.y) + point.tag + __half2int_rn(__hmul(__int2half_rn(i), __float2half(2)));
    __syncthreads();
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    const int sum = cg::reduce(warp, cells[63 - i], cg::plus<int>());
    if (warp.thread_rank() == 0) cuda::atomic_ref<int, cuda::thread_scope_block>(total) += sum;
    __syncthreads();
    if (i == 0) child<<<1, 1>>>(total);
}

int main() {
    parent<<<1, 64>>>();
    printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
