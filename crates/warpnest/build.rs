//! Builds the runtime library for a release build of the command to carry, since `cargo install`
//! installs executables only.
//!
//! Other builds use the library that cargo leaves beside the command, so that editing, testing and
//! linting build nothing twice.

use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

fn main() {
    println!("cargo::rustc-check-cfg=cfg(carries_library)");
    // The cache tells builds apart by their id.
    println!("cargo::rustc-link-arg-bins=-Wl,--build-id");
    if variable("PROFILE") != "release" {
        println!("cargo::rerun-if-changed=build.rs");
        return;
    }
    for input in ["..", "../../Cargo.toml", "../../Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }

    let target_dir = PathBuf::from(variable("OUT_DIR"));
    let target = variable("TARGET");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--package", "warpnest-cudart", "--target", &target])
        .env("CARGO_TARGET_DIR", &target_dir)
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        .stdout(io::stderr())
        .status()
        .expect("cargo can be started");
    assert!(status.success(), "the runtime library does not build");

    let library = target_dir.join(target).join("release/libwarpnest_cudart.so");
    println!("cargo::rustc-env=WARPNEST_CARRIED_LIBRARY={}", library.display());
    println!("cargo::rustc-cfg=carries_library");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
