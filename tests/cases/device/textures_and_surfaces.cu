// Every geometry of texture, with and without filtering, surfaces, and the copies that arrays take.
// Texels are small whole numbers, so that a filtered value is exact and shows the weights.
#include <cstdio>
#include <cstring>
#include <cuda_fp16.h>
#include <vector>

#define CHECK(call) if (cudaError_t error = call) printf("%s -> %s\n", #call, cudaGetErrorName(error))

enum Lookup { LINE, PLANE, VOLUME, LINES, PLANES, CUBE, CUBES, GATHER, LEVEL, INDEX };
__device__ unsigned digest;

__device__ float2 look_up(cudaTextureObject_t texture, Lookup how, float3 p, int whole) {
    switch (how) {
    case LINE: return tex1D<float2>(texture, p.x);
    case PLANE: return tex2D<float2>(texture, p.x, p.y);
    case VOLUME: return tex3D<float2>(texture, p.x, p.y, p.z);
    case LINES: return tex1DLayered<float2>(texture, p.x, whole % 5);
    case PLANES: return tex2DLayered<float2>(texture, p.x, p.y, whole % 5);
    case CUBE: return texCubemap<float2>(texture, p.x, p.y, p.z);
    case CUBES: return texCubemapLayered<float2>(texture, p.x, p.y, p.z, whole % 2);
    case LEVEL: return tex2DLod<float2>(texture, p.x, p.y, whole % 16 * 0.25f - 0.5f);
    case INDEX: return tex1Dfetch<float2>(texture, whole - 8);
    default:
        const float4 four = tex2Dgather<float4>(texture, p.x, p.y, 1);
        return {four.x + 256 * four.y, four.z + 256 * four.w};
    }
}

__global__ void sample(cudaTextureObject_t texture, Lookup how, float reach) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, mixed = i * 2654435761u;
    const auto axis = [=](int shift) { return (int(mixed >> shift & 1023) * 2 - 1023) / 1024.0f * reach; };
    const float2 texel = look_up(texture, how, {axis(2), axis(12), axis(22)}, i);
    atomicAdd(&digest, (__float_as_uint(texel.x) * 31 + __float_as_uint(texel.y)) * (mixed | 1) >> 7);
}

void show(const char *name, const cudaResourceDesc &resource, const cudaTextureDesc &sampling, Lookup how) {
    cudaTextureObject_t texture;
    unsigned result = 0;
    CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    CHECK(cudaMemcpyToSymbol(digest, &result, sizeof result));
    sample<<<8, 128>>>(texture, how, sampling.normalizedCoords ? 2.125f : 9.125f);
    CHECK(cudaMemcpyFromSymbol(&result, digest, sizeof result));
    CHECK(cudaDestroyTextureObject(texture));
    printf("%s, filter %d, mode %d: %08x\n", name, sampling.filterMode, sampling.addressMode[0], result);
}

cudaTextureDesc sampling(int filter, int mode, bool normalized) {
    cudaTextureDesc description = {};
    for (auto &own : description.addressMode) own = cudaTextureAddressMode(mode);
    description.filterMode = cudaTextureFilterMode(filter);
    description.normalizedCoords = normalized;
    return description;
}

template <typename Texel>
std::vector<Texel> texels(size_t count) {
    std::vector<Texel> all(count);
    for (size_t i = 0; i < count; ++i) all[i] = Texel{decltype(Texel::x)(int(i * 37 % 251)), decltype(Texel::x)(int((i + count) % 97))};
    return all;
}

template <typename Texel>
cudaResourceDesc fill(cudaArray_t array) {
    cudaMemcpy3DParms copy = {};
    CHECK(cudaArrayGetInfo(nullptr, &copy.extent, nullptr, array));
    copy.extent.height += copy.extent.height == 0;
    copy.extent.depth += copy.extent.depth == 0;
    auto data = texels<Texel>(copy.extent.width * copy.extent.height * copy.extent.depth);
    copy.srcPtr = make_cudaPitchedPtr(data.data(), copy.extent.width * sizeof(Texel), copy.extent.width, copy.extent.height);
    copy.dstArray = array;
    copy.kind = cudaMemcpyHostToDevice;
    CHECK(cudaMemcpy3D(&copy));
    cudaResourceDesc resource = {};
    resource.res.array.array = array;
    return resource;
}

void geometry(const char *name, Lookup how, cudaExtent extent, unsigned flags) {
    const auto format = cudaCreateChannelDesc<float2>();
    cudaArray_t array;
    CHECK(cudaMalloc3DArray(&array, &format, extent, flags));
    const cudaResourceDesc resource = fill<float2>(array);
    const bool is_cube = flags & cudaArrayCubemap;
    for (int filter = 0; filter < (is_cube ? 1 : 2); ++filter)
        for (int mode = 0; mode < 4; ++mode) show(name, resource, sampling(filter, mode, is_cube || mode % 2 == 0), how);
    CHECK(cudaFreeArray(array));
}

template <typename Texel>
void format(const char *name, cudaChannelFormatDesc format, cudaTextureReadMode read) {
    cudaArray_t array;
    CHECK(cudaMallocArray(&array, &format, 8, 5));
    auto description = sampling(0, cudaAddressModeClamp, false);
    description.readMode = read;
    show(name, fill<Texel>(array), description, PLANE);
    CHECK(cudaFreeArray(array));
}

