//! Runs NVIDIA's compilers.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use warpnest_cache::{Cache, Key};
use warpnest_fatbin::notes;

/// Runs a compiler on a file in a scratch folder, and gives what it made.
pub fn output_of(command: &mut Command, source: &Path) -> io::Result<Vec<u8>> {
    let (tool, target) =
        (command.get_program().display().to_string(), source.with_extension("out"));
    // These are meant for the user's own build, and for the user's own process.
    for variable in ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "LD_PRELOAD"] {
        command.env_remove(variable);
    }
    let output = command.arg(source).arg("-o").arg(&target).output().map_err(|error| {
        let advice = "set WARPNEST_NVCC to the nvcc of a CUDA 13 toolkit";
        io::Error::new(error.kind(), format!("cannot run {tool} ({error}); {advice}"))
    })?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    fs::read(target)
}

/// The cubin for an architecture such as `sm_90`, cached by content.
pub fn assemble(ptx: &str, architecture: &str, fuse_multiply_add: bool) -> io::Result<Vec<u8>> {
    let ptxas = notes::tool("ptxas");
    let flags = [format!("-arch={architecture}"), format!("--fmad={fuse_multiply_add}")];
    let key = Key::for_any_build("cubin").add(ptx).add(flags.concat());
    Cache::global().get_or_make(&key.add(ptxas.as_os_str().as_encoded_bytes()), || {
        let folder = tempfile::tempdir()?;
        let source = folder.path().join("kernel.ptx");
        fs::write(&source, ptx)?;
        output_of(Command::new(ptxas).args(flags), &source)
    })
}
