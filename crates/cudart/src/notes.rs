//! Receives the build notes that `warpnest cc` puts in each object file.

use std::ffi::{CStr, OsStr, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;

use warpnest_fatbin::notes::{self, SourceLine};

/// # Safety
/// `root` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __warpnestNoteToolkit(root: *const c_char) {
    // SAFETY: the caller's promise.
    let root = unsafe { CStr::from_ptr(root) };
    notes::add_toolkit(OsStr::from_bytes(root.to_bytes()).into());
}

/// # Safety
/// `file` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __warpnestNoteConstantStore(file: *const c_char, line: c_uint) {
    // SAFETY: the caller's promise.
    let file = unsafe { CStr::from_ptr(file) }.to_string_lossy().into_owned();
    notes::add_constant_store(SourceLine { file, line });
}
