// alloca in a loop of calls and in recursion, and which space a generic pointer is in. The output
// follows by arithmetic.
#include <alloca.h>
#include <cstdio>

__constant__ int constant[4];
__device__ int global[4];
__device__ int total;

// The sum of the squares below `count`. Its memory must go when it returns, or the stack fills.
__device__ __noinline__ int squares(int count) {
    auto *cells = static_cast<volatile int *>(alloca(count * sizeof(int)));
    for (int i = 0; i < count; ++i) cells[i] = i * i;
    int sum = 0;
    while (count) sum += cells[--count];
    return sum;
}

// Each level's cell must survive the deeper ones.
__device__ __noinline__ int triangle(int depth) {
    auto *cells = static_cast<volatile int *>(alloca((depth + 1) * sizeof(int)));
    cells[depth] = depth;
    return (depth ? triangle(depth - 1) : 0) + cells[depth];
}

__global__ void allocate() {
#pragma unroll 1
    for (int round = 0; round < 100; ++round) atomicAdd(&total, squares(threadIdx.x % 4 + 10));
    atomicAdd(&total, triangle(threadIdx.x % 4 + 3));
}

__global__ void classify() {
    __shared__ int shared[4];
    int local[4];
    const int *volatile pointers[] = {constant + 3, global, shared + 1, local};
    for (const int *pointer : pointers)
        printf("constant %d, global %d, shared %d, local %d\n", __isConstant(pointer), __isGlobal(pointer),
               __isShared(pointer), __isLocal(pointer));
}

int main() {
    int sum;
    allocate<<<1, 40>>>();
    classify<<<1, 1>>>();
    printf("%s\n", cudaGetErrorName(cudaMemcpyFromSymbol(&sum, total, sizeof sum)));
    printf("%d\n", sum);
}
