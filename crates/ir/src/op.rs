//! The core operations, each with its operands and its effects.
//!
//! Every operation is total: none has undefined results or traps, except through memory.

use std::sync::Arc;

use cranelift_entity::entity_impl;
use serde::{Deserialize, Serialize};

use crate::{FuncId, GlobalId, LocalId, Native, Signature, Space, Variable};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Arguments and result have one integer type, unless [`IntOp`] says otherwise.
    Int(IntOp),
    /// Arguments and result have one float type.
    Float(FloatOp),
    /// `(a, b) -> Pred`
    Compare(IntCompare),
    /// `(a, b) -> Pred`
    FloatCompare(FloatCompare),
    /// `(condition, if_true, if_false)`
    Select,
    Cast(Cast),
    /// `(low, high)`, to an integer twice as wide.
    Pack,
    /// The low half of an integer.
    Low,
    /// The high half of an integer.
    High,

    /// `() -> I32`
    Special(Special),
    /// `() -> I64`: a module variable's address in its own state space.
    GlobalAddress(GlobalId),
    /// `() -> I64`: an address in [`Space::Local`].
    LocalAddress(LocalId),
    /// `() -> I64`: the address in [`Space::Param`] of the kernel's parameter with this index.
    ParamAddress(usize),
    /// `() -> I64`: [`FuncId::address`].
    FunctionAddress(FuncId),
    /// `(I64) -> I64`
    ToGeneric(Space),
    /// `(I64) -> I64`
    FromGeneric(Space),
    /// `(I64) -> Pred`
    IsInSpace(Space),

    /// `(address) -> elements`. An address is `I64`, or `I32` in [`Space::Shared`].
    Load(Access),
    /// `(address, elements) -> ()`
    Store(Access),
    /// `(address, operand) -> old`; `(address, expected, new) -> old` to compare and swap.
    Atomic(AtomicOp, Access),
    Fence(Order, Scope),

    /// `(id: I32, threads: I32)`, then a `Pred` if it reduces. Zero threads means the whole block.
    Barrier(Barrier),
    /// The first argument is the `I32` mask of lanes that must all arrive, unless they have exited.
    Warp(WarpOp),
    /// `() -> I32`
    ActiveMask,
    /// `(Pred) -> Pred`: true if the argument is, and perhaps if it is in a neighbouring thread. A
    /// vector of threads can so take a rare path together, and the usual one without a mask.
    AnyNearby,
    /// `() -> ()`: the thread goes on once all that its block has launched is complete.
    WaitForChildren,

    Call(FuncId),
    /// `(function address, arguments)`
    CallIndirect(Arc<Signature>),
    Runtime(RuntimeCall),
    Native(Arc<Native>),

    /// Reads a variable. `passes::promote_variables` removes every `Get` and `Set`.
    Get(Variable),
    Set(Variable),
    /// `(value) -> ()`: keeps a value while the thread is suspended. An engine decides where.
    Save(Slot),
    /// `() -> value`
    Restore(Slot),
}

/// A place for one value of a suspended thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(u32);
entity_impl!(Slot, "slot");

/// What a pass may do with an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Effects {
    /// A function of its arguments and the thread: it may be moved, repeated, merged or dropped.
    Pure,
    /// It depends on when it runs, but may be dropped if its results are unused.
    Reads,
    /// It stays where it is.
    Ordered,
    /// It stays where it is, and waits for or talks to other threads.
    Convergent,
}

impl Op {
    pub fn effects(&self) -> Effects {
        use Op::*;
        match self {
            Int(_) | Float(_) | Compare(_) | FloatCompare(_) | Select | Cast(_) | Pack | Low
            | High | Special(_) | GlobalAddress(_) | LocalAddress(_) | ParamAddress(_)
            | FunctionAddress(_) | ToGeneric(_) | FromGeneric(_) | IsInSpace(_) => Effects::Pure,
            Load(access) if access.space == Space::Param => Effects::Pure,
            Load(access) if access.order == Order::Weak => Effects::Reads,
            Get(_) | Restore(_) | ActiveMask | AnyNearby => Effects::Reads,
            Load(_) | Store(_) | Atomic(..) | Fence(..) | Set(_) | Save(_) => Effects::Ordered,
            Barrier(_) | Warp(_) | WaitForChildren | Call(_) | CallIndirect(_) => {
                Effects::Convergent
            }
            Runtime(call) => call.effects,
            Native(native) => native.effects,
        }
    }

    /// The memory access that this operation makes through its first argument.
    pub fn access(&self) -> Option<&Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) => Some(access),
            _ => None,
        }
    }
}

/// `And`, `Or` and `Xor` also take `Pred`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    MulHiS,
    MulHiU,
    /// Division and remainder by zero give all ones. The least value over -1 wraps.
    DivS,
    DivU,
    RemS,
    RemU,
    And,
    Or,
    Xor,
    /// A shift's count is an `I32`, and is clamped to the width.
    Shl,
    ShrS,
    ShrU,
    MinS,
    MinU,
    MaxS,
    MaxU,
    /// One argument.
    Abs,
    /// One argument.
    Reverse,
    /// One argument; the result is an `I32`.
    CountOnes,
    /// One argument; the result is an `I32`.
    LeadingZeros,
}

