//! Instructions that steer a GPU's caches, scheduler or clusters, and leave a CPU little to do.

use warpnest_ir::{Barrier, Op, Type};

use crate::instruction::Instruction;

pub(super) fn nothing(instruction: &Instruction) -> Option<()> {
    instruction.ignore(|_| true);
    Some(())
}

/// `fence.proxy` and its kin order kinds of access that are all the same here.
pub(super) fn fence(instruction: &Instruction) -> Option<()> {
    let is_idle = |modifier: &String| modifier.starts_with("proxy") || modifier == "mbarrier_init";
    instruction.native.modifiers.iter().any(is_idle).then(|| nothing(instruction))?
}

/// `createpolicy`, whose result only cache hints take, and `getctarank`.
pub(super) fn zero(instruction: &Instruction) -> Option<()> {
    nothing(instruction)?;
    instruction.set(instruction.emitter.word(0))
}

/// `mapa`: the only block of a cluster is the thread's own.
pub(super) fn map_address(instruction: &Instruction) -> Option<()> {
    nothing(instruction)?;
    instruction.set(instruction.source(1, instruction.ty()?.whole())?)
}

/// `barrier.cluster`, for a cluster of one block: all its threads arrive before any has waited.
pub(super) fn cluster_barrier(instruction: &Instruction) -> Option<()> {
    instruction.has("cluster").then_some(())?;
    if instruction.has("wait") {
        let zero = instruction.emitter.constant(Type::I32, 0);
        instruction.emitter.inst(Op::Barrier(Barrier::Sync), &[zero, zero], &[]);
    }
    nothing(instruction)
}
