//! Finds calls to device functions that nothing defines.
//!
//! Plain nvcc refuses them. The options that allow child launches make it accept any, so the
//! check falls to us.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

/// Fails if a whole-program file in the object or executable has such a call.
pub fn check(output: &Path) -> Result<()> {
    let Ok(bytes) = fs::read(output) else { return Ok(()) };
    let Ok(host_file) = object::File::parse(&*bytes) else { return Ok(()) };
    for fat_binary in warpnest_fatbin::binaries_in(&host_file)? {
        let Some(unresolved) = warpnest_fatbin::unresolved_calls(fat_binary)? else { continue };
        let names = unresolved.functions.iter().filter(|name| !is_nvidias(name));
        let names: Vec<_> = names.map(|name| format!("`{}`", demangle(name))).collect();
        if !names.is_empty() {
            // Or make would take the output for up to date.
            fs::remove_file(output)?;
            bail!(
                "device code in {} calls {}, which that file does not define\n\
                 help: define it there, or in a header; to call a device function of another \
                 file, build both with -rdc=true",
                unresolved.file,
                names.join(" and ")
            );
        }
    }
    Ok(())
}

/// These are the engines' to provide. One that they lack stops only the kernels that call it.
fn is_nvidias(name: &str) -> bool {
    name.starts_with("__")
        || name.starts_with("cuda")
        || matches!(name, "vprintf" | "malloc" | "free")
}

fn demangle(name: &str) -> String {
    let demangled = cpp_demangle::Symbol::new(name).ok().and_then(|symbol| symbol.demangle().ok());
    demangled.unwrap_or_else(|| name.to_owned())
}
