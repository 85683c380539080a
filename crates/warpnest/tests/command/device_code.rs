//! Reads what nvcc really writes.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use warpnest_fatbin::{Binary, Resources};

use crate::{Expect, Folder};

const SOURCE: &str = r#"extern "C" __global__ void mix(float *values, int at) {
  __shared__ float tile[100];
  float kept[50];
  for (int i = 0; i < 50; ++i) kept[i] = sinf(values[i]) / values[i + 1];
  tile[threadIdx.x] = kept[at];
  __syncthreads();
  values[0] = tile[at];
}"#;

/// What plain nvcc says of the kernel.
fn resources(folder: &Folder, flags: &str) -> Resources {
    let (_, told) = folder.plain_nvcc(&format!("-cubin -Xptxas -v a.cu {flags}")).ends_with(0);
    let before =
        |unit| told.split_once(unit).unwrap().0.rsplit(' ').next().unwrap().parse().unwrap();
    Resources {
        registers: before(" registers"),
        stack_bytes: before(" bytes stack frame"),
        static_shared_bytes: before(" bytes smem"),
    }
}

#[test]
fn resources_are_those_of_plain_nvcc_and_damage_is_an_error() {
    let folder = Folder::new();
    folder.write("a.cu", SOURCE);
    for (flags, compression) in
        [("-arch=sm_90", "speed"), ("-arch=sm_75 -fmad=false -maxrregcount=24", "size")]
    {
        folder
            .command(&format!("warpnest cc -fatbin a.cu {flags} --compress-mode={compression}"))
            .succeeds();
        let bytes = fs::read(folder.path("a.fatbin")).unwrap();
        let binary = Binary::parse(&bytes).unwrap();
        assert_eq!(binary.kernels["mix"], resources(&folder, flags));
        let [file] = &binary.files[..] else { panic!("not one file") };
        assert!(file.ptx.contains(".entry mix(") && !file.relocatable);
        assert_eq!((&*file.name, file.fuse_multiply_add), ("a.cu", !flags.contains("fmad")));
        damage(&bytes);
    }
}

/// No change makes the reader panic, and it notices every cut.
fn damage(whole: &[u8]) {
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let place = prop_oneof![0..200usize, 0..whole.len()];
    let changes = prop::collection::vec((place, any::<u8>()), 1..4);
    TestRunner::new(config)
        .run(&(changes, 0..whole.len()), |(changes, cut)| {
            prop_assert!(Binary::parse(&whole[..cut]).is_err());
            let mut bytes = whole.to_vec();
            changes.into_iter().for_each(|(place, byte)| bytes[place] = byte);
            prop_assert!(Binary::parse(&bytes).map_or(true, |binary| binary.files.len() <= 1));
            Ok(())
        })
        .unwrap();
}
