//! Keeps LLVM's static objects alive to the very end of the process.
//!
//! LLVM is loaded late, so its destructors would run early: before those of the program, which may
//! launch a kernel that has no code yet, and beside a compilation that is under way. This library
//! comes before the C library in the search for symbols, so it sees each destructor being
//! registered, and passes on all but LLVM's.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

type Register = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn __cxa_atexit(
    destructor: *mut c_void,
    object: *mut c_void,
    library: *mut c_void,
) -> c_int {
    // No lock: this runs in static constructors, under the loader's.
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: the callback only compares `library` with addresses. The C library defines the next
    // function of this name, with this signature.
    unsafe {
        if libc::dl_iterate_phdr(Some(is_in_llvm), library) != 0 {
            return 0;
        }
        if NEXT.load(Ordering::Relaxed).is_null() {
            NEXT.store(libc::dlsym(libc::RTLD_NEXT, c"__cxa_atexit".as_ptr()), Ordering::Relaxed);
        }
        let next = std::mem::transmute::<*mut c_void, Register>(NEXT.load(Ordering::Relaxed));
        next(destructor, object, library)
    }
}

unsafe extern "C" fn is_in_llvm(
    file: *mut libc::dl_phdr_info,
    _: usize,
    address: *mut c_void,
) -> c_int {
    // SAFETY: the loader describes a loaded file, with its name and that many program headers.
    let (name, bias, headers) = unsafe {
        let file = &*file;
        let headers = std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into());
        (CStr::from_ptr(file.dlpi_name).to_bytes(), file.dlpi_addr, headers)
    };
    let offset = (address.addr() as u64).wrapping_sub(bias);
    let holds = |header: &libc::Elf64_Phdr| offset.wrapping_sub(header.p_vaddr) < header.p_memsz;
    let file_name = name.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    (file_name.starts_with(b"libLLVM") && headers.iter().any(holds)).into()
}
