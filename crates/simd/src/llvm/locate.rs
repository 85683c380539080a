//! Where LLVM's shared library may be.

use std::ffi::{CStr, OsStr, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The likeliest and the cheapest to try come first: a copy beside warpnest's own library, the
/// toolchain that built it, the system's libraries, a conda environment, and whatever Rust toolchains are installed now.
pub fn candidates(versions: &[c_uint]) -> impl Iterator<Item = PathBuf> {
    let system = versions.iter().map(|major| PathBuf::from(format!("libLLVM.so.{major}.1")));
    let conda = std::env::var_os("CONDA_PREFIX").map(PathBuf::from);
    let installed = std::iter::once_with(rust_toolchains).flatten();
    beside_own_library()
        .into_iter()
        .chain(libraries_under(env!("RUST_SYSROOT").into()))
        .chain(system)
        .chain(conda.into_iter().chain(installed).flat_map(libraries_under))
}

fn beside_own_library() -> Option<PathBuf> {
    // SAFETY: all zeros is a valid `Dl_info`, and on success it names a file by a C string.
    let own = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(beside_own_library as *const c_void, &mut info) != 0;
        is_found.then(|| CStr::from_ptr(info.dli_fname))?
    };
    let own = Path::new(OsStr::from_bytes(own.to_bytes()));
    own.is_absolute().then(|| own.with_file_name("libLLVM.so"))
}

fn libraries_under(prefix: PathBuf) -> impl Iterator<Item = PathBuf> {
    // `libLLVM-22-….so`, beside it, is a linker script.
    let is_llvm = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libLLVM.so."))
    };
    entries(&prefix.join("lib")).filter(is_llvm)
}

/// The default toolchain's folder and those beside it.
fn rust_toolchains() -> Vec<PathBuf> {
    let Ok(output) =
        Command::new("rustc").args(["--print", "sysroot"]).env("RUSTUP_AUTO_INSTALL", "0").output()
    else {
        return Vec::new();
    };
    let sysroot = PathBuf::from(String::from_utf8_lossy(&output.stdout).trim_end());
    let siblings = sysroot.parent().filter(|parent| parent.ends_with("toolchains")).map(entries);
    let is_found = sysroot.is_absolute();
    std::iter::once(sysroot).filter(|_| is_found).chain(siblings.into_iter().flatten()).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
