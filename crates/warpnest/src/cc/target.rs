//! Turns any `-arch`, `-code` and `-gencode` into one target with both PTX and machine code.
//!
//! The engines run the PTX. The machine code only tells how many registers each kernel has.

use warpnest_fatbin::reassemble::OLDEST_ARCHITECTURE;
use warpnest_fatbin::{DEFAULT_ARCHITECTURE, best_architecture};

use super::arguments::Arguments;

pub const OPTIONS: [&str; 3] = ["arch", "code", "gencode"];
const FIRST_WITH_MASKS: u32 = 70;
/// CUDA 13 calls it sm_110.
const RENAMED: u32 = 101;

/// Architectures as nvcc names them after `sm_` or `compute_`: "90", "90a".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub ptx: String,
    pub machine: String,
}

impl Target {
    /// The user's target that best suits `gpu`, or `None` if they name none that nvcc still has.
    pub fn requested(arguments: &Arguments, gpu: u32) -> Option<Self> {
        let mut offered = Self::offered(arguments);
        offered.retain(|target| !matches!(number(&target.ptx), ..OLDEST_ARCHITECTURE | RENAMED));
        let best = best_architecture(offered.iter().map(|target| number(&target.machine)), gpu)?;
        offered.into_iter().find(|target| number(&target.machine) == best)
    }

    pub fn default_for(gpu: u32) -> Self {
        let name = gpu.clamp(OLDEST_ARCHITECTURE, DEFAULT_ARCHITECTURE).to_string();
        Self { ptx: name.clone(), machine: name }
    }

    /// Whether the build line is for a GPU whose warp operations took no mask.
    pub fn offers_old_gpu(arguments: &Arguments) -> bool {
        Self::offered(arguments).iter().any(|target| number(&target.ptx) < FIRST_WITH_MASKS)
    }

    fn offered(arguments: &Arguments) -> Vec<Self> {
        let mut offered = Vec::new();
        if let Some(arch) = arguments.last("arch") {
            offered.extend(Self::pairs(arch, arguments.list("code")));
        }
        for gencode in arguments.iter().filter(|argument| argument.name == "gencode") {
            let words = gencode.value.split([',', '=', '[', ']', '"', '\\', ' ']);
            let mut after_arch = words.clone().skip_while(|word| *word != "arch");
            let codes = words.skip_while(|word| *word != "code");
            offered.extend(Self::pairs(after_arch.nth(1).unwrap_or_default(), codes));
        }
        offered
    }

    fn pairs<'a>(arch: &str, codes: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let Some(ptx) = name(arch) else { return Vec::new() };
        let pair = |machine: &str| Self { ptx: ptx.to_owned(), machine: machine.to_owned() };
        let pairs: Vec<_> = codes.filter_map(name).map(pair).collect();
        if pairs.is_empty() { vec![pair(ptx)] } else { pairs }
    }
}

/// `None` for words such as `native` and `all`, which leave the choice open.
fn name(word: &str) -> Option<&str> {
    ["sm_", "compute_", "lto_"].into_iter().find_map(|prefix| word.strip_prefix(prefix))
}

/// What is no number is kept, for nvcc to refuse.
fn number(name: &str) -> u32 {
    name.trim_end_matches(['a', 'f']).parse().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cc::arguments::tests::arguments;

    #[test]
    fn the_target_nearest_below_the_gpu_is_chosen() {
        for (line, expected) in [
            ("", None),
            ("-arch=sm_35", None),
            ("-arch native", None),
            ("-gencode arch=compute_52,code=sm_80", None),
            ("-arch=sm_120", Some(("120", "120"))),
            ("--gpu-architecture=compute_90a", Some(("90a", "90a"))),
            ("-arch=compute_75 -code=sm_80,sm_86,sm_100", Some(("75", "86"))),
            (r#"-gencode 'arch=compute_80,code=\"sm_86,compute_80\"'"#, Some(("80", "86"))),
            (
                "-gencode arch=compute_35,code=sm_35 --generate-code=arch=compute_89,code=[lto_89] \
                 -gencode=arch=compute_100,code=sm_100",
                Some(("89", "89")),
            ),
        ] {
            let target = Target::requested(&arguments(line), 90);
            let target = target.as_ref().map(|target| (&*target.ptx, &*target.machine));
            assert_eq!(target, expected, "{line}");
        }
    }
}
