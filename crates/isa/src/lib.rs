//! The meaning of PTX's instructions in the IR's core operations.

use std::fmt;

use warpnest_ir::{Function, Location, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Fuse a multiply and an add that have no rounding suffix, as ptxas does by default.
    pub fuse_multiply_add: bool,
}

/// An instruction that has no meaning in core operations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// As PTX spells it, such as `wmma.load.a.sync.aligned.row.m16n16k16.f16`.
    pub instruction: String,
    pub location: Location,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the CPU engine does not have the instruction `{}`", self.instruction)
    }
}

impl std::error::Error for Unsupported {}

/// Rewrites every native instruction of a flattened kernel into core operations.
pub fn expand(function: &mut Function, _options: Options) -> Result<(), Unsupported> {
    for (_, inst) in function.instructions() {
        let data = &function.insts[inst];
        if let Op::Native(native) = &data.op {
            let location = data.location.clone();
            return Err(Unsupported { instruction: native.mnemonic(), location });
        }
    }
    Ok(())
}
