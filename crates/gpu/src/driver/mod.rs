//! NVIDIA's driver, in the primary context of the first GPU. Its error numbers are the runtime's.
//!
//! Handles and device addresses are plain numbers here, as they are for the program. The runtime
//! has checked those that come from it.

pub mod memory;
pub mod module;
pub mod stream;
pub mod texture;

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use cudarc::driver::sys;
use warpnest_runtime::{Attribute, Error, Limit, Model, Result};

/// The oldest driver that has all that we call.
const LEAST_VERSION: c_int = 12_000;

static CONTEXT: AtomicPtr<sys::CUctx_st> = AtomicPtr::new(null_mut());

/// Calls a function of the driver, with the context current. The caller's `unsafe` block vouches
/// for the pointers.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        $crate::driver::bind();
        $crate::driver::checked(cudarc::driver::sys::$function($($argument),*) as u32)
    }};
}
use call;

fn checked(code: u32) -> Result {
    if code == 0 { Ok(()) } else { Err(Error(code)) }
}

fn bind() {
    thread_local!(static IS_BOUND: Cell<bool> = const { Cell::new(false) });
    let context = CONTEXT.load(Ordering::Acquire);
    if !context.is_null() && !IS_BOUND.replace(true) {
        // SAFETY: the context is retained for good. If this fails, so does the call that follows.
        unsafe { sys::cuCtxSetCurrent(context) };
    }
}

/// Whether the error has ended the context.
pub fn is_sticky(error: Error) -> bool {
    matches!(error.0, 214 | 700 | 702 | 710 | 714..=719)
}

/// The first GPU. Finding it does not create a context.
#[derive(Clone, Copy)]
pub struct Device {
    handle: sys::CUdevice,
    /// 13000 for CUDA 13.0.
    pub driver_version: c_int,
}

impl Device {
    /// The error says why there is no GPU.
    pub fn find() -> Result<Self, String> {
        // SAFETY: loading NVIDIA's driver runs only its own initialisers.
        if !unsafe { sys::is_culib_present() } {
            return Err("NVIDIA's driver (libcuda.so.1) is not installed".into());
        }
        let mut device = Self { handle: 0, driver_version: 0 };
        // SAFETY: the pointers are to live integers.
        unsafe {
            call!(cuInit(0))
                .and_then(|()| call!(cuDriverGetVersion(&mut device.driver_version)))
                .and_then(|()| call!(cuDeviceGet(&mut device.handle, 0)))
        }
        .map_err(|error| format!("NVIDIA's driver finds no usable GPU ({error})"))?;
        if device.driver_version < LEAST_VERSION {
            return Err("NVIDIA's driver is older than CUDA 12.0; install a newer one".into());
        }
        Ok(device)
    }

    pub fn model(self) -> Result<Model> {
        let (mut name, mut bytes, mut uuid) = ([0u8; 256], 0, sys::CUuuid { bytes: [0; 16] });
        // SAFETY: each pointer is to a live value of the size that the driver is told or expects.
        unsafe {
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, self.handle))?;
            call!(cuDeviceTotalMem_v2(&mut bytes, self.handle))?;
            call!(cuDeviceGetUuid_v2(&mut uuid, self.handle))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        let uuid = uuid.bytes.map(|byte| byte as u8);
        Ok(Model::new(name.into(), bytes as u64, uuid, |attribute| self.attribute(attribute)))
    }

    fn attribute(self, attribute: Attribute) -> Option<i32> {
        // The binding takes a Rust enum, which lacks the newer attributes.
        type Query = unsafe extern "C" fn(*mut c_int, u32, sys::CUdevice) -> u32;
        let mut value = 0;
        // SAFETY: that is the function's signature, and the pointer is to a live integer.
        let code = unsafe {
            sys::culib().get::<Query>(b"cuDeviceGetAttribute").ok()?(
                &mut value,
                attribute.0,
                self.handle,
            )
        };
        checked(code).ok().map(|()| value)
    }

    /// Makes the primary context that of all later calls.
    pub fn activate(self) -> Result {
        let mut context = null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut context, self.handle)) }?;
        CONTEXT.store(context, Ordering::Release);
        Ok(())
    }
}

/// Passes on those limits that concern the driver. The others are our device runtime's.
pub fn set_limit(limit: Limit, value: u64) -> Result {
    use sys::CUlimit::*;
    let limit = match limit {
        Limit::StackSize => CU_LIMIT_STACK_SIZE,
        Limit::MallocHeapSize => CU_LIMIT_MALLOC_HEAP_SIZE,
        Limit::MaxL2FetchGranularity => CU_LIMIT_MAX_L2_FETCH_GRANULARITY,
        Limit::PersistingL2CacheSize => CU_LIMIT_PERSISTING_L2_CACHE_SIZE,
        Limit::PrintfFifoSize | Limit::SyncDepth | Limit::PendingLaunchCount => return Ok(()),
    };
    // SAFETY: it takes no pointer.
    unsafe { call!(cuCtxSetLimit(limit, value as usize)) }
}
