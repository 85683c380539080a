// cp.async with zero fill, barrier objects over several phases, and bulk copies that count bytes.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cstdio>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_pipeline.h>

#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

constexpr int THREADS = 96, ROUNDS = 5, N = THREADS * ROUNDS;
__device__ alignas(16) int input[N];
__device__ unsigned digest;

__device__ void note(unsigned value) { atomicAdd(&digest, value * (threadIdx.x + 1)); }

__global__ void fill() { input[blockIdx.x * THREADS + threadIdx.x] = 0x01010101 * (blockIdx.x + 1) + threadIdx.x; }

__global__ void zero_fill() {
    __shared__ int4 tile[THREADS];
    __pipeline_memcpy_async(&tile[threadIdx.x], &input[4 * threadIdx.x], 16, threadIdx.x % 17);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    const int4 other = tile[THREADS - 1 - threadIdx.x];
    note(other.x + 3u * other.y + 5u * other.z + 7u * other.w);
}

__global__ void shared_pipeline() {
    __shared__ int tiles[2][THREADS];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int fetched = 0, used = 0; used < ROUNDS; ++used) {
        for (; fetched < ROUNDS && fetched < used + 2; ++fetched) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, tiles[fetched % 2], input + fetched * THREADS, sizeof tiles[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        note(tiles[used % 2][(threadIdx.x + 40) % THREADS]);
        pipeline.consumer_release();
    }
}

__global__ void bulk_copy() {
    __shared__ alignas(16) int tile[THREADS];
    __shared__ Barrier barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, THREADS);
    block.sync();
    for (int round = 0; round < ROUNDS; ++round) {
        cuda::memcpy_async(block, tile, input + round * THREADS, cuda::aligned_size_t<16>(sizeof tile), barrier);
        barrier.arrive_and_wait();
        note(tile[THREADS - 1 - threadIdx.x]);
        barrier.arrive_and_wait();
    }
}

// The last warp leaves after the second phase, and the others go on without it.
__global__ void arrive_and_drop() {
    __shared__ unsigned cells[ROUNDS][THREADS];
    __shared__ Barrier barrier;
    if (threadIdx.x == 0) init(&barrier, THREADS);
    __syncthreads();
    for (int round = 0; round < ROUNDS; ++round) {
        cells[round][threadIdx.x] = input[round * THREADS + threadIdx.x];
        if (round == 1 && threadIdx.x >= 64) return barrier.arrive_and_drop();
        barrier.wait(barrier.arrive());
        note(cells[round][(threadIdx.x + 33) % 64]);
    }
}

__global__ void group_copy() {
    __shared__ int tile[N];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, tile, input, sizeof tile);
    cg::wait(block);
    note(tile[threadIdx.x * ROUNDS]);
}

void check(const char *name, void (*kernel)()) {
    unsigned result = 0;
    cudaMemcpyToSymbol(digest, &result, sizeof result);
    kernel<<<3, THREADS>>>();
    const cudaError_t error = cudaMemcpyFromSymbol(&result, digest, sizeof result);
    printf("%s: %08x %s\n", name, result, cudaGetErrorName(error));
}

int main() {
    fill<<<ROUNDS, THREADS>>>();
    check("zero fill", zero_fill);
    check("shared pipeline", shared_pipeline);
    check("bulk copy", bulk_copy);
    check("arrive and drop", arrive_and_drop);
    check("group copy", group_copy);
}
