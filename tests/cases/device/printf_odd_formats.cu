// What device printf does with formats that its manual does not promise. Recorded on an H200.
#include <cstdio>

__device__ const char *formats[] = {
    "[%y] [%d]\n", "[%5%] [%d]\n", "[%p] [%d]\n", "[%lld] [%d] %", "\n",
};

__global__ void run(const char *null, double half) {
  for (const char *format : formats) printf(format, 300ll, 7);
  printf("[%s] [%p] [%5s]\n", null, null, null);
  printf("[%*d] [%-*d] [%.*f]\n", 4, 1, 4, 2, 2, half);
  printf("[%F] [%lf] [%d]\n", half, half, 7);
  printf("[%c] [%5c] [%lc]\n", 'a' + 256, 'b', 'c');
  printf("returned %d\n", printf("100%% of %d\n", 1));
  printf("returned %d\n", printf(null));
}

int main() {
  run<<<1, 1>>>(nullptr, 0.5);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
