//! Where host code keeps its fat binaries: behind the wrappers that it registers, and in sections.

use std::ffi::c_void;
use std::slice;

use object::{Object, ObjectSection};

use crate::{Binary, Error, container};

const WRAPPER_MAGIC: u32 = 0x4662_43B1;
const LINKED_VERSION: u32 = 2;

/// `__fatBinC_Wrapper_t` of `fatbinary_section.h`.
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    fat_binary: *const u8,
    /// After a device link, its inputs, ended by a null pointer.
    inputs: *const *const u8,
}

impl Binary {
    /// Reads what a program passed to `__cudaRegisterFatBinary`.
    ///
    /// # Safety
    /// `wrapper` is such an argument, and the code that passed it is still loaded.
    pub unsafe fn from_wrapper(wrapper: *const c_void) -> Result<Self, Error> {
        // SAFETY: nvcc wrote the wrapper and all that it points to.
        unsafe {
            let wrapper = wrapper.cast::<Wrapper>().as_ref();
            let wrapper = wrapper
                .filter(|wrapper| wrapper.magic == WRAPPER_MAGIC)
                .ok_or_else(|| Error::malformed("it was not registered by nvcc's code"))?;
            let fat_binary = bytes_at(wrapper.fat_binary)?;
            if wrapper.version != LINKED_VERSION || wrapper.inputs.is_null() {
                return Self::parse(fat_binary);
            }
            let inputs = (0..).map(|index| *wrapper.inputs.add(index));
            let inputs = inputs.take_while(|input| !input.is_null()).map(|input| bytes_at(input));
            Self::parse_linked(fat_binary, &inputs.collect::<Result<Vec<_>, _>>()?)
        }
    }
}

/// # Safety
/// A whole fat binary starts at `start`, and outlives the result.
unsafe fn bytes_at<'a>(start: *const u8) -> Result<&'a [u8], Error> {
    // SAFETY: the header is part of the fat binary, and states its size.
    unsafe {
        let size = container::size(slice::from_raw_parts(start, container::HEADER_BYTES))?;
        Ok(slice::from_raw_parts(start, size as usize))
    }
}

/// The fat binaries in a host object, library or executable, for [`Binary::parse`].
pub fn binaries_in<'a>(file: &impl Object<'a>) -> Result<Vec<&'a [u8]>, Error> {
    const ALIGNMENT: usize = 8;
    let mut found = Vec::new();
    for section in file.sections() {
        if !matches!(section.name(), Ok(".nv_fatbin" | "__nv_relfatbin")) {
            continue;
        }
        let mut rest = section.data().map_err(Error::malformed)?;
        while let Some(start) = rest.chunks(ALIGNMENT).position(|word| word.iter().any(|&b| b != 0))
        {
            rest = &rest[start * ALIGNMENT..];
            let fat_binary = container::range(rest, 0, container::size(rest)?)?;
            rest = &rest[fat_binary.len()..];
            found.push(fat_binary);
        }
    }
    Ok(found)
}
