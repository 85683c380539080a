//! Existing builds that switch to warpnest with one setting. `.ci/run` installs their tools.

use std::fs;

use crate::{Expect, Folder};

fn expect_checked(folder: &Folder, program: &str) {
    assert_eq!(folder.command(program).succeeds(), "14850 49\n");
    let mut overflow = folder.command(&format!("{program} 101"));
    overflow.fails_saying(66, &["error[out-of-bounds]", "fill.cu:4"]);
}

#[test]
#[ignore = "needs cmake and make"]
fn cmake() {
    let folder = Folder::with_projects();
    let compiler = format!("-DCMAKE_CUDA_COMPILER={}", folder.stand_in().display());
    folder.command("cmake -S cmake -B build").arg(compiler).succeeds();
    folder.command("cmake --build build -j2").succeeds();
    expect_checked(&folder, "build/main");

    fs::create_dir(folder.path("reports")).unwrap();
    let mut ctest = folder.command("ctest --test-dir build -j2");
    let (told, _) = ctest.env("WARPNEST_REPORT", folder.path("reports/%p.json")).ends_with(8);
    assert!(
        told.contains("1 tests failed out of 2") && told.contains("overflows (Failed)"),
        "{told}"
    );
    assert_eq!(fs::read_dir(folder.path("reports")).unwrap().count(), 2);
}

#[test]
#[ignore = "needs make"]
fn make() {
    let folder = Folder::with_projects();
    let nvcc = format!("NVCC={}", folder.stand_in().display());
    let (_, warnings) = folder.command("make -C make -j2").arg(&nvcc).ends_with(0);
    assert_eq!(warnings, "");
    expect_checked(&folder, "make/main");
    // Every file that the dependency lists name is still there.
    folder.command("make -C make --question").arg(&nvcc).succeeds();
}

#[test]
#[ignore = "downloads the cc crate"]
fn cargo() {
    let folder = Folder::with_projects();
    let mut build =
        folder.command("cargo build --manifest-path cargo/Cargo.toml --target-dir target");
    build.env("NVCC", folder.stand_in()).succeeds();
    expect_checked(&folder, "target/debug/fill");
}