void mipmaps() {
    const auto format = cudaCreateChannelDesc<float2>();
    cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};
    CHECK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, {8, 4, 0}, 4));
    for (int index = 0; index < 4; ++index) {
        cudaArray_t level;
        CHECK(cudaGetMipmappedArrayLevel(&level, resource.res.mipmap.mipmap, index));
        fill<float2>(level);
    }
    auto description = sampling(0, cudaAddressModeWrap, true);
    description.maxMipmapLevelClamp = 3;
    show("nearest level", resource, description, LEVEL);
    description.mipmapFilterMode = cudaFilterModeLinear;
    show("two levels", resource, description, LEVEL);
    CHECK(cudaFreeMipmappedArray(resource.res.mipmap.mipmap));
}

void ordinary_memory() {
    const auto data = texels<float2>(640);
    float2 *memory;
    CHECK(cudaMalloc(&memory, 640 * sizeof *memory));
    CHECK(cudaMemcpy(memory, data.data(), 640 * sizeof *memory, cudaMemcpyHostToDevice));
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {memory, cudaCreateChannelDesc<float2>(), 640 * sizeof *memory};
    show("linear", resource, {}, INDEX);
    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {memory, cudaCreateChannelDesc<float2>(), 7, 6, 64 * sizeof *memory};
    show("pitched", resource, sampling(1, cudaAddressModeClamp, false), PLANE);
    CHECK(cudaFree(memory));
}

__global__ void mirror(cudaSurfaceObject_t from, cudaSurfaceObject_t to) {
    const int x = threadIdx.x, y = threadIdx.y;
    const short clamped = surf2Dread<short>(from, 2 * (x + 2), y - 1, cudaBoundaryModeClamp);
    const short zeroed = surf2Dread<short>(from, 2 * (x - 1), y, cudaBoundaryModeZero);
    surf2DLayeredwrite(short(100 * clamped + zeroed), to, 2 * (5 - x), y, 1, cudaBoundaryModeZero);
}

void surfaces_and_copies() {
    const auto format = cudaCreateChannelDesc<short>();
    cudaResourceDesc plain = {}, layered = {};
    cudaArray_t &a = plain.res.array.array, &b = layered.res.array.array, spare;
    CHECK(cudaMallocArray(&a, &format, 6, 3, cudaArraySurfaceLoadStore));
    CHECK(cudaMalloc3DArray(&b, &format, {6, 3, 2}, cudaArraySurfaceLoadStore | cudaArrayLayered));
    CHECK(cudaMallocArray(&spare, &format, 4, 5));
    short values[20];
    for (int i = 0; i < 20; ++i) values[i] = i + 1;
    CHECK(cudaMemcpy2DToArrayAsync(spare, 0, 0, values, 8, 8, 5, cudaMemcpyHostToDevice));
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    CHECK(cudaMemcpyArrayToArray(a, 0, 0, spare, 2, 0, 36));
    CHECK(cudaMemcpyToArray(a, 10, 0, values + 17, 6, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy2DArrayToArray(a, 8, 1, spare, 0, 0, 4, 2));
    cudaSurfaceObject_t from, to;
    CHECK(cudaCreateSurfaceObject(&from, &plain));
    CHECK(cudaCreateSurfaceObject(&to, &layered));
    mirror<<<1, dim3(8, 3)>>>(from, to);
    cudaMemcpy3DParms copy = {b, {0, 0, 1}};
    copy.dstPtr = make_cudaPitchedPtr(values, 12, 6, 3);
    copy.extent = {6, 3, 1};
    copy.kind = cudaMemcpyDeviceToHost;
    CHECK(cudaMemcpy3D(&copy));
    CHECK(cudaMemcpy2DFromArray(values + 18, 2, a, 10, 1, 2, 2, cudaMemcpyDeviceToHost));
    for (short value : values) printf(" %d", value);
    printf("\n");
    for (auto surface : {from, to}) CHECK(cudaDestroySurfaceObject(surface));
    for (auto array : {a, b, spare}) CHECK(cudaFreeArray(array));
}

int main() {
    geometry("line", LINE, {7, 0, 0}, 0);
    geometry("plane", PLANE, {7, 5, 0}, 0);
    geometry("volume", VOLUME, {7, 5, 3}, 0);
    geometry("lines", LINES, {7, 0, 3}, cudaArrayLayered);
    geometry("planes", PLANES, {7, 5, 3}, cudaArrayLayered);
    geometry("cube", CUBE, {4, 4, 6}, cudaArrayCubemap);
    geometry("cubes", CUBES, {4, 4, 12}, cudaArrayCubemap | cudaArrayLayered);
    geometry("gather", GATHER, {7, 5, 0}, cudaArrayTextureGather);
    format<char2>("signed bytes", cudaCreateChannelDesc<char2>(), cudaReadModeNormalizedFloat);
    format<ushort2>("unsigned shorts", cudaCreateChannelDesc<ushort2>(), cudaReadModeNormalizedFloat);
    format<char2>("bytes as they are", cudaCreateChannelDesc<char2>(), cudaReadModeElementType);
    format<__half2>("halves", cudaCreateChannelDescHalf2(), cudaReadModeElementType);
    mipmaps();
    ordinary_memory();
    surfaces_and_copies();
}