/// IEEE 754 operations that round to nearest and keep denormals. A NaN's bits are unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    /// `fusable`: PTX gave no rounding suffix, so a multiply and an add may become one.
    Add {
        fusable: bool,
    },
    Sub {
        fusable: bool,
    },
    Mul {
        fusable: bool,
    },
    Div,
    Fma,
    Sqrt,
    Neg,
    Abs,
    /// A number wins over a NaN, and -0 is less than +0.
    Min,
    Max,
    Floor,
    Ceil,
    Truncate,
    RoundEven,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntCompare {
    Eq,
    Ne,
    LtS,
    LeS,
    GtS,
    GeS,
    LtU,
    LeU,
    GtU,
    GeU,
}

impl IntCompare {
    /// The comparison that holds whenever this one does not.
    pub fn negated(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::LtS => Self::GeS,
            Self::LeS => Self::GtS,
            Self::GtS => Self::LeS,
            Self::GeS => Self::LtS,
            Self::LtU => Self::GeU,
            Self::LeU => Self::GtU,
            Self::GtU => Self::LeU,
            Self::GeU => Self::LtU,
        }
    }

    /// The comparison that gives the same result with its arguments swapped.
    pub fn mirrored(self) -> Self {
        use IntCompare::*;
        match self {
            Eq | Ne => self,
            LtS => GtS,
            LeS => GeS,
            GtS => LtS,
            GeS => LeS,
            LtU => GtU,
            LeU => GeU,
            GtU => LtU,
            GeU => LeU,
        }
    }
}

/// PTX's names: a final `u` makes the result true if either argument is a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatCompare {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Equ,
    Neu,
    Ltu,
    Leu,
    Gtu,
    Geu,
    Num,
    Nan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cast {
    /// Also from `Pred`.
    ZeroExtend,
    SignExtend,
    Truncate,
    /// Between an integer and a float of the same width.
    Bits,
    /// Between `F32` and `F64`, to nearest.
    Float,
    SignedToFloat,
    UnsignedToFloat,
    /// Towards zero, saturating, to `I32` or `I64`. A NaN gives zero from `F32` to `I32`, and
    /// otherwise only the top bit, as on a GPU.
    FloatToSigned,
    FloatToUnsigned,
    /// `I16` to `F32`.
    HalfToFloat,
    /// `F32` to `I16`, to nearest.
    FloatToHalf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    X,
    Y,
    Z,
}

/// A special register that is fixed for a thread's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    ThreadIdx(Axis),
    BlockDim(Axis),
    BlockIdx(Axis),
    GridDim(Axis),
    Lane,
    /// The thread's index in its block, counted along x, then y, then z.
    ThreadRank,
    DynamicSharedBytes,
}

/// How memory is read or written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// The size in memory of one element. A wider integer value is extended or truncated.
    pub element_bytes: u8,
    /// More than one for `.v2`, `.v4` and `.v8`.
    pub elements: u8,
    /// Whether a load extends the sign.
    pub signed: bool,
    pub order: Order,
    pub scope: Scope,
    /// `.nc`: nothing writes the location while the grid runs.
    pub read_only: bool,
    /// Cache operators and eviction hints as PTX spells them, such as `.cg`.
    pub hints: Option<Arc<str>>,
}

impl Access {
    /// A weak access to one element.
    pub fn plain(space: Space, bytes: u32) -> Self {
        Self {
            space,
            element_bytes: bytes as u8,
            elements: 1,
            signed: false,
            order: Order::Weak,
            scope: Scope::Device,
            read_only: false,
            hints: None,
        }
    }

    /// The whole access's size, which is also the alignment that it needs.
    pub fn bytes(&self) -> u32 {
        u32::from(self.element_bytes) * u32::from(self.elements)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Order {
    Weak,
    Volatile,
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
    Sequential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scope {
    Block,
    Cluster,
    Device,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    /// Integers, `F32` or `F64`.
    Add,
    And,
    Or,
    Xor,
    MinS,
    MinU,
    MaxS,
    MaxU,
    Inc,
    Dec,
    Exchange,
    CompareAndSwap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Barrier {
    Sync,
    /// Counts the thread as arrived, and does not wait.
    Arrive,
    /// `-> I32`
    Count,
    /// `-> Pred`
    All,
    /// `-> Pred`
    Any,
}

/// The exchanges that PTX's warp instructions are made of. Lowering leaves those native.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WarpOp {
    /// `(mask) -> ()`
    Sync,
    /// `(mask, Pred) -> I32`: the lanes of the mask that took part and passed true.
    Ballot,
    /// `(mask, I32, lane: I32) -> I32`: what the lane, modulo 32, passed.
    ReadLane,
    /// `(mask, I32 or I64) -> I32`: the lanes of the mask that passed the same value.
    Match,
    /// `(mask, I32) -> I32`, with `Add`, `And`, `Or`, `Xor`, a minimum or a maximum.
    Reduce(IntOp),
}

/// A call to a function that the engine provides, such as `vprintf` or a child launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RuntimeCall {
    pub name: Arc<str>,
    /// Below [`Effects::Ordered`], threads that pass the same arguments at the same time get the
    /// same results, so one call may serve them all.
    pub effects: Effects,
}
