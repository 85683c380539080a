//! Finding and downloading nvcc, with scripts in the place of pip and of other versions.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::{Expect, Folder};

fn script(folder: &Folder, name: &str, body: &str) {
    // Written by a child, since a file that any thread's fork holds open cannot be started.
    let text = format!("#!/bin/sh\n{body}\n");
    folder.command("sh -c").args([r#"printf %s "$1" > "$0""#, name, &text]).succeeds();
    fs::set_permissions(folder.path(name), Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_machine_without_a_usable_nvcc_gets_one_or_is_told_how() {
    if fs::exists("/usr/local/cuda/bin/nvcc").unwrap() {
        return eprintln!("skipped: this machine's own nvcc cannot be hidden");
    }
    let folder = Folder::new();
    let real = folder.stand_in().with_file_name("../warpnest/tools/..").canonicalize().unwrap();
    fs::create_dir(folder.path("bin")).unwrap();
    let bare = |line: &str| -> Command {
        let mut command = folder.command(line);
        command.env_clear().env("PATH", folder.path("bin")).env("HOME", folder.path("home"));
        command
    };
    let provide = |name: &str| {
        symlink(which::which(name).unwrap(), folder.path(&format!("bin/{name}"))).unwrap()
    };
    let version = "warpnest cc --version";

    bare(version).fails_saying(1, &["needs a C++ compiler", "apt install g++"]);
    ["g++", "gcc", "mkdir", "ln"].into_iter().for_each(provide);
    bare(version).fails_saying(1, &["so is pip", "python3-pip"]);
    bare(version).env("WARPNEST_OFFLINE", "1").fails_saying(1, &["WARPNEST_OFFLINE forbids"]);

    let find_target = r#"[ "$1" = --version ] && exit; while [ "$1" != --target ]; do shift; done"#;
    script(&folder, "bin/pip", &format!(r#"{find_target}; mkdir -p "$2/nvidia/cu13"; exit 1"#));
    bare(version).fails_saying(1, &["pip could not install nvcc"]);

    // What the interrupted download left must not get in the way.
    let install = format!(r#"mkdir -p "$2/nvidia"; ln -sT '{}' "$2/nvidia/cu13""#, real.display());
    script(&folder, "bin/pip", &format!("{find_target}; {install}"));
    let old = "-D__CUDACC_VER_MAJOR__=12 -D__CUDACC_VER_MINOR__=4 -D__CUDACC_VER_BUILD__=1";
    script(&folder, "bin/nvcc", &format!("echo {old} >&2"));
    let (printed, notes) = bare(version).ends_with(0);
    assert!(printed.contains("release 13.") && notes.contains("NVIDIA's software"), "{notes}");
    bare("warpnest cc --dryrun -c a.cu").fails_saying(0, &["is from CUDA 12.4", "; using "]);
    bare(version).env("WARPNEST_NVCC", "nvcc").fails_saying(1, &["supports CUDA 13"]);
}

#[test]
fn the_stand_in_on_the_path_is_not_taken_for_nvcc() {
    let folder = Folder::new();
    let stand_in = folder.stand_in();
    let mut again = folder.command("warpnest cc --print-path");
    let path =
        format!("{}:{}", stand_in.with_file_name("").display(), std::env::var("PATH").unwrap());
    assert_eq!(again.env("PATH", path).succeeds().trim_end(), stand_in.to_str().unwrap());
}

#[test]
fn doctor_explain_and_completions_answer() {
    let folder = Folder::new();
    folder.stand_in();
    let doctor = folder.command("warpnest doctor").succeeds();
    assert!(
        ["ok  nvcc     13.", "ok  LLVM", "  GPU"].iter().all(|line| doctor.contains(line)),
        "{doctor}"
    );
    assert!(folder.command("warpnest explain use-after-free").succeeds().contains("cudaFree"));
    assert!(folder.command("warpnest completions bash").succeeds().contains("--suppressions"));
}
