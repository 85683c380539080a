//! `cudaDeviceProp`, which repeats the device's attributes.

use warpnest_runtime::{Attribute, Model};

/// Each row is a field, under its name in C, with the attribute of each element.
macro_rules! properties {
    ($($field:ident: $element:ty = $($attribute:ident),+;)*) => {
        #[repr(C)]
        #[expect(non_snake_case, reason = "the tests find the fields in C by these names")]
        pub struct Properties {
            name: [u8; 256],
            uuid: [u8; 16],
            luid: [u8; 8],
            luidDeviceNodeMask: u32,
            totalGlobalMem: u64,
            $($field: [$element; [$(Attribute::$attribute),+].len()],)*
            reserved: [i32; 56],
        }

        impl Properties {
            #[cfg(test)]
            pub const OFFSETS: &[(&str, usize)] =
                &[$((stringify!($field), std::mem::offset_of!(Self, $field))),*];

            pub fn of(model: &Model) -> Self {
                let mut name = [0; 256];
                name[..255].iter_mut().zip(model.name.bytes()).for_each(|(to, from)| *to = from);
                Self {
                    name,
                    uuid: model.uuid,
                    luid: [0; 8],
                    luidDeviceNodeMask: 0,
                    totalGlobalMem: model.memory_bytes,
                    $($field: [$(model.get(Attribute::$attribute) as $element),+],)*
                    reserved: [0; 56],
                }
            }
        }
    };
}

