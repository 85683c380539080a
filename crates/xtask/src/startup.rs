//! Times `warpnest run` from the command to its end, with an empty cache and with a full one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use crate::output;

pub fn main(warpnest: &Path, sources: &[PathBuf], turns: u32) -> Result<()> {
    let nvcc = crate::plain_nvcc(warpnest)?;
    println!(
        "| Program | nvcc's build, ms | First run, ms | Ratio | Cached run, ms |\n|---|--:|--:|--:|--:|"
    );
    for source in sources {
        let mut best = [f64::INFINITY; 3];
        for _ in 0..turns {
            let scratch = tempfile::tempdir()?;
            let build = |flags: &[&str]| {
                milliseconds(
                    nvcc().args(flags).arg(source).arg("-o").arg(scratch.path().join("plain")),
                )
            };
            let mut run = Command::new(warpnest);
            run.args(["run", "--device", "cpu"])
                .arg(source)
                .env("WARPNEST_CACHE_DIR", scratch.path());
            // Plain nvcc needs the flag for child launches.
            let plain = build(&[]).or_else(|_| build(&["-rdc=true"]))?;
            let times = [plain, milliseconds(&mut run)?, milliseconds(&mut run)?];
            best = [0, 1, 2].map(|index| best[index].min(times[index]));
        }
        let [plain, first, cached] = best;
        let name = source.file_stem().unwrap_or_default().display();
        println!("| {name} | {plain:.0} | {first:.0} | {:.2} | {cached:.0} |", first / plain);
    }
    Ok(())
}

fn milliseconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    output(command)?;
    Ok(start.elapsed().as_secs_f64() * 1000.0)
}
