//! A stand-in for `libcuda.so`, for tests only: it runs the GPU engine's own PTX on the CPU.
//!
//! - It has just the functions that the engine calls, and trusts their pointers.
//! - One thread does the work of all streams in the order of the calls, which is one valid order.
//! - It tests the scheduler's logic and the generated code. It says nothing about a GPU's memory
//!   model or speed.
#![allow(non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]

mod kernel;
mod memory;
mod queue;

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use warpnest_runtime::{Attribute, Model};

/// `CUresult`
type Status = u32;

/// Few enough for tests to reach the paths that are meant for more blocks than a GPU holds.
const MULTIPROCESSORS: u32 = 2;

static MODEL: LazyLock<Model> = LazyLock::new(Model::default);

/// Exports functions with C's calling convention. Each body is an `unsafe` block, whose reason is
/// that the engine passes what NVIDIA's manual asks for.
macro_rules! exports {
    ($(fn $name:ident($($parameter:tt: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($parameter: $type),*) -> $crate::Status {
            #[allow(unused_unsafe)]
            // SAFETY: see the macro.
            unsafe { $body }
        }
    )*};
}
use exports;

/// Stores a result, and succeeds.
unsafe fn give<T>(place: *mut T, value: T) -> Status {
    // SAFETY: the engine passes pointers to live values.
    unsafe { place.write(value) };
    0
}

exports! {
    fn cuInit(_: u32) { 0 }
    fn cuDriverGetVersion(version: *mut i32) { give(version, 13_000) }
    fn cuDeviceGet(device: *mut i32, _: i32) { give(device, 0) }
    fn cuDeviceGetName(name: *mut c_char, _: i32, _: i32) { give(name.cast(), *b"mock GPU\0") }
    fn cuDeviceTotalMem_v2(bytes: *mut u64, _: i32) { give(bytes, MODEL.memory_bytes) }
    fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], _: i32) { give(uuid, MODEL.uuid) }
    fn cuDeviceGetAttribute(value: *mut i32, attribute: Attribute, _: i32) {
        match attribute {
            Attribute::MULTIPROCESSOR_COUNT => give(value, MULTIPROCESSORS as i32),
            _ => give(value, MODEL.attribute(attribute).unwrap_or(0)),
        }
    }
    fn cuDevicePrimaryCtxRetain(context: *mut usize, _: i32) { give(context, 1) }
    fn cuCtxSetCurrent(_: *mut c_void) { 0 }
    fn cuCtxSetLimit(_: u32, _: usize) { 0 }
}
