// The codes of memory calls at their edges. Recorded on an H200.
#include <cstdio>
#include <cstdlib>

#define SHOW(call) printf("%s -> %s\n", #call, cudaGetErrorName(call))
#define VALUE(x) printf("%s = %lld\n", #x, (long long)(x))

__device__ int variable[4];
__constant__ int constant[4];
__managed__ int managed_variable = 5;
static void describe(const char *name, const void *pointer) {
  cudaPointerAttributes a;
  cudaError_t error = cudaPointerGetAttributes(&a, pointer);
  printf("%s: %s type %d device %d, device pointer %d, host pointer %d\n", name, cudaGetErrorName(error), a.type, a.device,
         a.devicePointer == pointer && pointer, a.hostPointer == pointer && pointer);
}

int main() {
  static char host[4096], host2[4096];
  char *device, *device2, *pinned, *managed, *other, *symbol;
  char *pages = (char *)aligned_alloc(4096, 16384);
  unsigned flags;
  size_t pitch, size;
  cudaMalloc(&device, 1000);
  cudaMalloc(&device2, 1000);
  cudaMallocHost(&pinned, 1000);
  cudaMallocManaged(&managed, 1000);
  cudaGetSymbolAddress((void **)&symbol, variable);
  SHOW(cudaMemcpy(host, device, 8, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, host, 8, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(device, host, 8, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpy(host, device, 8, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpy(host, host2, 8, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(host, host2, 8, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(host, host2, 8, cudaMemcpyHostToHost));
  SHOW(cudaMemcpy(host, host2, 8, cudaMemcpyDefault));
  SHOW(cudaMemcpy(device, device2, 8, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, device2, 8, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(pinned, device, 8, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(pinned, device, 8, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpy(device, pinned, 8, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(pinned, host, 8, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(managed, host, 8, cudaMemcpyHostToHost));
  SHOW(cudaMemcpy(device, host, 1001, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(host, device + 996, 8, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(pinned, host, 1001, cudaMemcpyDefault));
  SHOW(cudaMemcpy(managed, host, 1001, cudaMemcpyDefault));
  SHOW(cudaMemcpy(device, host, 0, (cudaMemcpyKind)7));
  SHOW(cudaMemcpy2D(device, 100, host, 100, 100, 11, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(device, 8, host, 16, 16, 1, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(device, 8, host, 16, 16, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemset(host, 0, 8));
  SHOW(cudaMemset(pinned, 0, 8));
  SHOW(cudaMemset(managed, 0, 8));
  SHOW(cudaMemset(device, 0, 1001));
  SHOW(cudaMemset2D(device, 8, 0, 16, 2));
  SHOW(cudaMemset2D(device, 8, 0, 16, 1));
  SHOW(cudaMemcpyToSymbol(constant, device, 16, 0, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpyToSymbol(constant, host, 16, 0, cudaMemcpyHostToHost));
  SHOW(cudaMemcpyToSymbol(constant, host, 0, 20));
  SHOW(cudaMemcpyToSymbol(host2, host, 0));
  SHOW(cudaMemcpyFromSymbol(host, variable, 16, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpyFromSymbol(host, managed_variable, 4));
  SHOW(cudaGetSymbolSize(&size, host));
  SHOW(cudaGetSymbolAddress((void **)&other, (const void *)nullptr));
  VALUE(managed_variable);
  cudaMemcpy3DParms box = {};
  SHOW(cudaMemcpy3D(&box));
  box.srcPtr = make_cudaPitchedPtr(host, 16, 16, 4);
  box.dstPtr = make_cudaPitchedPtr(device, 16, 16, 4);
  box.kind = cudaMemcpyHostToDevice;
  box.extent = make_cudaExtent(17, 4, 2);
  SHOW(cudaMemcpy3D(&box));
  box.extent = make_cudaExtent(16, 5, 2);
  SHOW(cudaMemcpy3D(&box));
  for (size_t width : {0, 1, 512, 513}) {
    SHOW(cudaMallocPitch(&other, &pitch, width, 3));
    VALUE(pitch);
    cudaFree(other);
  }
  SHOW(cudaMallocHost(&other, 0));
  VALUE(other == nullptr);
  SHOW(cudaMallocManaged(&other, 0));
  SHOW(cudaMallocManaged(&other, 8, cudaMemAttachSingle));
  SHOW(cudaMallocAsync(&other, 0, 0));
  SHOW(cudaHostRegister(pages, 0, 0));
  SHOW(cudaHostRegister(nullptr, 8, 0));
  SHOW(cudaHostRegister(pages, 8192, 0x100));
  SHOW(cudaHostRegister(pages, 8192, 0));
  SHOW(cudaHostRegister(pages, 8192, 0));
  SHOW(cudaHostRegister(pages + 4096, 8192, 0));
  SHOW(cudaHostRegister(pinned, 8, 0));
  SHOW(cudaHostRegister(device, 8, 0));
  describe("host", host);
  describe("null", nullptr);
  describe("device", device + 1);
  describe("pinned", pinned + 1);
  describe("managed", managed + 1);
  describe("registered", pages + 1);
  describe("variable", symbol);
  describe("managed variable", &managed_variable);
  SHOW(cudaMemcpy(host, pages + 8188, 8, cudaMemcpyDefault));
  SHOW(cudaHostGetDevicePointer(&other, host, 0));
  SHOW(cudaHostGetDevicePointer(&other, device, 0));
  SHOW(cudaHostGetDevicePointer(&other, managed, 0));
  SHOW(cudaHostGetDevicePointer(&other, pinned, 1));
  SHOW(cudaHostGetFlags(&flags, pinned));
  VALUE(flags);
  SHOW(cudaHostGetFlags(&flags, host));
  SHOW(cudaFreeHost(pages));
  SHOW(cudaHostUnregister(pages + 8));
  SHOW(cudaHostUnregister(pinned));
  SHOW(cudaHostUnregister(nullptr));
  SHOW(cudaHostUnregister(pages));
  cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0};
  SHOW(cudaMemPrefetchAsync(managed, 1000, gpu, 0));
  SHOW(cudaMemPrefetchAsync(device, 1000, gpu, 0));
  SHOW(cudaMemAdvise(device, 1000, cudaMemAdviseSetReadMostly, gpu));
  SHOW(cudaStreamAttachMemAsync(0, device, 0, cudaMemAttachGlobal));
  SHOW(cudaFree(pinned));
  SHOW(cudaFree(symbol));
  SHOW(cudaFreeHost(device));
  SHOW(cudaFreeHost(managed));
  SHOW(cudaFreeHost(pinned + 8));
  SHOW(cudaFreeAsync(host, 0));
  SHOW(cudaFreeAsync(device2, 0));
  SHOW(cudaFree(device));
  SHOW(cudaMemcpy(host, device, 8, cudaMemcpyDeviceToHost));
  SHOW(cudaMemset(device, 0, 8));
  describe("freed", device);
  SHOW(cudaMemGetInfo(nullptr, nullptr));
}
