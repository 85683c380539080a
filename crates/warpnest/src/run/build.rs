//! Builds a program into the cache, or finds it there.
//!
//! Two entries make a build. The command line leads to the list of files that the last build
//! read, and the contents of those files lead to the executable.

use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;
use warpnest_cache::{Cache, Folder, Key};

use super::dependencies::Dependencies;
use crate::cc::arguments::{Arguments, INPUT};
use crate::cc::{self, Outcome, rewrite};
use crate::text::utf8;
use crate::toolchain::{Toolkit, add_program, nvcc};

/// Variables that change what the host compiler reads.
const SEARCH_VARIABLES: [&str; 4] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"];

/// The executable, or `None` if nvcc failed and has said why.
pub fn cached(toolkit: &Toolkit, arguments: &Arguments) -> Result<Option<PathBuf>> {
    let cache = Cache::global();
    let request = request_key(toolkit, arguments)?;
    if let Some(list) = cache.get(&request)
        && let Some(program) =
            cache.get_file(&Dependencies::from_bytes(&list).add_to(request, arguments))
    {
        return Ok(Some(program));
    }

    cc::note_other_nvcc(toolkit);
    let started = SystemTime::now();
    let Some((program, dependencies)) = build(toolkit, arguments)? else { return Ok(None) };
    let mut key = dependencies.add_to(request, arguments);
    if dependencies.changed_since(started) {
        // We cannot tell which version nvcc saw, so no later run may find this build.
        key = key.add(format!("{started:?}"));
    }
    cache.put(&request, &dependencies.to_bytes());
    // Last, so that making room for another entry cannot evict it.
    cache.put_file(&key, &program).map(Some).map_err(|error| {
        let variable = Folder::Cache.variable();
        anyhow!("cannot store the program in the cache: {error}\nhelp: {variable} moves the cache")
    })
}

fn request_key(toolkit: &Toolkit, arguments: &Arguments) -> Result<Key> {
    // The runtime library is not part of the executable, so its changes need no new build.
    let mut key = Key::for_any_build(concat!("build ", env!("CARGO_PKG_VERSION")))
        .add(env::current_dir().context("the current folder is gone")?.as_os_str().as_bytes());
    key = Toolkit::header_texts().fold(key, Key::add);
    key = rewrite::for_nvcc(toolkit, arguments)?.iter().fold(key, Key::add);
    for variable in SEARCH_VARIABLES {
        key = key.add(env::var_os(variable).unwrap_or_default().as_bytes());
    }
    let host_compiler = nvcc::host_compiler(arguments.last("ccbin"))?;
    Ok(add_program(add_program(key, &toolkit.nvcc.path), &host_compiler))
}

/// Compiles the sources side by side, each with a list of its headers, and links them.
fn build(toolkit: &Toolkit, arguments: &Arguments) -> Result<Option<(Vec<u8>, Dependencies)>> {
    let scratch = crate::scratch_folder()?;
    let sources: Vec<&str> = arguments.sources().collect();
    let objects: Vec<PathBuf> =
        (0..sources.len()).map(|index| scratch.path().join(format!("{index}.o"))).collect();
    let program = scratch.path().join("program");

    let progress = spinner(format!("building {}", sources.join(" ")));
    let run = |step: &Arguments| -> Result<bool> {
        let Outcome { status, messages } = cc::compile(toolkit, step, || io::stderr().into())?;
        progress.suspend(|| crate::tell(format_args!("{messages}")));
        Ok(status.success())
    };
    let steps = sources
        .iter()
        .zip(&objects)
        .map(|(source, object)| compile_step(arguments, source, object));
    let steps = steps.collect::<Result<Vec<_>>>()?;
    if !all_in_parallel(&steps, run)? || !run(&link_step(arguments, &objects, &program)?)? {
        return Ok(None);
    }

    let mut dependencies = Dependencies::of_link(arguments);
    for object in &objects {
        dependencies.add_rule(&fs::read(object.with_extension("d"))?);
    }
    Ok(Some((fs::read(program)?, dependencies)))
}

fn compile_step(arguments: &Arguments, source: &str, object: &Path) -> Result<Arguments> {
    let mut step = arguments.filtered(|argument| argument.name != INPUT);
    step.push("c", "");
    step.push(INPUT, source);
    step.push("o", utf8(object)?);
    step.push("MD", "");
    step.push("MF", utf8(&object.with_extension("d"))?);
    Ok(step)
}

fn link_step(arguments: &Arguments, objects: &[PathBuf], program: &Path) -> Result<Arguments> {
    let mut step = Arguments::default();
    for object in objects {
        step.push(INPUT, utf8(object)?);
    }
    step.append(arguments.filtered(|argument| match argument.name {
        INPUT => !arguments.is_source(&argument.value),
        name => name != "x",
    }));
    step.push("o", utf8(program)?);
    if !rewrite::may_need_device_link(arguments) {
        step.push("nodlink", "");
    }
    Ok(step)
}

/// Whether `run` gives true for every step. Each core takes a share of them.
fn all_in_parallel(
    steps: &[Arguments],
    run: impl Fn(&Arguments) -> Result<bool> + Sync,
) -> Result<bool> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let run_share =
        |share: &[Arguments]| share.iter().try_fold(true, |so_far, step| Ok(so_far && run(step)?));
    thread::scope(|scope| {
        let shares = steps.chunks(steps.len().div_ceil(cores));
        let workers: Vec<_> = shares.map(|share| scope.spawn(move || run_share(share))).collect();
        workers.into_iter().try_fold(true, |so_far, worker| {
            let succeeded: Result<bool> = worker.join().expect("a build step does not panic");
            Ok(so_far && succeeded?)
        })
    })
}

/// Shows on a terminal only, and leaves nothing behind.
fn spinner(message: String) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message);
    if io::stderr().is_terminal() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}
