// Device-wide algorithms against the standard library's. The scans look back at other blocks'
// tiles, of four-byte and of eight-byte values.
#include <algorithm>
#include <cstdio>
#include <cub/cub.cuh>
#include <numeric>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/unique.h>
#include <vector>

struct IsOdd {
    __host__ __device__ bool operator()(int x) const { return x % 2 != 0; }
};
struct ByLastDigits {
    __host__ __device__ bool operator()(int a, int b) const { return a % 100 < b % 100; }
};

template <typename T>
void compare(const char *name, const thrust::device_vector<T> &got, const std::vector<T> &expected) {
    std::vector<T> copy(got.size());
    thrust::copy(got.begin(), got.end(), copy.begin());
    printf("%s: %s\n", name, copy == expected ? "right" : "WRONG");
}

int main() {
    std::vector<int> keys(200003);
    unsigned state = 1;
    for (int &key : keys) key = (state = state * 1664525 + 1013904223) >> 20;
    const thrust::device_vector<int> device_keys = keys;

    std::vector<long long> sums(keys.begin(), keys.end());
    thrust::device_vector<long long> device_sums = sums;
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    thrust::inclusive_scan(device_sums.begin(), device_sums.end(), device_sums.begin());
    compare("scan", device_sums, sums);

    std::vector<int> expected;
    thrust::device_vector<int> got(keys.size());
    std::copy_if(keys.begin(), keys.end(), std::back_inserter(expected), IsOdd());
    got.erase(thrust::copy_if(device_keys.begin(), device_keys.end(), got.begin(), IsOdd()), got.end());
    compare("copy_if", got, expected);

    std::stable_sort(expected.begin(), expected.end(), ByLastDigits());
    thrust::stable_sort(got.begin(), got.end(), ByLastDigits());
    compare("merge sort", got, expected);

    std::sort(expected.begin(), expected.end());
    thrust::sort(got.begin(), got.end());
    compare("radix sort", got, expected);

    expected.assign(64, 0);
    for (int key : keys) ++expected[key / 64];
    got.resize(64);
    size_t bytes = 0;
    const auto histogram = [&](void *room) {
        cub::DeviceHistogram::HistogramEven(room, bytes, device_keys.data().get(), got.data().get(), 65, 0, 4096, int(keys.size()));
    };
    histogram(nullptr);
    thrust::device_vector<char> room(bytes);
    histogram(room.data().get());
    compare("histogram", got, expected);
}
