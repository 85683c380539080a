//! The runtime library that a release build carries, written out on first use.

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
        link_llvm(&folder.join(LLVM_NAME))
    })?;
    Ok(folder.join(FILE_NAME))
}

/// A release archive has an LLVM of its own.
fn link_llvm(link: &Path) -> Result<()> {
    let llvm = this_program()?.with_file_name("../lib").join(LLVM_NAME);
    if llvm.exists() && !link.exists() {
        symlink(llvm, link)?;
    }
    Ok(())
}
