//! CUDA arrays, and texture and surface objects.
//!
//! The runtime names texels by address. Those addresses are made up here, in a range that no
//! pointer has, and a copy is turned back into a place in the driver's array.

use std::collections::BTreeMap;
use std::mem::zeroed;
use std::ptr::{null, null_mut, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::sys;
use parking_lot::RwLock;
use warpnest_runtime::{
    Array, Component, Error, Extent, MemoryKind, Pitched, Result, Sampling, Source, Stream,
    Textures, Transfer,
};

use super::call;
use super::stream::raw;

const FIRST_ADDRESS: u64 = 1 << 60;

pub static ARRAYS: Arrays =
    Arrays { reserved_bytes: AtomicU64::new(0), levels: RwLock::new(BTreeMap::new()) };

pub struct Arrays {
    reserved_bytes: AtomicU64,
    levels: RwLock<BTreeMap<u64, Level>>,
}

#[derive(Clone, Copy)]
struct Level {
    array: Array,
    handle: usize,
    /// The handle of the mipmapped array that it is part of.
    whole: Option<usize>,
}

/// One side of a copy, as the driver takes it.
struct Side {
    memory: sys::CUmemorytype,
    address: u64,
    array: sys::CUarray,
    corner: [usize; 3],
    row_pitch: usize,
    rows: usize,
    /// The bytes to the end of an array's row.
    room: u64,
}

impl Arrays {
    /// The addresses for an array that is yet to be shaped.
    pub fn reserve(&self, bytes: u64) -> u64 {
        FIRST_ADDRESS + self.reserved_bytes.fetch_add(bytes, Ordering::Relaxed)
    }

    pub fn free(&self, address: u64) {
        let mut levels = self.levels.write();
        let Some(first) = levels.remove(&address) else { return };
        // SAFETY: the handle is live, and is forgotten here.
        let _fails_after_a_fault = unsafe {
            match first.whole {
                None => call!(cuArrayDestroy(with_exposed_provenance_mut(first.handle))),
                Some(whole) => {
                    levels.retain(|_, level| level.whole != first.whole);
                    call!(cuMipmappedArrayDestroy(with_exposed_provenance_mut(whole)))
                }
            }
        };
    }

    pub fn take_part_in(transfer: &Transfer) -> bool {
        [transfer.to.kind, transfer.from.kind].contains(&Some(MemoryKind::Array))
    }

    /// A run of bytes may go on from one row of an array to the next; it is then cut there.
    pub fn copy(&self, stream: Stream, &Transfer { to, from, extent, .. }: &Transfer) -> Result {
        let mut done = 0;
        while done < extent.width {
            let (to, from) = (self.side(to, done)?, self.side(from, done)?);
            let width = (extent.width - done).min(to.room).min(from.room);
            copy_box(stream, &to, &from, Extent { width, ..extent })?;
            done += width;
        }
        Ok(())
    }

    fn level(&self, address: u64) -> Result<Level> {
        let levels = self.levels.read();
        Ok(*levels.range(..=address).next_back().ok_or(Error::INVALID_RESOURCE_HANDLE)?.1)
    }

    fn side(&self, place: Pitched, skipped: u64) -> Result<Side> {
        use sys::CUmemorytype::*;
        let address = place.address + skipped;
        let mut side = Side {
            memory: if place.kind.is_some() { CU_MEMORYTYPE_UNIFIED } else { CU_MEMORYTYPE_HOST },
            address,
            array: null_mut(),
            corner: [0; 3],
            row_pitch: place.row_pitch as usize,
            rows: (place.slice_pitch / place.row_pitch) as usize,
            room: u64::MAX,
        };
        if place.kind == Some(MemoryKind::Array) {
            let Level { array, handle, .. } = self.level(address)?;
            let (offset, row, slice) =
                (address - array.address, array.row_pitch(), array.slice_pitch());
            side.memory = CU_MEMORYTYPE_ARRAY;
            side.array = with_exposed_provenance_mut(handle);
            side.corner =
                [offset % row, offset % slice / row, offset / slice].map(|own| own as usize);
            side.room = row - offset % row;
        }
        Ok(side)
    }

    fn resource(&self, source: &Source) -> Result<sys::CUDA_RESOURCE_DESC> {
        use sys::CUresourcetype::*;
        // SAFETY: zero is a valid value of every field.
        let mut resource: sys::CUDA_RESOURCE_DESC = unsafe { zeroed() };
        let (format, channels) =
            (array_format(source.format().component), source.format().channels);
        match *source {
            Source::Array(array) => match (self.level(array.address)?, array.levels) {
                (Level { whole: Some(whole), .. }, Some(_)) => {
                    resource.resType = CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
                    resource.res.mipmap.hMipmappedArray = with_exposed_provenance_mut(whole);
                }
                (level, _) => resource.res.array.hArray = with_exposed_provenance_mut(level.handle),
            },
            Source::Linear { address, bytes, .. } => {
                resource.resType = CU_RESOURCE_TYPE_LINEAR;
                resource.res.linear.devPtr = address;
                resource.res.linear.format = format;
                resource.res.linear.numChannels = channels;
                resource.res.linear.sizeInBytes = bytes as usize;
            }
            Source::Pitched { address, width, height, pitch, .. } => {
                resource.resType = CU_RESOURCE_TYPE_PITCH2D;
                resource.res.pitch2D.devPtr = address;
                resource.res.pitch2D.format = format;
                resource.res.pitch2D.numChannels = channels;
                resource.res.pitch2D.width = width as usize;
                resource.res.pitch2D.height = height as usize;
                resource.res.pitch2D.pitchInBytes = pitch as usize;
            }
        }
        Ok(resource)
    }
}

impl Textures for Arrays {
    fn shape_array(&self, array: &Array) -> Result {
        let shape = sys::CUDA_ARRAY3D_DESCRIPTOR {
            Width: array.size[0] as usize,
            Height: array.size[1] as usize,
            Depth: array.size[2] as usize,
            Format: array_format(array.format.component),
            NumChannels: array.format.channels,
            Flags: array.flags,
        };
        let (mut whole, mut handle) = (null_mut(), null_mut());
        // SAFETY: the pointers are to live values.
        unsafe {
            match array.levels {
                Some(levels) => call!(cuMipmappedArrayCreate(&mut whole, &shape, levels))?,
                None => call!(cuArray3DCreate_v2(&mut handle, &shape))?,
            }
        }
        for (index, level) in (0..).zip(array.each_level()) {
            if array.levels.is_some() {
                // SAFETY: the mipmapped array was just made.
                unsafe { call!(cuMipmappedArrayGetLevel(&mut handle, whole, index)) }?;
            }
            let whole = array.levels.map(|_| whole.expose_provenance());
            let placed = Level { array: level, handle: handle.expose_provenance(), whole };
            self.levels.write().insert(level.address, placed);
        }
        Ok(())
    }

    fn create_texture(&self, source: &Source, sampling: &Sampling) -> Result<u64> {
        let (resource, sampling) = (self.resource(source)?, texture_description(source, sampling));
        let mut texture = 0;
        // SAFETY: the pointers are to live values; the view may be null.
        unsafe { call!(cuTexObjectCreate(&mut texture, &resource, &sampling, null())) }?;
        Ok(texture)
    }

    fn destroy_texture(&self, texture: u64) {
        // SAFETY: the driver checks the handle.
        let _fails_after_a_fault = unsafe { call!(cuTexObjectDestroy(texture)) };
    }

    fn create_surface(&self, array: &Array) -> Result<u64> {
        let (resource, mut surface) = (self.resource(&Source::Array(*array))?, 0);
        // SAFETY: the pointers are to live values.
        unsafe { call!(cuSurfObjectCreate(&mut surface, &resource)) }?;
        Ok(surface)
    }

    fn destroy_surface(&self, surface: u64) {
        // SAFETY: the driver checks the handle.
        let _fails_after_a_fault = unsafe { call!(cuSurfObjectDestroy(surface)) };
    }
}

fn copy_box(stream: Stream, to: &Side, from: &Side, extent: Extent) -> Result {
    let copy = sys::CUDA_MEMCPY3D {
        srcXInBytes: from.corner[0],
        srcY: from.corner[1],
        srcZ: from.corner[2],
        srcLOD: 0,
        srcMemoryType: from.memory,
        srcHost: with_exposed_provenance_mut(from.address as usize),
        srcDevice: from.address,
        srcArray: from.array,
        reserved0: null_mut(),
        srcPitch: from.row_pitch,
        srcHeight: from.rows,
        dstXInBytes: to.corner[0],
        dstY: to.corner[1],
        dstZ: to.corner[2],
        dstLOD: 0,
        dstMemoryType: to.memory,
        dstHost: with_exposed_provenance_mut(to.address as usize),
        dstDevice: to.address,
        dstArray: to.array,
        reserved1: null_mut(),
        dstPitch: to.row_pitch,
        dstHeight: to.rows,
        WidthInBytes: extent.width as usize,
        Height: extent.height as usize,
        Depth: extent.depth as usize,
    };
    // SAFETY: the program asked for this copy, and keeps its own memory valid for it.
    unsafe { call!(cuMemcpy3DAsync_v2(&copy, raw(stream))) }
}

fn array_format(component: Component) -> sys::CUarray_format {
    use sys::CUarray_format::*;
    match component {
        Component::U8 => CU_AD_FORMAT_UNSIGNED_INT8,
        Component::U16 => CU_AD_FORMAT_UNSIGNED_INT16,
        Component::U32 => CU_AD_FORMAT_UNSIGNED_INT32,
        Component::S8 => CU_AD_FORMAT_SIGNED_INT8,
        Component::S16 => CU_AD_FORMAT_SIGNED_INT16,
        Component::S32 => CU_AD_FORMAT_SIGNED_INT32,
        Component::F16 => CU_AD_FORMAT_HALF,
        Component::F32 => CU_AD_FORMAT_FLOAT,
    }
}

fn texture_description(source: &Source, sampling: &Sampling) -> sys::CUDA_TEXTURE_DESC {
    use sys::CUaddress_mode::*;
    use sys::CUfilter_mode::*;
    let address_mode = |mode| match mode {
        Sampling::WRAP => CU_TR_ADDRESS_MODE_WRAP,
        Sampling::CLAMP => CU_TR_ADDRESS_MODE_CLAMP,
        Sampling::MIRROR => CU_TR_ADDRESS_MODE_MIRROR,
        _ => CU_TR_ADDRESS_MODE_BORDER,
    };
    let filter = |mode| {
        if mode == Sampling::LINEAR { CU_TR_FILTER_MODE_LINEAR } else { CU_TR_FILTER_MODE_POINT }
    };
    let reads_integers = sampling.normalizes_texels == 0 && !source.format().component.is_float();
    let flags = [
        (reads_integers.into(), sys::CU_TRSF_READ_AS_INTEGER),
        (sampling.normalized_coordinates, sys::CU_TRSF_NORMALIZED_COORDINATES),
        (sampling.srgb, sys::CU_TRSF_SRGB),
        (sampling.exact_trilinear, sys::CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION),
        (sampling.seamless_cubemap, sys::CU_TRSF_SEAMLESS_CUBEMAP),
    ];
    sys::CUDA_TEXTURE_DESC {
        addressMode: sampling.address_modes.map(address_mode),
        filterMode: filter(sampling.filter),
        flags: flags.into_iter().filter(|&(is_set, _)| is_set != 0).map(|(_, flag)| flag).sum(),
        maxAnisotropy: sampling.max_anisotropy,
        mipmapFilterMode: filter(sampling.level_filter),
        mipmapLevelBias: sampling.level_bias,
        minMipmapLevelClamp: sampling.least_level,
        maxMipmapLevelClamp: sampling.greatest_level,
        borderColor: sampling.border,
        reserved: [0; 12],
    }
}
