//! The runtime library that programs link.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use warpnest_cache::{Key, write_atomically};

use super::{Installation, nvcc, this_copy};

pub const FILE_NAME: &str = "libwarpnest_cudart.so";
pub const NVIDIA_NAME: &str = "libcudart.so.13";
pub const STAND_IN_NAME: &str = "libwarpnest_stand_in.so";

#[cfg(carries_library)]
pub use super::carried::path;

/// The library that cargo built along with this executable.
#[cfg(not(carries_library))]
pub fn path() -> Result<PathBuf> {
    let path = super::this_program()?.with_file_name("deps").join(FILE_NAME);
    ensure!(
        path.exists(),
        "{} is missing\nhelp: a debug build needs `cargo build --workspace`",
        path.display()
    );
    Ok(path)
}

/// The folder of a library that takes the place of NVIDIA's in a program that plain nvcc built.
///
/// It has NVIDIA's soname and symbol version, which the loader insists on, and no code: the
/// functions come from our library, which it loads.
pub fn stand_in() -> Result<PathBuf> {
    let library = path()?;
    let name = format!("stand-in-{}", this_copy()?);
    Installation::new(&name, Key::new("stand-in"))?.ensure(|folder| {
        let scratch = crate::scratch_folder()?;
        fs::write(scratch.path().join("versions"), format!("{NVIDIA_NAME} {{}};"))?;
        let output = Command::new(nvcc::host_compiler(None)?)
            .args(["-shared", "-nostdlib", "-o", "stand-in", &format!("-Wl,-soname,{NVIDIA_NAME}")])
            .arg("-Wl,--version-script=versions,--no-as-needed")
            .arg(library)
            .current_dir(&scratch)
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        let stand_in = fs::read(scratch.path().join("stand-in"))?;
        Ok(write_atomically(&folder.join(STAND_IN_NAME), &[&stand_in])?)
    })
}
