//! When `run` builds again, and what it does with a cache that is in trouble.

use std::fs;
use std::process::Stdio;

use crate::{Expect, Folder};

/// The message tells whether nvcc ran.
const SOURCE: &str = r#"#pragma message("compiling")
#include <cstdio>
#include "host.h"
#ifdef __CUDA_ARCH__
#include "device.h"
#endif
__managed__ int value;
__global__ void set() {
#ifdef __CUDA_ARCH__
  value = DEVICE;
#endif
}
int main() { set<<<1, 1>>>(); cudaDeviceSynchronize(); printf("%d %d", HOST, value); }
"#;

const RUN: &str = "warpnest run a.cu '-Imy headers'";

fn project() -> Folder {
    let folder = Folder::new();
    folder.write("a.cu", SOURCE);
    folder.write("my headers/host.h", "#define HOST 1");
    folder.write("my headers/device.h", "#define DEVICE 2");
    folder
}

#[track_caller]
fn expect_run(folder: &Folder, printed: &str, builds: bool) {
    let (stdout, stderr) = folder.command(RUN).ends_with(0);
    assert_eq!((&*stdout, stderr.contains("compiling")), (printed, builds), "{stderr}");
}

#[test]
fn a_build_follows_the_content_of_its_headers() {
    let folder = project();
    expect_run(&folder, "1 2", true);
    folder.write("a.cu", SOURCE);
    expect_run(&folder, "1 2", false);
    folder.write("my headers/device.h", "#define DEVICE 3");
    expect_run(&folder, "1 3", true);
    // This one hides the other, which has not changed.
    folder.write("host.h", "#define HOST 4");
    expect_run(&folder, "4 3", true);
}

#[test]
fn builds_at_the_same_time_and_damaged_entries_do_no_harm() {
    let folder = project();
    let start =
        |_| folder.command(RUN).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    for run in [0; 3].map(start) {
        assert_eq!(run.wait_with_output().unwrap().stdout, b"1 2");
    }
    for shard in fs::read_dir(folder.path("cache/warpnest")).unwrap() {
        for entry in fs::read_dir(shard.unwrap().path()).unwrap() {
            let path = entry.unwrap().path();
            let mut content = fs::read(&path).unwrap();
            content[0] ^= 1;
            fs::write(path, content).unwrap();
        }
    }
    expect_run(&folder, "1 2", true);

    assert!(!folder.command("warpnest cache").succeeds().contains(" 0 entries"));
    assert!(folder.command("warpnest cache clear").succeeds().contains(" 0 entries"));
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without() {
    let folder = project();
    folder.write("cache", "not a folder");
    assert_eq!(folder.command(RUN).env("TMPDIR", folder.path("")).succeeds(), "1 2");
}
