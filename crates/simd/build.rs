//! Notes where the Rust toolchain is, since its own LLVM serves the CPU engine.

use std::process::Command;

fn main() {
    let rustc = std::env::var_os("RUSTC").expect("cargo sets RUSTC");
    let output = Command::new(rustc).args(["--print", "sysroot"]).output().expect("rustc runs");
    println!(
        "cargo::rustc-env=RUST_SYSROOT={}",
        String::from_utf8_lossy(&output.stdout).trim_end()
    );
    println!("cargo::rerun-if-changed=build.rs");
}
