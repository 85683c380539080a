// Atomic operations on 16-bit floats, vectors and 128 bits, and accesses with a cache policy, from
// many blocks at once.
#include <cstdio>
#include <cuda/annotated_ptr>
#include <cuda/atomic>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct alignas(16) Pair {
    unsigned long long low, high;
};

struct Totals {
    __half halves[2];
    __half2 half_pair;
    __nv_bfloat16 brain;
    float4 vector;
    Pair counted, swapped;
    unsigned long long swapped_out;
    int hinted, narrow[4];
    float greatest;
};

__global__ void update(Totals *totals, const signed char *bytes) {
    const unsigned rank = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&totals->halves[rank % 2], __float2half(1 + rank % 2));
    atomicAdd(&totals->half_pair, __floats2half2_rn(0.5f, -1));
    if (rank < 200) atomicAdd(&totals->brain, __float2bfloat16(1));
    atomicAdd(&totals->vector, make_float4(1, 2, rank, -1));

    for (Pair expected = {}, found;; expected = found) {
        found = atomicCAS(&totals->counted, expected, Pair{expected.low + 1, expected.high + rank});
        if (found.low == expected.low && found.high == expected.high) break;
    }
    const Pair old = atomicExch(&totals->swapped, Pair{rank, 2ull * rank});
    atomicAdd(&totals->swapped_out, old.high == 2 * old.low ? old.low : 1ull << 40);

    cuda::atomic_ref<float, cuda::thread_scope_device>(totals->greatest).fetch_max(rank * 0.25f);
    const unsigned long long policy = static_cast<uint64_t>(cuda::access_property(cuda::access_property::streaming{}));
    asm volatile("red.add.L2::cache_hint.s32 [%0], 3, %1;" ::"l"(&totals->hinted), "l"(policy));
    if (rank < 4) {
        int byte;
        asm volatile("ld.L2::cache_hint.s8 %0, [%1], %2;" : "=r"(byte) : "l"(bytes + rank), "l"(policy));
        asm volatile("st.L2::cache_hint.s32 [%0], %1, %2;" ::"l"(&totals->narrow[rank]), "r"(byte), "l"(policy));
    }
}

int main() {
    const signed char bytes[4] = {1, -1, 127, -128};
    Totals *on_device, t;
    signed char *device_bytes;
    cudaMalloc(&on_device, sizeof t);
    cudaMalloc(&device_bytes, sizeof bytes);
    cudaMemset(on_device, 0, sizeof t);
    cudaMemcpy(device_bytes, bytes, sizeof bytes, cudaMemcpyHostToDevice);
    update<<<8, 64>>>(on_device, device_bytes);
    printf("%s\n", cudaGetErrorName(cudaMemcpy(&t, on_device, sizeof t, cudaMemcpyDeviceToHost)));
    printf("half %g %g, pair %g %g, bfloat16 %g\n", float(t.halves[0]), float(t.halves[1]), float(t.half_pair.x),
           float(t.half_pair.y), float(t.brain));
    printf("vector %g %g %g %g, greatest %g\n", t.vector.x, t.vector.y, t.vector.z, t.vector.w, t.greatest);
    printf("128 bits: counted %llu %llu, swapped %llu\n", t.counted.low, t.counted.high, t.swapped_out + t.swapped.low);
    printf("hinted %d, bytes %d %d %d %d\n", t.hinted, t.narrow[0], t.narrow[1], t.narrow[2], t.narrow[3]);
    cudaFree(on_device);
    cudaFree(device_bytes);
}
