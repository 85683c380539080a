// A shared array of bytes is cleared and read as words. It was declared with less alignment than
// those accesses need, but lies where they work. The output follows by arithmetic.
#include <cstdio>

__global__ void count(unsigned *total) {
    __shared__ unsigned char counts[256];
    auto *words = reinterpret_cast<unsigned *>(counts);
    words[threadIdx.x] = 0x01010101;
    __syncthreads();
    counts[(threadIdx.x * 4 + 8) % 256] += threadIdx.x;
    __syncthreads();
    atomicAdd(total, words[threadIdx.x] & 0xffff);
}

int main() {
    unsigned *total;
    cudaMallocManaged(&total, sizeof *total);
    *total = 0;
    count<<<1, 64>>>(total);
    cudaDeviceSynchronize();
    printf("%u\n", *total);
    cudaFree(total);
}
