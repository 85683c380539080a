//! `warpnest doctor`: what was found, and how to get what is missing.

use std::ffi::{CStr, c_char};
use std::process::ExitCode;

use anyhow::{Context, Error, Result, anyhow, bail};
use warpnest_cache::Cache;

use crate::toolchain::{library, nvcc, wheels};

/// Fails if programs cannot be built, or if neither engine can run them.
pub fn main() -> Result<ExitCode> {
    let found = |path: std::path::PathBuf| path.display().to_string();
    let compiler = show("C++", nvcc::host_compiler(None).map(found))?;
    let nvcc = show("nvcc", nvcc())?;
    show("runtime", library::path().map(found))?;
    let cpu = show("LLVM", ask_library(c"__warpnestDescribeCpu"))?;
    let gpu = show("GPU", ask_library(c"__warpnestDescribeGpu"))?;
    show("cache", cache())?;
    Ok(if compiler && nvcc && (cpu || gpu) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn show(subject: &str, state: Result<String>) -> Result<bool> {
    let mark = if state.is_ok() { "ok" } else { "--" };
    let text = state.as_ref().map_or_else(|error| format!("{error:#}"), String::clone);
    crate::print(format_args!("{mark}  {subject:8} {}\n", text.replace('\n', "\n             ")))?;
    Ok(state.is_ok())
}

fn nvcc() -> Result<String> {
    let search = nvcc::search()?;
    let aside = search.passed_over.map(|reason| format!("\nnote: {reason}")).unwrap_or_default();
    match search.found {
        Some(nvcc) => {
            let [major, minor, build] = nvcc.version().unwrap_or_default();
            Ok(format!("{major}.{minor}.{build}, {}{aside}", nvcc.path.display()))
        }
        None => match wheels::COMPILER.downloader() {
            Ok(_) => Ok(format!(
                "the first build will download {}{aside}",
                wheels::COMPILER.requirement()
            )),
            Err(reason) => bail!("{reason}{aside}"),
        },
    }
}

pub fn cache() -> Result<String> {
    let cache = Cache::global();
    let folder =
        cache.folder().context("no folder can be written; name one in WARPNEST_CACHE_DIR")?;
    let (usage, bound) = (cache.usage(), Cache::configured_bound().map_err(Error::msg)?);
    Ok(format!(
        "{}: {} entries, {} of at most {bound}",
        folder.display(),
        usage.entries,
        usage.size
    ))
}

/// Asks the library that programs will load, so that the answer is theirs.
fn ask_library(function: &CStr) -> Result<String> {
    type Describe = unsafe extern "C" fn(found: &mut bool) -> *const c_char;
    let mut found = false;
    // SAFETY: the library is ours, and defines both functions with this type. They return a C
    // string that is never freed, and the library is never unloaded.
    let text = unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(library::path()?)?));
        CStr::from_ptr(library.get::<Describe>(function)?(&mut found)).to_string_lossy()
    };
    if found { Ok(text.into_owned()) } else { Err(anyhow!("{text}")) }
}
