//! Device memory, which is the process's own.

use std::collections::BTreeMap;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use cudarc::driver::sys::CUDA_MEMCPY2D;
use libc::{
    MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE,
};
use parking_lot::Mutex;
use warpnest_runtime::Error;

use crate::queue::{Handle, synchronize_device};
use crate::{MODEL, Status, exports, give};

/// The size of each allocation.
static ALLOCATIONS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

fn at<T>(address: usize) -> *mut T {
    with_exposed_provenance_mut(address)
}

unsafe fn map(result: *mut usize, bytes: usize, protection: i32) -> Status {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    // SAFETY: the mapping is new.
    let start = unsafe { libc::mmap(null_mut(), bytes, protection, flags, -1, 0) };
    if start == MAP_FAILED {
        return Error::MEMORY_ALLOCATION.0;
    }
    ALLOCATIONS.lock().insert(start.addr(), bytes);
    // SAFETY: the caller's pointer is to a live address.
    unsafe { give(result, start.expose_provenance()) }
}

fn allocation_around(address: usize) -> Option<(usize, usize)> {
    let (&start, &bytes) = ALLOCATIONS.lock().range(..=address).next_back()?;
    (address - start < bytes).then_some((start, bytes))
}

fn enqueue_copy(stream: Handle, to: usize, from: usize, bytes: usize) -> Status {
    stream.enqueue(move || {
        // SAFETY: the engine keeps both ranges valid until the copy is done.
        unsafe { at::<u8>(to).copy_from(at(from), bytes) };
        Ok(())
    })
}

fn fill<T: Copy + Send + 'static>(
    to: usize,
    pitch: usize,
    value: T,
    width: usize,
    rows: usize,
    stream: Handle,
) -> Status {
    stream.enqueue(move || {
        for row in 0..rows {
            // SAFETY: the engine keeps the rows valid until the fill is done.
            unsafe { std::slice::from_raw_parts_mut(at(to + row * pitch), width) }.fill(value);
        }
        Ok(())
    })
}

exports! {
    fn cuMemAlloc_v2(result: *mut usize, bytes: usize) { map(result, bytes, PROT_READ | PROT_WRITE) }
    fn cuMemAllocManaged(result: *mut usize, bytes: usize, _: u32) { cuMemAlloc_v2(result, bytes) }
    fn cuMemHostAlloc(result: *mut usize, bytes: usize, _: u32) { cuMemAlloc_v2(result, bytes) }
    fn cuMemFree_v2(start: usize) {
        let status = synchronize_device();
        ALLOCATIONS.lock().remove(&start).map(|bytes| libc::munmap(at(start), bytes));
        status
    }
    fn cuMemFreeHost(start: usize) { cuMemFree_v2(start) }
    fn cuMemHostRegister_v2(_: usize, _: usize, _: u32) { 0 }
    fn cuMemPrefetchAsync(_: usize, _: usize, _: i32, _: usize) { 0 }
    fn cuMemHostUnregister(_: usize) { 0 }
    fn cuMemGetInfo_v2(free: *mut u64, total: *mut u64) { give(free, MODEL.memory_bytes) | give(total, MODEL.memory_bytes) }
    fn cuMemGetAddressRange_v2(start: *mut usize, bytes: *mut usize, address: usize) {
        allocation_around(address).map_or(Error::INVALID_VALUE.0, |found| give(start, found.0) | give(bytes, found.1))
    }

    fn cuMemAddressReserve(result: *mut usize, bytes: usize, _: usize, _: usize, _: u64) { map(result, bytes, PROT_NONE) }
    fn cuMemCreate(_: usize, _: usize, _: usize, _: u64) { 0 }
    fn cuMemRelease(_: u64) { 0 }
    fn cuMemMap(_: usize, _: usize, _: usize, _: u64, _: u64) { 0 }
    fn cuMemSetAccess(start: usize, bytes: usize, _: usize, _: usize) {
        libc::mprotect(at(start), bytes, PROT_READ | PROT_WRITE).unsigned_abs()
    }
    fn cuMemUnmap(start: usize, bytes: usize) { libc::mprotect(at(start), bytes, PROT_NONE).unsigned_abs() }

    fn cuMemcpyDtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: Handle) { enqueue_copy(stream, to, from, bytes) }
    fn cuMemcpyHtoDAsync_v2(to: usize, from: *const u8, bytes: usize, stream: Handle) {
        let staged = std::slice::from_raw_parts(from, bytes).to_vec();
        stream.enqueue(move || {
            at::<u8>(to).copy_from(staged.as_ptr(), bytes);
            Ok(())
        })
    }
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: usize, bytes: usize, stream: Handle) {
        let status = stream.synchronize();
        if status == 0 {
            to.copy_from(at(from), bytes);
        }
        status
    }
    fn cuMemcpyAsync(to: usize, from: usize, bytes: usize, stream: Handle) {
        match [to, from].map(|address| allocation_around(address).is_some()) {
            [true, true] => enqueue_copy(stream, to, from, bytes),
            [true, false] => cuMemcpyHtoDAsync_v2(to, at(from), bytes, stream),
            [false, _] => cuMemcpyDtoHAsync_v2(at(to), from, bytes, stream),
        }
    }
    fn cuMemcpy2DAsync_v2(copy: &CUDA_MEMCPY2D, stream: Handle) {
        let (to, from) = (copy.dstDevice as usize, copy.srcDevice as usize);
        let row = |row| cuMemcpyAsync(to + row * copy.dstPitch, from + row * copy.srcPitch, copy.WidthInBytes, stream);
        (0..copy.Height).map(row).max().unwrap_or(0)
    }
    fn cuMemsetD8Async(to: usize, value: u8, count: usize, stream: Handle) { fill(to, 0, value, count, 1, stream) }
    fn cuMemsetD16Async(to: usize, value: u16, count: usize, stream: Handle) { fill(to, 0, value, count, 1, stream) }
    fn cuMemsetD32Async(to: usize, value: u32, count: usize, stream: Handle) { fill(to, 0, value, count, 1, stream) }
    fn cuMemsetD2D8Async(to: usize, pitch: usize, value: u8, width: usize, rows: usize, stream: Handle) {
        fill(to, pitch, value, width, rows, stream)
    }
    fn cuMemsetD2D16Async(to: usize, pitch: usize, value: u16, width: usize, rows: usize, stream: Handle) {
        fill(to, pitch, value, width, rows, stream)
    }
    fn cuMemsetD2D32Async(to: usize, pitch: usize, value: u32, width: usize, rows: usize, stream: Handle) {
        fill(to, pitch, value, width, rows, stream)
    }
}
