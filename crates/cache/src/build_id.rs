//! The GNU build id of the executable or shared library that contains this code.
//!
//! It is read from memory, because the file may have been replaced since it was loaded.

use std::ffi::{c_int, c_void};
use std::slice;
use std::sync::LazyLock;

use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;

/// `None` if the linker wrote no id.
pub static BUILD_ID: LazyLock<Option<Vec<u8>>> = LazyLock::new(|| {
    let mut id: Option<Vec<u8>> = None;
    // SAFETY: `visit` expects exactly this type behind its last argument.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut id).cast()) };
    id
});

unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, id: *mut c_void) -> c_int {
    // SAFETY: the loader describes a loaded object, and `BUILD_ID` passes its own variable.
    let (base, segments, id) = unsafe {
        let segments = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
        ((*info).dlpi_addr, segments, &mut *id.cast::<Option<Vec<u8>>>())
    };
    let here = (&raw const BUILD_ID as u64).wrapping_sub(base);
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
    if !of_type(libc::PT_LOAD).any(|s| (s.p_vaddr..s.p_vaddr + s.p_memsz).contains(&here)) {
        return 0;
    }
    *id = of_type(libc::PT_NOTE).find_map(|segment| {
        let start = (base + segment.p_vaddr) as *const u8;
        // SAFETY: a note segment is mapped for as long as its object is loaded.
        let notes = unsafe { slice::from_raw_parts(start, segment.p_memsz as usize) };
        find_id(notes, segment.p_align)
    });
    1
}

fn find_id(notes: &[u8], align: u64) -> Option<Vec<u8>> {
    NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, align, notes)
        .ok()?
        .map_while(Result::ok)
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(NativeEndian) == NT_GNU_BUILD_ID)
        .map(|note| note.desc().to_vec())
}
