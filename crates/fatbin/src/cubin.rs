//! What each kernel needs, read from the ELF file that ptxas or nvlink wrote.

use std::collections::HashMap;

use object::elf::ET_EXEC;
use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolIndex};

use crate::Error;
use crate::container::{number, range};

/// Resources by the kernel's name in PTX.
pub type Kernels = HashMap<String, Resources>;

/// What a kernel takes from a multiprocessor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// For each thread.
    pub registers: u32,
    /// Local memory for each thread. Recursion adds to it.
    pub stack_bytes: u32,
    /// For each block, without what the system reserves.
    pub static_shared_bytes: u32,
}

// Records of `.nv.info`: a format, an attribute, two bytes, and in this format that many more.
const SIZED_FORMAT: u64 = 4;
const FRAME_SIZE: u64 = 0x11;
const MIN_STACK_SIZE: u64 = 0x12;
const REGISTER_COUNT: u64 = 0x2f;
/// The stack size of a kernel that recurses.
const UNBOUNDED: u32 = u32::MAX;

/// From sm_90 on, a finished cubin counts the system's shared memory in each kernel's own.
const RESERVED_SHARED_BYTES: u64 = 1024;

pub fn kernels(cubin: &[u8], architecture: u32) -> Result<Kernels, Error> {
    let elf = ElfFile64::<LittleEndian>::parse(cubin).map_err(Error::malformed)?;
    let mut kernels = Kernels::new();
    let Some(info) = elf.section_by_name(".nv.info") else { return Ok(kernels) };
    let mut records = info.data().map_err(Error::malformed)?;
    while !records.is_empty() {
        let sized = number::<1>(records, 0)? == SIZED_FORMAT;
        let body = range(records, 4, if sized { number::<2>(records, 2)? } else { 0 })?;
        let attribute = number::<1>(records, 1)?;
        if matches!(attribute, FRAME_SIZE | MIN_STACK_SIZE | REGISTER_COUNT) {
            let symbol = elf.symbol_by_index(SymbolIndex(number::<4>(body, 0)? as usize));
            let name = symbol.and_then(|symbol| symbol.name()).map_err(Error::malformed)?;
            let kernel = kernels.entry(name.to_owned()).or_default();
            match number::<4>(body, 4)? as u32 {
                count if attribute == REGISTER_COUNT => kernel.registers = count,
                UNBOUNDED => {}
                bytes => kernel.stack_bytes = kernel.stack_bytes.max(bytes),
            }
        }
        records = &records[4 + body.len()..];
    }

    let finished = elf.elf_header().e_type(LittleEndian) == ET_EXEC;
    let reserved = if finished && architecture >= 90 { RESERVED_SHARED_BYTES } else { 0 };
    for section in elf.sections() {
        let name = section.name().ok().and_then(|name| name.strip_prefix(".nv.shared."));
        if let Some(kernel) = name.and_then(|name| kernels.get_mut(name)) {
            kernel.static_shared_bytes = section.size().saturating_sub(reserved) as u32;
        }
    }
    Ok(kernels)
}
