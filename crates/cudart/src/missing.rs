//! The functions of NVIDIA's library that we lack. They link, and say so when they are called.

use warpnest_runtime::Error;
use warpnest_runtime::api::{Failure, Needs};

/// In C's calling convention a function may ignore its arguments, so one signature serves all.
macro_rules! missing {
    ($($feature:literal: $($name:ident)+;)*) => {
        #[cfg(test)]
        pub const FEATURES: &[(&str, &[&str])] = &[$(($feature, &[$(stringify!($name)),+])),*];

        $($(
            #[unsafe(no_mangle)]
            extern "C" fn $name() -> Error {
                refuse(stringify!($name), $feature)
            }
        )+)*
    };
}

#[cold]
fn refuse(name: &'static str, feature: &str) -> Error {
    crate::export::call(name, Needs::Nothing, |_| {
        Err(Failure::unsupported(format!("it lacks {feature}"))
            .help("the compatibility page lists what is supported"))
    })
}

missing! {
    "graphics interoperability":
        cudaEGLStreamConsumerAcquireFrame cudaEGLStreamConsumerConnect
        cudaEGLStreamConsumerConnectWithFlags cudaEGLStreamConsumerDisconnect
        cudaEGLStreamConsumerReleaseFrame cudaEGLStreamProducerConnect
        cudaEGLStreamProducerDisconnect cudaEGLStreamProducerPresentFrame
        cudaEGLStreamProducerReturnFrame cudaEventCreateFromEGLSync cudaGLGetDevices
        cudaGLMapBufferObject cudaGLMapBufferObjectAsync cudaGLRegisterBufferObject
        cudaGLSetBufferObjectMapFlags cudaGLSetGLDevice cudaGLUnmapBufferObject
        cudaGLUnmapBufferObjectAsync cudaGLUnregisterBufferObject cudaGraphicsEGLRegisterImage
        cudaGraphicsGLRegisterBuffer cudaGraphicsGLRegisterImage cudaGraphicsMapResources
        cudaGraphicsResourceGetMappedEglFrame cudaGraphicsResourceGetMappedMipmappedArray
        cudaGraphicsResourceGetMappedPointer cudaGraphicsResourceSetMapFlags
        cudaGraphicsSubResourceGetMappedArray cudaGraphicsUnmapResources
        cudaGraphicsUnregisterResource cudaGraphicsVDPAURegisterOutputSurface
        cudaGraphicsVDPAURegisterVideoSurface cudaVDPAUGetDevice cudaVDPAUSetVDPAUDevice;
    "external memory and semaphores":
        cudaDestroyExternalMemory cudaDestroyExternalSemaphore cudaDeviceFlushGPUDirectRDMAWrites
        cudaDeviceGetNvSciSyncAttributes cudaExternalMemoryGetMappedBuffer
        cudaExternalMemoryGetMappedMipmappedArray cudaGraphAddExternalSemaphoresSignalNode
        cudaGraphAddExternalSemaphoresWaitNode cudaGraphExecExternalSemaphoresSignalNodeSetParams
        cudaGraphExecExternalSemaphoresWaitNodeSetParams
        cudaGraphExternalSemaphoresSignalNodeGetParams
        cudaGraphExternalSemaphoresSignalNodeSetParams cudaGraphExternalSemaphoresWaitNodeGetParams
        cudaGraphExternalSemaphoresWaitNodeSetParams cudaImportExternalMemory
        cudaImportExternalSemaphore cudaSignalExternalSemaphoresAsync
        cudaSignalExternalSemaphoresAsync_ptsz cudaWaitExternalSemaphoresAsync
        cudaWaitExternalSemaphoresAsync_ptsz;
    "sharing between processes":
        cudaIpcCloseMemHandle cudaIpcGetEventHandle cudaIpcGetMemHandle cudaIpcOpenEventHandle
        cudaIpcOpenMemHandle cudaMemPoolExportPointer cudaMemPoolExportToShareableHandle
        cudaMemPoolImportFromShareableHandle cudaMemPoolImportPointer;
    "the driver API and libraries loaded at run time":
        __cudaGetProcAddress __cudaRegisterHostVar __cudaRegisterUnifiedTable
        cudaGetDriverEntryPoint cudaGetDriverEntryPointByVersion
        cudaGetDriverEntryPointByVersion_ptsz cudaGetDriverEntryPoint_ptsz cudaGetExportTable
        cudaGetFuncBySymbol cudaLibraryEnumerateKernels cudaLibraryGetGlobal cudaLibraryGetKernel
        cudaLibraryGetKernelCount cudaLibraryGetManaged cudaLibraryGetUnifiedFunction
        cudaLibraryLoadData cudaLibraryLoadFromFile cudaLibraryUnload;
    "thread block clusters":
        cudaOccupancyMaxActiveClusters cudaOccupancyMaxPotentialClusterSize;
    "sparse and planar arrays, and resource views":
        cudaArrayGetMemoryRequirements cudaArrayGetPlane cudaArrayGetSparseProperties
        cudaGetTextureObjectResourceViewDesc cudaMipmappedArrayGetMemoryRequirements
        cudaMipmappedArrayGetSparseProperties;
    "this part of graphs":
        cudaDeviceGetGraphMemAttribute cudaDeviceGraphMemTrim cudaDeviceSetGraphMemAttribute
        cudaGraphAddChildGraphNode cudaGraphAddDependencies cudaGraphAddEmptyNode
        cudaGraphAddEventRecordNode cudaGraphAddEventWaitNode cudaGraphAddHostNode
        cudaGraphAddKernelNode cudaGraphAddMemAllocNode cudaGraphAddMemFreeNode
        cudaGraphAddMemcpyNode cudaGraphAddMemcpyNode1D cudaGraphAddMemcpyNodeFromSymbol
        cudaGraphAddMemcpyNodeToSymbol cudaGraphAddMemsetNode cudaGraphAddNode
        cudaGraphChildGraphNodeGetGraph cudaGraphClone cudaGraphConditionalHandleCreate
        cudaGraphCreate cudaGraphDebugDotPrint cudaGraphDestroy cudaGraphDestroyNode
        cudaGraphEventRecordNodeGetEvent cudaGraphEventRecordNodeSetEvent
        cudaGraphEventWaitNodeGetEvent cudaGraphEventWaitNodeSetEvent
        cudaGraphExecChildGraphNodeSetParams cudaGraphExecDestroy
        cudaGraphExecEventRecordNodeSetEvent cudaGraphExecEventWaitNodeSetEvent
        cudaGraphExecGetFlags cudaGraphExecHostNodeSetParams cudaGraphExecKernelNodeSetParams
        cudaGraphExecMemcpyNodeSetParams cudaGraphExecMemcpyNodeSetParams1D
        cudaGraphExecMemcpyNodeSetParamsFromSymbol cudaGraphExecMemcpyNodeSetParamsToSymbol
        cudaGraphExecMemsetNodeSetParams cudaGraphExecNodeSetParams cudaGraphExecUpdate
        cudaGraphGetEdges cudaGraphGetNodes cudaGraphGetRootNodes cudaGraphHostNodeGetParams
        cudaGraphHostNodeSetParams cudaGraphInstantiate cudaGraphInstantiateWithFlags
        cudaGraphInstantiateWithParams cudaGraphInstantiateWithParams_ptsz
        cudaGraphKernelNodeCopyAttributes cudaGraphKernelNodeGetAttribute
        cudaGraphKernelNodeGetParams cudaGraphKernelNodeSetAttribute cudaGraphKernelNodeSetParams
        cudaGraphLaunch cudaGraphLaunch_ptsz cudaGraphMemAllocNodeGetParams
        cudaGraphMemFreeNodeGetParams cudaGraphMemcpyNodeGetParams cudaGraphMemcpyNodeSetParams
        cudaGraphMemcpyNodeSetParams1D cudaGraphMemcpyNodeSetParamsFromSymbol
        cudaGraphMemcpyNodeSetParamsToSymbol cudaGraphMemsetNodeGetParams
        cudaGraphMemsetNodeSetParams cudaGraphNodeFindInClone cudaGraphNodeGetDependencies
        cudaGraphNodeGetDependentNodes cudaGraphNodeGetEnabled cudaGraphNodeGetType
        cudaGraphNodeSetEnabled cudaGraphNodeSetParams cudaGraphReleaseUserObject
        cudaGraphRemoveDependencies cudaGraphRetainUserObject cudaGraphUpload cudaGraphUpload_ptsz
        cudaStreamBeginCapture cudaStreamBeginCaptureToGraph cudaStreamBeginCaptureToGraph_ptsz
        cudaStreamBeginCapture_ptsz cudaStreamEndCapture cudaStreamEndCapture_ptsz
        cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_ptsz cudaStreamUpdateCaptureDependencies
        cudaStreamUpdateCaptureDependencies_ptsz cudaThreadExchangeStreamCaptureMode
        cudaUserObjectCreate cudaUserObjectRelease cudaUserObjectRetain;
    "this part of managed memory and pools":
        cudaLogsDumpToMemory cudaMemDiscardAndPrefetchBatchAsync
        cudaMemDiscardAndPrefetchBatchAsync_ptsz cudaMemDiscardBatchAsync
        cudaMemDiscardBatchAsync_ptsz cudaMemGetDefaultMemPool cudaMemGetMemPool
        cudaMemPrefetchBatchAsync cudaMemPrefetchBatchAsync_ptsz cudaMemRangeGetAttribute
        cudaMemRangeGetAttributes cudaMemSetMemPool cudaMemcpy3DBatchAsync
        cudaMemcpy3DBatchAsync_ptsz;
    "this query":
        cudaDeviceGetHostAtomicCapabilities cudaDeviceGetP2PAtomicCapabilities
        cudaDeviceRegisterAsyncNotification cudaDeviceUnregisterAsyncNotification cudaLogsCurrent
        cudaLogsDumpToFile cudaLogsRegisterCallback cudaLogsUnregisterCallback cudaStreamIsCapturing
        cudaStreamIsCapturing_ptsz;
}
