//! Counts registers for another architecture than the build's, by running ptxas and nvlink again.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use warpnest_cache::{Cache, Key};

use crate::{Binary, Error, File, Kernels, cubin, notes};

/// The oldest architecture that CUDA 13 builds for.
pub const OLDEST_ARCHITECTURE: u32 = 75;

/// The functions that PTX calls and does not define.
pub fn external_functions(ptx: &str) -> impl Iterator<Item = &str> {
    ptx.split("\n.extern .func").skip(1).filter_map(|declaration| {
        let declaration = declaration.trim_start();
        let name =
            if declaration.starts_with('(') { declaration.split_once(')')?.1 } else { declaration };
        name.trim_start().split(['(', ' ', '\n', ';']).next()
    })
}

pub fn is_device_runtime_function(name: &str) -> bool {
    name.starts_with("cuda") || name.starts_with("__cuda")
}

/// What ptxas needs beyond `options` to accept calls of the device runtime in a whole-program
/// file. Other files do without, because `-ewp` can triple a kernel's registers.
pub fn extra_options(ptx: &str, options: &[String]) -> &'static [&'static str] {
    let accepts_calls = options.iter().any(|option| option == "--compile-only" || option == "-ewp");
    if !accepts_calls && external_functions(ptx).any(is_device_runtime_function) {
        &["-ewp", "--suppress-stack-size-warning"]
    } else {
        &[]
    }
}

impl Binary {
    /// What each kernel would need on `architecture`, with the build's own options. An
    /// architecture that CUDA 13 has dropped is counted as the oldest that it knows.
    pub fn resources_for(&self, architecture: u32) -> Result<Kernels, Error> {
        let architecture = architecture.max(OLDEST_ARCHITECTURE);
        let as_built = |file: &File| file.architecture == architecture && !self.kernels.is_empty();
        if self.files.iter().all(as_built) {
            return Ok(self.kernels.clone());
        }
        let tools = Tools { toolkit: notes::toolkit(), architecture };
        let key = self.files.iter().fold(Key::new("cubin").add(tools.name()), |key, file| {
            key.add(&file.ptx).add(file.assembler_options.join(" "))
        });
        let cubin = Cache::global()
            .get_or_make(&key, || tools.build(&self.files))
            .map_err(|error| Error::Assembler { architecture, reason: error.to_string() })?;
        cubin::kernels(&cubin, architecture)
    }
}

struct Tools {
    toolkit: Option<PathBuf>,
    architecture: u32,
}

impl Tools {
    fn name(&self) -> String {
        format!("{:?} {}", self.toolkit, self.architecture)
    }

    fn build(&self, files: &[File]) -> io::Result<Vec<u8>> {
        let scratch = tempfile::tempdir()?;
        let mut cubins = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let stem = scratch.path().join(index.to_string());
            cubins.push(self.assemble(&file.ptx, &file.assembler_options, &stem)?);
        }
        if let ([file], [cubin]) = (files, &cubins[..])
            && !file.relocatable
        {
            return fs::read(cubin);
        }
        let linked = scratch.path().join("linked.cubin");
        let mut nvlink = self.command("nvlink");
        if let Some(root) = &self.toolkit {
            nvlink.arg("-L").arg(root.join("lib64"));
        }
        run(nvlink.args(cubins).args(["-lcudadevrt", "-o"]).arg(&linked))?;
        fs::read(linked)
    }

    fn assemble(&self, ptx: &str, options: &[String], stem: &Path) -> io::Result<PathBuf> {
        let (source, cubin) = (stem.with_extension("ptx"), stem.with_extension("cubin"));
        fs::write(&source, retarget(ptx, self.architecture))?;
        run(self
            .command("ptxas")
            .args(options)
            .args(extra_options(ptx, options))
            .arg(source)
            .arg("-o")
            .arg(&cubin))?;
        Ok(cubin)
    }

    fn command(&self, tool: &str) -> Command {
        let mut command = Command::new(notes::tool(tool));
        command.arg(format!("-arch=sm_{}", self.architecture));
        command
    }
}

/// ptxas refuses PTX for a newer architecture, even if the instructions exist on the older one.
fn retarget(ptx: &str, architecture: u32) -> String {
    let Some((before, after)) = ptx.split_once(".target sm_") else { return ptx.to_owned() };
    let after = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    format!("{before}.target sm_{architecture}{after}")
}

fn run(command: &mut Command) -> io::Result<()> {
    let tool = command.get_program().display().to_string();
    let output = command.output().map_err(|error| io::Error::other(format!("{tool}: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
}
