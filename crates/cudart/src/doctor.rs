//! Tells `warpnest doctor` what a program would find.

use std::ffi::{CString, c_char};

use warpnest_simd::{Target, find_llvm};

#[unsafe(no_mangle)]
pub extern "C" fn __warpnestDescribeCpu(found: &mut bool) -> *const c_char {
    let described =
        Target::host().and_then(|target| Ok(format!("{}, for {target:?}", find_llvm()?)));
    answer(described.map_err(|error| error.to_string()), found)
}

#[unsafe(no_mangle)]
pub extern "C" fn __warpnestDescribeGpu(found: &mut bool) -> *const c_char {
    answer(warpnest_gpu::describe(), found)
}

/// The text is never freed.
fn answer(described: Result<String, String>, found: &mut bool) -> *const c_char {
    *found = described.is_ok();
    let (Ok(text) | Err(text)) = described;
    CString::new(text).unwrap_or_default().into_raw()
}
