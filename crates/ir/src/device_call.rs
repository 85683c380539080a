//! The functions that an engine provides to device code, and how PTX spells them.

use crate::Type::{I32, I64};
use crate::{Signature, Type};

/// Rows are `Variant "name" (parameters) -> (results)`; `[T; n]` stands for `n` parameters.
macro_rules! device_calls {
    ($($(#[$doc:meta])* $call:ident $name:literal ($($param:tt),*) -> ($($result:ident)?))*) => {
        /// A function that device code calls and an engine provides. Lowering turns each call into
        /// an [`Op::Runtime`](crate::Op::Runtime) with this [name](Self::name) and
        /// [signature](Self::signature); arguments are in the order of CUDA's own declaration.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum DeviceCall {
            $($(#[$doc])* $call,)*
        }

        impl DeviceCall {
            pub const ALL: &[Self] = &[$(Self::$call),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$call => $name,)*
                }
            }

            pub fn signature(self) -> Signature {
                let (params, results): (&[&[Type]], _) = match self {
                    $(Self::$call => (&[$(&device_calls!(@types $param)),*], vec![$($result)?]),)*
                };
                Signature { params: params.concat(), results }
            }
        }
    };
    (@types $one:ident) => { [$one] };
    (@types $many:tt) => { $many };
}

device_calls! {
    Printf "vprintf" (I64, I64) -> (I32)
    Malloc "malloc" (I64) -> (I64)
    Free "free" (I64) -> ()
    /// `(condition, file, line, function, character size)`
    AssertFail "__assertfail" (I64, I64, I32, I64, I64) -> ()

    GetParameterBuffer "cudaGetParameterBuffer" (I64, I64) -> (I64)
    /// `(kernel, grid, block, shared bytes)`
    GetParameterBufferV2 "cudaGetParameterBufferV2" (I64, [I32; 3], [I32; 3], I32) -> (I64)
    /// `(kernel, buffer, grid, block, shared bytes, stream)`
    LaunchDevice "cudaLaunchDevice" (I64, I64, [I32; 3], [I32; 3], I32, I64) -> (I32)
    /// `(buffer, stream)`
    LaunchDeviceV2 "cudaLaunchDeviceV2" (I64, I64) -> (I32)
    /// Only says whether the thread may wait. If so, `Op::WaitForChildren` follows.
    DeviceSynchronize "cudaDeviceSynchronize" () -> (I32)

    GetLastError "cudaGetLastError" () -> (I32)
    PeekAtLastError "cudaPeekAtLastError" () -> (I32)
    GetErrorString "cudaGetErrorString" (I32) -> (I64)
    GetErrorName "cudaGetErrorName" (I32) -> (I64)

    GetDevice "cudaGetDevice" (I64) -> (I32)
    GetDeviceCount "cudaGetDeviceCount" (I64) -> (I32)
    DeviceGetAttribute "cudaDeviceGetAttribute" (I64, I32, I32) -> (I32)
    DeviceGetLimit "cudaDeviceGetLimit" (I64, I32) -> (I32)
    DeviceGetCacheConfig "cudaDeviceGetCacheConfig" (I64) -> (I32)
    DeviceGetSharedMemConfig "cudaDeviceGetSharedMemConfig" (I64) -> (I32)
    FuncGetAttributes "cudaFuncGetAttributes" (I64, I64) -> (I32)
    RuntimeGetVersion "cudaRuntimeGetVersion" (I64) -> (I32)
    Occupancy "cudaOccupancyMaxActiveBlocksPerMultiprocessor" (I64, I64, I32, I64) -> (I32)
    OccupancyWithFlags "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"
        (I64, I64, I32, I64, I32) -> (I32)

    StreamCreateWithFlags "cudaStreamCreateWithFlags" (I64, I32) -> (I32)
    StreamDestroy "cudaStreamDestroy" (I64) -> (I32)
    StreamWaitEvent "cudaStreamWaitEvent" (I64, I64, I32) -> (I32)
    EventCreateWithFlags "cudaEventCreateWithFlags" (I64, I32) -> (I32)
    EventRecord "cudaEventRecord" (I64, I64) -> (I32)
    EventRecordWithFlags "cudaEventRecordWithFlags" (I64, I64, I32) -> (I32)
    EventDestroy "cudaEventDestroy" (I64) -> (I32)

    CudaMalloc "cudaMalloc" (I64, I64) -> (I32)
    CudaFree "cudaFree" (I64) -> (I32)
    MemcpyAsync "cudaMemcpyAsync" ([I64; 3], I32, I64) -> (I32)
    Memcpy2DAsync "cudaMemcpy2DAsync" ([I64; 6], I32, I64) -> (I32)
    Memcpy3DAsync "cudaMemcpy3DAsync" (I64, I64) -> (I32)
    MemsetAsync "cudaMemsetAsync" (I64, I32, I64, I64) -> (I32)
    Memset2DAsync "cudaMemset2DAsync" (I64, I64, I32, I64, I64, I64) -> (I32)
    /// `(cudaPitchedPtr, value, cudaExtent, stream)`
    Memset3DAsync "cudaMemset3DAsync" ([I32; 8], I32, [I32; 6], I64) -> (I32)
}

/// How a symbol names a [`DeviceCall`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Spelling {
    pub call: DeviceCall,
    /// The argument in which stream 0 means `cudaStreamPerThread`.
    pub per_thread_stream: Option<usize>,
}

impl DeviceCall {
    /// The inverse of [`Self::name`].
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|call| call.name() == name)
    }

    /// Whether it adds work to a stream.
    pub fn enqueues(self) -> bool {
        self.stream_argument().is_some()
    }

    fn stream_argument(self) -> Option<usize> {
        use DeviceCall::*;
        match self {
            StreamWaitEvent => Some(0),
            EventRecord | EventRecordWithFlags => Some(1),
            LaunchDevice | LaunchDeviceV2 | MemcpyAsync | Memcpy2DAsync | Memcpy3DAsync
            | MemsetAsync | Memset2DAsync | Memset3DAsync => {
                Some(self.signature().params.len() - 1)
            }
            _ => None,
        }
    }
}

impl Spelling {
    pub fn of(symbol: &str) -> Option<Self> {
        let plain = symbol.strip_suffix("_ptsz");
        let call = match plain.unwrap_or(symbol) {
            "__cudaDeviceSynchronizeDeprecationAvoidance" => DeviceCall::DeviceSynchronize,
            name => DeviceCall::from_name(&name.replacen("__cudaCDP2", "cuda", 1))?,
        };
        Some(Self { call, per_thread_stream: plain.and(call.stream_argument()) })
    }
}
