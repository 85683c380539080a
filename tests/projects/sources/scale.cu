// A device function for another file to call, which needs separate compilation.
__device__ int scale(int value) { return 3 * value; }
