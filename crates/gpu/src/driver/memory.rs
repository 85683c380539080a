//! Allocations, ranges that are backed on demand, copies and fills.

use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use cudarc::driver::sys;
use warpnest_runtime::{Extent, Fill, MemoryKind, Pitched, Result, Stream, Transfer};

use super::call;
use super::stream::raw;

fn pointer(address: u64) -> *mut c_void {
    with_exposed_provenance_mut(address as usize)
}

pub fn allocate(kind: MemoryKind, bytes: u64) -> Result<u64> {
    const ATTACH_GLOBAL: u32 = 1;
    let (mut address, mut host, bytes) = (0, null_mut(), bytes as usize);
    let mapped = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
    // SAFETY: the pointers are to live values.
    unsafe {
        match kind {
            MemoryKind::Managed => call!(cuMemAllocManaged(&mut address, bytes, ATTACH_GLOBAL))?,
            MemoryKind::Pinned => {
                call!(cuMemHostAlloc(&mut host, bytes, mapped))?;
                address = host.expose_provenance() as u64;
            }
            _ => call!(cuMemAlloc_v2(&mut address, bytes))?,
        }
    }
    Ok(address)
}

pub fn free(kind: MemoryKind, address: u64) -> Result {
    // SAFETY: the driver knows whether the address is one of its allocations.
    unsafe {
        match kind {
            MemoryKind::Pinned => call!(cuMemFreeHost(pointer(address))),
            _ => call!(cuMemFree_v2(address)),
        }
    }
}

/// Zeroed host memory that device code reaches at the same address. It is never freed.
///
/// # Safety
/// Zeros are a value of `T`, which changes only through atomics and cells.
pub unsafe fn map_host<T>() -> Result<&'static T> {
    let start = pointer(allocate(MemoryKind::Pinned, size_of::<T>() as u64)?).cast::<T>();
    // SAFETY: the allocation is new, large enough, and aligned to a page.
    unsafe {
        start.write_bytes(0, 1);
        Ok(&*start)
    }
}

pub fn register_host(address: u64, bytes: u64) -> Result {
    let mapped = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
    // SAFETY: the driver checks that the pages are the process's own.
    unsafe { call!(cuMemHostRegister_v2(pointer(address), bytes as usize, mapped)) }
}

pub fn unregister_host(address: u64) -> Result {
    // SAFETY: the driver knows whether the address is registered.
    unsafe { call!(cuMemHostUnregister(pointer(address))) }
}

pub fn prefetch(stream: Stream, range: std::ops::Range<u64>, to_device: bool) -> Result {
    let (bytes, device) = ((range.end - range.start) as usize, if to_device { 0 } else { -1 });
    // SAFETY: the driver checks the range, and moving managed pages changes no value.
    unsafe { call!(cuMemPrefetchAsync(range.start, bytes, device, raw(stream))) }
}

pub fn free_bytes() -> Result<u64> {
    let (mut free, mut total) = (0, 0);
    // SAFETY: the pointers are to live integers.
    unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
    Ok(free as u64)
}

/// The start and size of the driver's allocation that holds `address`.
pub fn allocation_around(address: u64) -> Result<(u64, u64)> {
    let (mut start, mut bytes) = (0, 0);
    // SAFETY: the pointers are to live integers.
    unsafe { call!(cuMemGetAddressRange_v2(&mut start, &mut bytes, address)) }?;
    Ok((start, bytes as u64))
}

/// A range of device addresses, of which a growing first part has memory.
pub struct Reservation {
    pub address: u64,
    /// The end of each mapped piece, as an offset.
    ends: Vec<u64>,
}

impl Reservation {
    /// A multiple of the granularity of every GPU.
    const GRANULE: u64 = 2 << 20;

    pub fn new(bytes: u64) -> Result<Self> {
        let (mut address, bytes) = (0, bytes.next_multiple_of(Self::GRANULE) as usize);
        // SAFETY: the pointer is to a live integer.
        unsafe { call!(cuMemAddressReserve(&mut address, bytes, 0, 0, 0)) }?;
        Ok(Self { address, ends: Vec::new() })
    }

    pub fn backed_bytes(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Backs at least the first `bytes`. Kernels may be running.
    pub fn grow_to(&mut self, bytes: u64) -> Result {
        let end = bytes.next_multiple_of(Self::GRANULE);
        let Some(added @ 1..) = end.checked_sub(self.backed_bytes()) else { return Ok(()) };
        let (start, added) = (self.address + self.backed_bytes(), added as usize);
        let location = sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: 0,
        };
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let mut handle = 0;
        // SAFETY: zeros are each property's default, and the pointers are to live values. The
        // driver checks that the piece lies in the reserved range.
        unsafe {
            let properties = sys::CUmemAllocationProp {
                type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
                location,
                ..std::mem::zeroed()
            };
            call!(cuMemCreate(&mut handle, added, &properties, 0))?;
            let mapped = call!(cuMemMap(start, added, 0, handle, 0));
            call!(cuMemRelease(handle)).and(mapped)?;
            call!(cuMemSetAccess(start, added, &sys::CUmemAccessDesc { location, flags }, 1))?;
        }
        self.ends.push(end);
        Ok(())
    }

