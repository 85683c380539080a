// A call that warpnest lacks links, fails and says so.
int main() {
  cudaIpcMemHandle_t handle;
  cudaError_t error = cudaIpcGetMemHandle(&handle, nullptr);  // FAULT: unsupported
  return error != cudaErrorNotSupported;
}