properties! {
    sharedMemPerBlock: u64 = MAX_SHARED_MEMORY_PER_BLOCK;
    regsPerBlock: i32 = MAX_REGISTERS_PER_BLOCK;
    warpSize: i32 = WARP_SIZE;
    memPitch: u64 = MAX_PITCH;
    maxThreadsPerBlock: i32 = MAX_THREADS_PER_BLOCK;
    maxThreadsDim: i32 = MAX_BLOCK_DIM_X, MAX_BLOCK_DIM_Y, MAX_BLOCK_DIM_Z;
    maxGridSize: i32 = MAX_GRID_DIM_X, MAX_GRID_DIM_Y, MAX_GRID_DIM_Z;
    totalConstMem: u64 = TOTAL_CONSTANT_MEMORY;
    major: i32 = COMPUTE_CAPABILITY_MAJOR;
    minor: i32 = COMPUTE_CAPABILITY_MINOR;
    textureAlignment: u64 = TEXTURE_ALIGNMENT;
    texturePitchAlignment: u64 = TEXTURE_PITCH_ALIGNMENT;
    multiProcessorCount: i32 = MULTIPROCESSOR_COUNT;
    integrated: i32 = INTEGRATED;
    canMapHostMemory: i32 = CAN_MAP_HOST_MEMORY;
    maxTexture1D: i32 = MAX_TEXTURE_1D_WIDTH;
    maxTexture1DMipmap: i32 = MAX_TEXTURE_1D_MIPMAPPED_WIDTH;
    maxTexture2D: i32 = MAX_TEXTURE_2D_WIDTH, MAX_TEXTURE_2D_HEIGHT;
    maxTexture2DMipmap: i32 = MAX_TEXTURE_2D_MIPMAPPED_WIDTH, MAX_TEXTURE_2D_MIPMAPPED_HEIGHT;
    maxTexture2DLinear: i32 =
        MAX_TEXTURE_2D_LINEAR_WIDTH, MAX_TEXTURE_2D_LINEAR_HEIGHT, MAX_TEXTURE_2D_LINEAR_PITCH;
    maxTexture2DGather: i32 = MAX_TEXTURE_2D_GATHER_WIDTH, MAX_TEXTURE_2D_GATHER_HEIGHT;
    maxTexture3D: i32 = MAX_TEXTURE_3D_WIDTH, MAX_TEXTURE_3D_HEIGHT, MAX_TEXTURE_3D_DEPTH;
    maxTexture3DAlt: i32 =
        MAX_TEXTURE_3D_WIDTH_ALT, MAX_TEXTURE_3D_HEIGHT_ALT, MAX_TEXTURE_3D_DEPTH_ALT;
    maxTextureCubemap: i32 = MAX_TEXTURE_CUBEMAP_WIDTH;
    maxTexture1DLayered: i32 = MAX_TEXTURE_1D_LAYERED_WIDTH, MAX_TEXTURE_1D_LAYERED_LAYERS;
    maxTexture2DLayered: i32 =
        MAX_TEXTURE_2D_LAYERED_WIDTH, MAX_TEXTURE_2D_LAYERED_HEIGHT, MAX_TEXTURE_2D_LAYERED_LAYERS;
    maxTextureCubemapLayered: i32 =
        MAX_TEXTURE_CUBEMAP_LAYERED_WIDTH, MAX_TEXTURE_CUBEMAP_LAYERED_LAYERS;
    maxSurface1D: i32 = MAX_SURFACE_1D_WIDTH;
    maxSurface2D: i32 = MAX_SURFACE_2D_WIDTH, MAX_SURFACE_2D_HEIGHT;
    maxSurface3D: i32 = MAX_SURFACE_3D_WIDTH, MAX_SURFACE_3D_HEIGHT, MAX_SURFACE_3D_DEPTH;
    maxSurface1DLayered: i32 = MAX_SURFACE_1D_LAYERED_WIDTH, MAX_SURFACE_1D_LAYERED_LAYERS;
    maxSurface2DLayered: i32 =
        MAX_SURFACE_2D_LAYERED_WIDTH, MAX_SURFACE_2D_LAYERED_HEIGHT, MAX_SURFACE_2D_LAYERED_LAYERS;
    maxSurfaceCubemap: i32 = MAX_SURFACE_CUBEMAP_WIDTH;
    maxSurfaceCubemapLayered: i32 =
        MAX_SURFACE_CUBEMAP_LAYERED_WIDTH, MAX_SURFACE_CUBEMAP_LAYERED_LAYERS;
    surfaceAlignment: u64 = SURFACE_ALIGNMENT;
    concurrentKernels: i32 = CONCURRENT_KERNELS;
    ECCEnabled: i32 = ECC_ENABLED;
    pciBusID: i32 = PCI_BUS_ID;
    pciDeviceID: i32 = PCI_DEVICE_ID;
    pciDomainID: i32 = PCI_DOMAIN_ID;
    tccDriver: i32 = TCC_DRIVER;
    asyncEngineCount: i32 = ASYNC_ENGINE_COUNT;
    unifiedAddressing: i32 = UNIFIED_ADDRESSING;
    memoryBusWidth: i32 = GLOBAL_MEMORY_BUS_WIDTH;
    l2CacheSize: i32 = L2_CACHE_SIZE;
    persistingL2CacheMaxSize: i32 = MAX_PERSISTING_L2_CACHE_SIZE;
    maxThreadsPerMultiProcessor: i32 = MAX_THREADS_PER_MULTIPROCESSOR;
    streamPrioritiesSupported: i32 = STREAM_PRIORITIES_SUPPORTED;
    globalL1CacheSupported: i32 = GLOBAL_L1_CACHE_SUPPORTED;
    localL1CacheSupported: i32 = LOCAL_L1_CACHE_SUPPORTED;
    sharedMemPerMultiprocessor: u64 = MAX_SHARED_MEMORY_PER_MULTIPROCESSOR;
    regsPerMultiprocessor: i32 = MAX_REGISTERS_PER_MULTIPROCESSOR;
    managedMemory: i32 = MANAGED_MEMORY;
    isMultiGpuBoard: i32 = IS_MULTI_GPU_BOARD;
    multiGpuBoardGroupID: i32 = MULTI_GPU_BOARD_GROUP_ID;
    hostNativeAtomicSupported: i32 = HOST_NATIVE_ATOMIC_SUPPORTED;
    pageableMemoryAccess: i32 = PAGEABLE_MEMORY_ACCESS;
    concurrentManagedAccess: i32 = CONCURRENT_MANAGED_ACCESS;
    computePreemptionSupported: i32 = COMPUTE_PREEMPTION_SUPPORTED;
    canUseHostPointerForRegisteredMem: i32 = CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM;
    cooperativeLaunch: i32 = COOPERATIVE_LAUNCH;
    sharedMemPerBlockOptin: u64 = MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
    pageableMemoryAccessUsesHostPageTables: i32 = PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES;
    directManagedMemAccessFromHost: i32 = DIRECT_MANAGED_MEM_ACCESS_FROM_HOST;
    maxBlocksPerMultiProcessor: i32 = MAX_BLOCKS_PER_MULTIPROCESSOR;
    accessPolicyMaxWindowSize: i32 = MAX_ACCESS_POLICY_WINDOW_SIZE;
    reservedSharedMemPerBlock: u64 = RESERVED_SHARED_MEMORY_PER_BLOCK;
    hostRegisterSupported: i32 = HOST_REGISTER_SUPPORTED;
    sparseCudaArraySupported: i32 = SPARSE_CUDA_ARRAY_SUPPORTED;
    hostRegisterReadOnlySupported: i32 = HOST_REGISTER_READ_ONLY_SUPPORTED;
    timelineSemaphoreInteropSupported: i32 = TIMELINE_SEMAPHORE_INTEROP_SUPPORTED;
    memoryPoolsSupported: i32 = MEMORY_POOLS_SUPPORTED;
    gpuDirectRDMASupported: i32 = GPU_DIRECT_RDMA_SUPPORTED;
    gpuDirectRDMAFlushWritesOptions: i32 = GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS;
    gpuDirectRDMAWritesOrdering: i32 = GPU_DIRECT_RDMA_WRITES_ORDERING;
    memoryPoolSupportedHandleTypes: i32 = MEMORY_POOL_SUPPORTED_HANDLE_TYPES;
    deferredMappingCudaArraySupported: i32 = DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED;
    ipcEventSupported: i32 = IPC_EVENT_SUPPORT;
    clusterLaunch: i32 = CLUSTER_LAUNCH;
    // It has no attribute of its own, and came with clusters.
    unifiedFunctionPointers: i32 = CLUSTER_LAUNCH;
    deviceNumaConfig: i32 = NUMA_CONFIG;
    deviceNumaId: i32 = NUMA_ID;
    mpsEnabled: i32 = MPS_ENABLED;
    hostNumaId: i32 = HOST_NUMA_ID;
    gpuPciDeviceID: i32 = GPU_PCI_DEVICE_ID;
    gpuPciSubsystemID: i32 = GPU_PCI_SUBSYSTEM_ID;
    hostNumaMultinodeIpcSupported: i32 = HOST_NUMA_MULTINODE_IPC_SUPPORTED;
}
