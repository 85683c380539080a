// A kernel that needs no separate compilation.
__managed__ int number;

__global__ void square() { number *= number; }

extern "C" int squared(int value) {
  number = value;
  square<<<1, 1>>>();
  cudaDeviceSynchronize();
  return number;
}
