// A texture whose array is gone reads zero and the kernel goes on. A write outside a surface ends it.
// ENGINES: cpu
__global__ void shift(cudaTextureObject_t from, cudaSurfaceObject_t to) {
    const float value = tex2D<float>(from, threadIdx.x, 0);  // FAULT: use-after-free
    surf2Dwrite(value, to, 4 * (threadIdx.x + 1), 0);        // FAULT: out-of-bounds
}

int main() {
    const auto format = cudaCreateChannelDesc<float>();
    const cudaTextureDesc sampling = {};
    cudaResourceDesc source = {}, target = {};
    cudaMallocArray(&source.res.array.array, &format, 8, 2);
    cudaMallocArray(&target.res.array.array, &format, 8, 2, cudaArraySurfaceLoadStore);
    cudaTextureObject_t from;
    cudaSurfaceObject_t to;
    cudaCreateTextureObject(&from, &source, &sampling, nullptr);
    cudaCreateSurfaceObject(&to, &target);
    cudaFreeArray(source.res.array.array);
    shift<<<1, 8>>>(from, to);
    cudaDeviceSynchronize();
}
