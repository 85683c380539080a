// Formats, shapes, copies and texture descriptions that are refused.
#include <cstdio>

#define SHOW(what, call) printf("%s -> %s\n", what, cudaGetErrorName(call))

int main() {
    const auto ints = cudaCreateChannelDesc<int>();
    const auto three = cudaCreateChannelDesc(8, 8, 8, 0, cudaChannelFormatKindUnsigned);
    cudaArray_t array;
    SHOW("three channels", cudaMallocArray(&array, &three, 4, 4));
    SHOW("no width", cudaMallocArray(&array, &ints, 0, 4));
    SHOW("too wide", cudaMallocArray(&array, &ints, 1 << 20, 4));
    SHOW("unknown flag", cudaMallocArray(&array, &ints, 4, 4, 0x1000));
    SHOW("depth without height", cudaMalloc3DArray(&array, &ints, {4, 0, 4}));
    SHOW("oblong cube", cudaMalloc3DArray(&array, &ints, {4, 5, 6}, cudaArrayCubemap));
    SHOW("no layers", cudaMalloc3DArray(&array, &ints, {4, 4, 0}, cudaArrayLayered));
    SHOW("four by four", cudaMallocArray(&array, &ints, 4, 4));

    int host[16] = {};
    SHOW("past the edge", cudaMemcpy2DToArray(array, 4, 0, host, 16, 16, 4, cudaMemcpyHostToDevice));
    SHOW("short pitch", cudaMemcpy2DToArray(array, 0, 0, host, 8, 16, 4, cudaMemcpyHostToDevice));
    SHOW("wrong direction", cudaMemcpy2DToArray(array, 0, 0, host, 16, 16, 4, cudaMemcpyDeviceToHost));
    SHOW("null array", cudaMemcpy2DToArray(nullptr, 0, 0, host, 16, 16, 4, cudaMemcpyHostToDevice));

    cudaResourceDesc resource = {};
    resource.res.array.array = array;
    cudaTextureDesc plain = {}, filtered = {}, normalized = {};
    filtered.filterMode = cudaFilterModeLinear;
    normalized.readMode = cudaReadModeNormalizedFloat;
    cudaTextureObject_t texture;
    SHOW("filtered integers", cudaCreateTextureObject(&texture, &resource, &filtered, nullptr));
    SHOW("normalized 32 bits", cudaCreateTextureObject(&texture, &resource, &normalized, nullptr));

    char *memory;
    cudaMalloc(&memory, 1024);
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {memory + 16, ints, 16};
    SHOW("misaligned memory", cudaCreateTextureObject(&texture, &resource, &plain, nullptr));
    resource.res.linear = {host, ints, 16};
    SHOW("host memory", cudaCreateTextureObject(&texture, &resource, &plain, nullptr));
    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {memory, ints, 4, 4, 20};
    SHOW("odd pitch", cudaCreateTextureObject(&texture, &resource, &plain, nullptr));
    SHOW("surface on memory", cudaCreateSurfaceObject(&texture, &resource));
    SHOW("free", cudaFreeArray(array));
    cudaFree(memory);
}
