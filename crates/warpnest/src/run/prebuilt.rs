//! Runs a program that is already built, or says why it would not run on warpnest.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use object::{Object, ObjectSymbol};
use warpnest_fatbin::Binary;

use crate::cc::messages::{NO_DRIVER_API, is_driver_function};
use crate::toolchain::library;

const REBUILD: &str =
    "rebuild it with `warpnest cc` in the place of nvcc, or with `nvcc -cudart shared`";

pub fn command(name: &str) -> Result<Command> {
    let program = find(name)?;
    let mut libraries = loaded_libraries(&program);
    let mut command = Command::new(&program);
    let uses = |prefix: &str| libraries.iter().find(|library| library.name.starts_with(prefix));
    let ours = uses(library::FILE_NAME).is_some();
    let nvidias = uses("libcudart.so").map(|library| library.name.clone());
    ensure!(uses("libnvrtc").is_none(), "{name} uses NVRTC\nnote: {NO_DRIVER_API}");

    // NVIDIA's own libraries carry a runtime and machine code, and are not ours to check.
    libraries.retain(|library| !is_nvidias(&library.name));
    for file in libraries.iter().filter_map(|library| library.path.as_deref()).chain([&*program]) {
        check_file(file).with_context(|| format!("cannot run {}", file.display()))?;
    }
    match nvidias.as_deref() {
        Some(library::NVIDIA_NAME) => {
            // The loader splits its list at spaces, so the folder goes on the search path.
            let stand_in = library::stand_in()?;
            prepend(&mut command, "LD_LIBRARY_PATH", &stand_in)?;
            prepend(&mut command, "LD_PRELOAD", Path::new(library::STAND_IN_NAME))?;
        }
        Some(other) => bail!(
            "{name} needs {other}, and warpnest replaces CUDA 13's runtime\nhelp: rebuild it with `warpnest cc`"
        ),
        // An upgrade has left the library to be written out again.
        None if ours => _ = library::path()?,
        None => bail!(
            "{name} does not use CUDA's runtime library, so nothing would be checked\nhelp: if it is a CUDA program, {REBUILD}"
        ),
    }
    Ok(command)
}

fn find(name: &str) -> Result<PathBuf> {
    let here = Path::new(".").join(name);
    if here.is_file() {
        return Ok(here);
    }
    which::which(name).map_err(|_| anyhow!("there is no file `{name}`"))
}

struct SharedLibrary {
    name: String,
    /// `None` if the loader does not find it.
    path: Option<PathBuf>,
}

/// What the loader would load, directly or not. Empty for a script or a static executable.
fn loaded_libraries(program: &Path) -> Vec<SharedLibrary> {
    let listing = Command::new("ldd").arg(program).output().map(|output| output.stdout);
    let parse = |line: &str| {
        let line = line.trim().rsplit_once(" (0x").map_or(line.trim(), |(line, _address)| line);
        let (name, path) = line.split_once(" => ").unwrap_or((line, line));
        let name = Path::new(name).file_name()?.to_str()?.to_owned();
        Some(SharedLibrary { name, path: Some(PathBuf::from(path)).filter(|path| path.is_file()) })
    };
    String::from_utf8_lossy(&listing.unwrap_or_default()).lines().filter_map(parse).collect()
}

fn is_nvidias(library: &str) -> bool {
    const FAMILIES: [&str; 11] = [
        "cuda", "cublas", "cudnn", "cufft", "cufile", "curand", "cusolver", "cusparse", "nccl",
        "npp", "nv",
    ];
    library == library::FILE_NAME
        || FAMILIES.iter().any(|family| library.starts_with(&format!("lib{family}")))
}

/// Fails if the file has device code that would run elsewhere, or could not run.
fn check_file(path: &Path) -> Result<()> {
    let cache = object::ReadCache::new(fs::File::open(path)?);
    let file = object::File::parse(&cache)
        .map_err(|_| anyhow!("it is neither a source file nor an executable"))?;
    let imports = file.dynamic_symbols().filter(ObjectSymbol::is_undefined);
    let imports: Vec<&str> = imports.filter_map(|symbol| symbol.name().ok()).collect();
    if let Some(function) = imports.iter().find(|name| is_driver_function(name)) {
        bail!("it calls `{function}`\nnote: {NO_DRIVER_API}");
    }
    let fat_binaries = warpnest_fatbin::binaries_in(&file)?;
    ensure!(
        fat_binaries.is_empty() || imports.contains(&"__cudaRegisterFatBinary"),
        "NVIDIA's runtime is linked into it, so nothing would be checked\nhelp: {REBUILD}"
    );
    // The result of a device link has no PTX, but then its inputs do.
    let mut binaries = fat_binaries.into_iter().map(Binary::parse);
    let has_ptx = |binary: Result<Binary, _>| binary.is_ok_and(|binary| !binary.files.is_empty());
    if !binaries.clone().any(has_ptx) {
        binaries.try_for_each(|binary| binary.map(drop))?;
    }
    Ok(())
}

fn prepend(command: &mut Command, variable: &str, first: &Path) -> Result<()> {
    let rest = env::var_os(variable).filter(|rest| !rest.is_empty());
    let rest = rest.iter().flat_map(env::split_paths);
    command.env(variable, env::join_paths([first.to_owned()].into_iter().chain(rest))?);
    Ok(())
}
