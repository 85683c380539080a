/* Found before NVIDIA's header of this name, to add to it. */
#pragma GCC system_header
#include_next <cuda_runtime.h>
#include "warpnest_removed.h"
