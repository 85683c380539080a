// The broken orbit study, with its constant array merely made `__device__`. The snapshot beside
// this file pins the race between parents and the last block's read of unwritten shared memory.
// ENGINES: cpu
// ENV: WARPNEST_CHECK=all WARPNEST_THREADS=1
// EXIT: 66
#define STORAGE __device__
#include "../../../examples/orbit_broken.cu"
