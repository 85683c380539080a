//! Libraries such as cuBLAS, which enqueue on the driver's streams without passing through us.

use std::ffi::{CStr, c_int, c_void};

const LIBRARIES: [&str; 10] = [
    "libcublas",
    "libcudnn",
    "libcufft",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcutensor",
    "libnccl",
    "libnpp",
    "libnvjpeg",
];

/// Whether work could overtake a launch tree that is still running when its launch returns.
pub fn is_library_loaded() -> bool {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker passes a live description, whose name is a string.
        let path = unsafe { CStr::from_ptr((*object).dlpi_name) }.to_bytes();
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
        LIBRARIES.iter().any(|library| name.starts_with(library.as_bytes())).into()
    }
    // SAFETY: the callback has the right signature and ignores its data.
    unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::null_mut()) != 0 }
}
