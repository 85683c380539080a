//! Typed SSA for device code: lowering, linking, analyses, passes and printing.
//!
//! The IR describes what *one thread* does. It has a small set of core operations ([`Op`]); every
//! other PTX instruction stays [`Native`], which the GPU engine prints back and `warpnest-isa`
//! rewrites into core operations for the CPU. Nothing here knows LLVM or NVIDIA's driver.

pub mod analysis;
mod builder;
mod function;
mod module;
mod native;
mod op;
pub mod passes;
mod position;
mod types;

pub use builder::Builder;
pub use function::{
    Block, BlockData, Edge, Function, Inst, InstData, Local, LocalId, Terminator, Value, ValueDef,
    Values, Variable,
};
pub use module::{
    Declaration, FuncId, Global, GlobalId, Kernel, Module, Param, Relocation, Signature, Symbol,
    Symbols,
};
pub use native::{Literal, Native, Operand};
pub use op::{
    Access, AtomicOp, Axis, Barrier, Cast, Effects, FloatCompare, FloatOp, IntCompare, IntOp, Op,
    Order, RuntimeCall, Scope, Slot, Special, WarpOp,
};
pub use position::{Location, Position};
pub use types::{Space, Type};
