// The host's cost for launches of a one-warp kernel: queued, and with a synchronise after each.
#include "../nested/nested.h"

__global__ void count(int *counts) { counts[threadIdx.x]++; }

int main(int argc, char **argv) {
  int launches = scaled(argc, argv, 100000);
  Buffer<int> counts(32);
  bool all_ok = true;
  for (bool waits : {false, true}) {
    double ms = best_ms([&] { counts.fill_bytes(0); }, [&] {
      for (int i = 0; i < launches; i++) {
        count<<<1, 32>>>(counts.p);
        if (waits) MUST(cudaDeviceSynchronize());
      }
    });
    bool ok = counts.get() == std::vector<int>(32, launches);
    all_ok &= !report(waits ? "synchronised" : "queued", ms, ok);
  }
  return !all_ok;
}
