//! The project's own chores, run as `cargo xtask`. They use warpnest as any user would.

mod archive;
mod bench;
mod startup;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
struct Cli {
    /// The executable to use, in the place of a fresh release build
    #[arg(long, global = true)]
    warpnest: Option<PathBuf>,
    /// Take the best of this many timings
    #[arg(long, global = true, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    turns: u32,
    #[command(subcommand)]
    chore: Chore,
}

#[derive(clap::Subcommand)]
enum Chore {
    /// Time the workloads under warpnest and under a rival, in turn
    Bench(bench::Options),
    /// Time first and cached runs against nvcc's own build
    Startup {
        /// CUDA sources
        #[arg(required = true)]
        sources: Vec<PathBuf>,
    },
    /// Pack a release archive, which needs no Rust, and print its path
    Archive,
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let warpnest = match cli.warpnest {
        Some(path) => path.canonicalize().with_context(|| format!("no {}", path.display()))?,
        None => build("warpnest")?.join("warpnest"),
    };
    match cli.chore {
        Chore::Bench(options) => bench::main(&warpnest, &options, cli.turns),
        Chore::Startup { sources } => startup::main(&warpnest, &sources, cli.turns),
        Chore::Archive => archive::main(&warpnest),
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in `crates`")
}

fn target_folder() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), PathBuf::from)
}

/// Makes a release build of a package, and returns the folder that it is in.
fn build(package: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    output(
        cargo
            .args(["build", "--release", "--package", package])
            .current_dir(root())
            .stderr(io::stderr()),
    )?;
    Ok(target_folder().join("release"))
}

/// Runs a command that must succeed, and returns its standard output.
fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    ensure!(output.status.success(), "{command:?} ended with {}\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

/// NVIDIA's own nvcc, the one that warpnest uses, able to link its runtime.
fn plain_nvcc(warpnest: &Path) -> Result<impl Fn() -> Command + Sync> {
    let stand_in = output(Command::new(warpnest).args(["cc", "--print-path"]))?;
    let tools =
        Path::new(stand_in.trim_end()).with_file_name("../warpnest/tools").canonicalize()?;
    Ok(move || {
        let mut nvcc = Command::new(tools.join("nvcc"));
        // The wheels keep their libraries where their nvcc does not look.
        nvcc.args(["-arch=sm_90", "-L"]).arg(tools.join("../lib"));
        nvcc
    })
}
