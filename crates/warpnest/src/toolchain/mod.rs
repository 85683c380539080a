//! The tools and the library that a build needs, found or installed on first use.
//!
//! All of it lives in the data folder, not the cache, because built programs and build systems
//! keep its paths. Those paths stay the same when warpnest is upgraded in place.

#[cfg(carries_library)]
mod carried;
pub mod library;
pub mod nvcc;
mod toolkit;
pub mod wheels;

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use toolkit::Toolkit;
use warpnest_cache::{Folder, Key, write_atomically};

pub fn data_folder() -> Result<PathBuf> {
    Folder::Data.open().with_context(|| {
        format!("warpnest has no folder to write to; name one in {}", Folder::Data.variable())
    })
}

/// A folder in the data folder that is filled once, however many processes ask at a time.
struct Installation {
    folder: PathBuf,
    /// What a complete folder's stamp says. Anything else is out of date, or was interrupted.
    version: String,
}

impl Installation {
    const STAMP: &str = "warpnest-stamp";

    fn new(name: &str, version: impl ToString) -> Result<Self> {
        Ok(Self { folder: data_folder()?.join(name), version: version.to_string() })
    }

    fn is_complete(&self) -> bool {
        fs::read_to_string(self.folder.join(Self::STAMP)).is_ok_and(|stamp| stamp == self.version)
    }

    /// Calls `fill` unless the folder is complete, and returns the folder.
    fn ensure(self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        if self.is_complete() {
            return Ok(self.folder);
        }
        let cannot_write = || format!("cannot write to {}", self.folder.display());
        let lock =
            File::create(self.folder.with_added_extension("lock")).with_context(cannot_write)?;
        lock.lock().with_context(cannot_write)?;
        if !self.is_complete() {
            fill(&self.folder)?;
            write_atomically(&self.folder.join(Self::STAMP), &[self.version.as_bytes()])
                .with_context(cannot_write)?;
        }
        Ok(self.folder)
    }
}

/// Adds which file a program is, and whether it was replaced, without reading it.
pub fn add_program(key: Key, program: &Path) -> Key {
    let stamp = fs::metadata(program).map(|file| (file.size(), file.mtime(), file.mtime_nsec()));
    key.add(program.as_os_str().as_bytes()).add(format!("{:?}", stamp.ok()))
}

/// A key for this copy of warpnest, whatever its version.
fn this_copy() -> Result<Key> {
    Ok(Key::for_any_build("copy").add(this_program()?.as_os_str().as_bytes()))
}

pub fn this_program() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find warpnest's own executable")
}
