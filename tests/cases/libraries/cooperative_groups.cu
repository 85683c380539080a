// Tiles within a warp and across warps, partitions of whichever threads arrive, reductions and scans.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cstdio>

namespace cg = cooperative_groups;

enum { SMALL_TILE, LARGE_TILE, LARGE_SCAN, FLOATS, LABELED, BINARY, ONE, CLUSTER, COUNT };
__device__ unsigned digests[COUNT];

__device__ void note(int what, unsigned value) { atomicAdd(&digests[what], value * (threadIdx.x + 1)); }

__global__ void groups() {
    auto block = cg::this_thread_block();
    const int value = threadIdx.x * 7 % 101 + blockIdx.x;

    auto eight = cg::tiled_partition<8>(block);
    note(SMALL_TILE, cg::exclusive_scan(eight, value) + eight.shfl_xor(value, 3) + eight.ballot(value % 2));

    auto large = cg::tiled_partition<128>(block);
    note(LARGE_TILE, cg::reduce(large, value, cg::plus<int>()) + large.shfl(value, 77) + large.any(value == 100));
    note(LARGE_SCAN, cg::inclusive_scan(large, value));

    auto warp = cg::tiled_partition<32>(block);
    note(FLOATS, cg::reduce(warp, value * 0.5, cg::greater<double>()) * 2);
    auto alike = cg::labeled_partition(warp, value % 3);
    note(LABELED, cg::reduce(alike, value, cg::plus<int>()) + alike.thread_rank() * alike.size());
    auto odd = cg::binary_partition(warp, value % 2);
    note(BINARY, cg::inclusive_scan(odd, value) + odd.shfl(value, 0));
    note(ONE, cg::invoke_one_broadcast(warp, [] { return 5; }));

    auto cluster = cg::this_cluster();
    cluster.sync();
    note(CLUSTER, cluster.num_blocks() + cluster.thread_rank());
}

int main() {
    const char *names[COUNT] = {"small tile", "large tile", "large scan", "floats", "labeled", "binary", "one", "cluster"};
    unsigned results[COUNT];
    groups<<<3, 256>>>();
    printf("%s\n", cudaGetErrorName(cudaMemcpyFromSymbol(results, digests, sizeof results)));
    for (int i = 0; i < COUNT; ++i) printf("%s: %u\n", names[i], results[i]);
}