    /// Gives back all but the first piece. No kernel uses the others.
    pub fn shrink(&mut self) -> Result {
        while let [.., start, end] = self.ends[..] {
            // SAFETY: that is one whole piece of our own range.
            unsafe { call!(cuMemUnmap(self.address + start, (end - start) as usize)) }?;
            self.ends.pop();
        }
        Ok(())
    }
}

/// Queues a copy of `values`, which the driver has read when this returns.
pub fn upload<T: Copy>(stream: Stream, address: u64, values: &[T]) -> Result {
    let source = values.as_ptr().cast();
    // SAFETY: the source is pageable and has that many bytes.
    unsafe { call!(cuMemcpyHtoDAsync_v2(address, source, size_of_val(values), raw(stream))) }
}

/// Copies to `values`, after the stream's work.
///
/// # Safety
/// Any bits are a value of `T`.
pub unsafe fn download<T: Copy>(stream: Stream, address: u64, values: &mut [T]) -> Result {
    let target = values.as_mut_ptr().cast();
    // SAFETY: the target has that many bytes. It is pageable, so the driver waits for the copy.
    unsafe { call!(cuMemcpyDtoHAsync_v2(target, address, size_of_val(values), raw(stream))) }
}

/// Queues a copy between two ranges of device memory.
pub fn copy_on_device(stream: Stream, to: u64, from: u64, bytes: u64) -> Result {
    // SAFETY: the driver checks that both are device ranges.
    unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, bytes as usize, raw(stream))) }
}

pub fn clear(stream: Stream, address: u64, bytes: u64) -> Result {
    // SAFETY: the driver checks that it is a device range.
    unsafe { call!(cuMemsetD8Async(address, 0, bytes as usize, raw(stream))) }
}

fn slices(place: Pitched, extent: Extent) -> impl Iterator<Item = u64> {
    (0..extent.depth).map(move |slice| place.address + slice * place.slice_pitch)
}

pub fn copy(stream: Stream, &Transfer { to, from, extent, .. }: &Transfer) -> Result {
    use sys::CUmemorytype::{CU_MEMORYTYPE_HOST as HOST, CU_MEMORYTYPE_UNIFIED as UNIFIED};
    let width = extent.width as usize;
    slices(to, extent).zip(slices(from, extent)).try_for_each(|(target, source)| {
        if extent.height == 1 {
            // SAFETY: the program asked for this copy, and keeps its own memory valid for it.
            return unsafe { call!(cuMemcpyAsync(target, source, width, raw(stream))) };
        }
        let rows = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: if from.kind.is_some() { UNIFIED } else { HOST },
            srcHost: pointer(source),
            srcDevice: source,
            srcArray: null_mut(),
            srcPitch: from.row_pitch as usize,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: if to.kind.is_some() { UNIFIED } else { HOST },
            dstHost: pointer(target),
            dstDevice: target,
            dstArray: null_mut(),
            dstPitch: to.row_pitch as usize,
            WidthInBytes: width,
            Height: extent.height as usize,
        };
        // SAFETY: as above.
        unsafe { call!(cuMemcpy2DAsync_v2(&rows, raw(stream))) }
    })
}

pub fn fill(stream: Stream, &Fill { to, extent, value, element_bytes, .. }: &Fill) -> Result {
    let (stream, pitch, rows) = (raw(stream), to.row_pitch as usize, extent.height as usize);
    let count = extent.width as usize / usize::from(element_bytes);
    // SAFETY: the driver checks that it is a range of its own.
    slices(to, extent).try_for_each(|start| unsafe {
        match (element_bytes, rows) {
            (1, 1) => call!(cuMemsetD8Async(start, value as u8, count, stream)),
            (2, 1) => call!(cuMemsetD16Async(start, value as u16, count, stream)),
            (_, 1) => call!(cuMemsetD32Async(start, value, count, stream)),
            (1, _) => call!(cuMemsetD2D8Async(start, pitch, value as u8, count, rows, stream)),
            (2, _) => call!(cuMemsetD2D16Async(start, pitch, value as u16, count, rows, stream)),
            _ => call!(cuMemsetD2D32Async(start, pitch, value, count, rows, stream)),
        }
    })
}
