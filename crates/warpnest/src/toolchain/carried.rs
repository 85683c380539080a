//! The runtime library that a release build carries, written out on first use.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use warpnest_cache::{Key, write_atomically};

use super::library::FILE_NAME;
use super::{Installation, this_copy, this_program};

static LIBRARY: &[u8] = include_bytes!(env!("WARPNEST_CARRIED_LIBRARY"));

/// The CPU engine looks for this beside the runtime library.
const LLVM_NAME: &str = "libLLVM.so";

pub fn path() -> Result<PathBuf> {
    let name = format!("runtime-{}", this_copy()?);
    let folder = Installation::new(&name, Key::new("runtime"))?.ensure(|folder| {
        write_atomically(&folder.join(FILE_NAME), &[LIBRARY])
            .with_context(|| format!("cannot write the runtime library to {}", folder.display()))?;
        keep_llvm(&folder.join(LLVM_NAME))
    })?;
    Ok(folder.join(FILE_NAME))
}

/// Links to the LLVM of a release archive, or else of the Rust toolchain that built this. A hard
/// link takes no room, and outlives an update of that toolchain.
fn keep_llvm(link: &Path) -> Result<()> {
    let of_archive = this_program()?.with_file_name("../lib").join(LLVM_NAME);
    let of_toolchain = fs::read_dir(concat!(env!("WARPNEST_SYSROOT"), "/lib"))
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM.so."));
    let mut candidates = [of_archive].into_iter().chain(of_toolchain.map(|entry| entry.path()));
    let Some(llvm) = candidates.find_map(|path| path.canonicalize().ok()) else { return Ok(()) };
    if link.symlink_metadata().is_ok() {
        fs::remove_file(link)?;
    }
    Ok(fs::hard_link(&llvm, link).or_else(|_| symlink(&llvm, link))?)
}
