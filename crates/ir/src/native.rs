//! PTX instructions that are not core operations, kept as they were written.

use crate::Effects;

/// An instruction with its registers replaced by the arguments and results of its
/// [`InstData`](crate::InstData). Those have the types that the registers were declared with.
///
/// The carry flag of `add.cc` and its kin is implicit: such instructions are
/// [`Effects::Ordered`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Native {
    /// `shfl`, for `shfl.sync.down.b32`.
    pub opcode: String,
    /// `sync`, `down`, `b32`: without their dots.
    pub modifiers: Vec<String>,
    pub operands: Vec<Operand>,
    pub effects: Effects,
}

impl Native {
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|own| own == modifier)
    }

    /// The instruction's name as PTX spells it.
    pub fn mnemonic(&self) -> String {
        self.modifiers.iter().fold(self.opcode.clone(), |name, modifier| name + "." + modifier)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// The instruction's result with this index.
    Result(usize),
    /// The instruction's argument with this index.
    Arg(usize),
    Literal(Literal),
    /// `_`
    Sink,
    /// `!p`
    Not(Box<Operand>),
    /// `d|p`
    Pair(Box<Operand>, Box<Operand>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `[a]`, or `[texture, {x, y}]`. An offset or a symbol is already part of the argument.
    Address(Vec<Operand>),
    /// `a.b0`, in video instructions; the selector has no dot.
    Selected(Box<Operand>, String),
    /// A special register that [`Special`](crate::Special) lacks, such as `%envreg1`.
    Register(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Int(i64),
    F32(u32),
    F64(u64),
}
