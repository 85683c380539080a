//! Exchanges between the lanes of a warp.

use warpnest_ir::{IntOp, Op, Special, Type, WarpOp};

use super::comparisons::LOGIC;
use super::integers::extreme_op;
use crate::instruction::Instruction;
use crate::term::Term;

/// The lanes that take part: the last operand of a `.sync` form, and else whichever are active.
fn members<'e>(instruction: &Instruction<'e>) -> Option<Term<'e>> {
    if instruction.has("sync") {
        instruction.word(instruction.operand_count().checked_sub(1)?)
    } else {
        Some(instruction.emitter.op(Op::ActiveMask, &[], Type::I32))
    }
}

fn ballot<'e>(members: Term<'e>, vote: Term<'e>) -> Term<'e> {
    members.emitter.op(Op::Warp(WarpOp::Ballot), &[members, vote], Type::I32)
}

/// The members that have not exited.
fn present(members: Term<'_>) -> Term<'_> {
    ballot(members, members.emitter.constant(Type::Pred, 1))
}

/// `bar.warp.sync`
pub(super) fn synchronize(instruction: &Instruction) -> Option<()> {
    instruction.has("warp").then_some(())?;
    instruction.emitter.inst(Op::Warp(WarpOp::Sync), &[members(instruction)?], &[]);
    Some(())
}

pub(super) fn shuffle(instruction: &Instruction) -> Option<()> {
    let emitter = instruction.emitter;
    let (value, control) = (instruction.word(1)?, instruction.word(3)?);
    let (lane, operand) = (emitter.special(Special::Lane), instruction.word(2)? & 31);
    let segment_bits = (control >> 8) & 31;
    let within_segment = |low_bits| (lane & segment_bits) | (!segment_bits & low_bits);
    let edge = within_segment(control & 31);
    let (source, is_outside) = if instruction.has("up") {
        (lane - operand, (lane - operand).less(edge))
    } else {
        let source = instruction.choice(&[
            ("down", lane + operand),
            ("bfly", lane ^ operand),
            ("idx", within_segment(operand)),
        ])?;
        (source, source.greater(edge))
    };
    let args = [members(instruction)?, value, source.unless(is_outside, lane)];
    instruction.set_pair(emitter.op(Op::Warp(WarpOp::ReadLane), &args, Type::I32), !is_outside)
}

pub(super) fn vote(instruction: &Instruction) -> Option<()> {
    let (members, vote) = (members(instruction)?, instruction.source(1, Type::Pred)?);
    let nobody = |vote| ballot(members, vote).equals(0);
    instruction.set(if instruction.has("ballot") {
        ballot(members, vote)
    } else if instruction.has("any") {
        !nobody(vote)
    } else if instruction.has("all") {
        nobody(!vote)
    } else {
        instruction.has("uni").then(|| nobody(vote) | nobody(!vote))?
    })
}

pub(super) fn find_equal(instruction: &Instruction) -> Option<()> {
    let members = members(instruction)?;
    let args = [members, instruction.source(1, instruction.ty()?.whole())?];
    let equal = instruction.emitter.op(Op::Warp(WarpOp::Match), &args, Type::I32);
    if instruction.choice(&[("any", true), ("all", false)])? {
        return instruction.set(equal);
    }
    let all_agree = equal.equals(present(members));
    instruction.set_pair(equal.like(0).unless(all_agree, equal), all_agree)
}

/// `redux`, on integers.
pub(super) fn reduce(instruction: &Instruction) -> Option<()> {
    let ty = instruction.ty().filter(|ty| ty.format().is_none())?;
    let op = match instruction.choice(&[("add", "add"), ("min", "min"), ("max", "max")]) {
        Some(name) => extreme_op(name, ty.is_signed()).unwrap_or(IntOp::Add),
        None => instruction.choice(&LOGIC)?,
    };
    let args = [members(instruction)?, instruction.word(1)?];
    instruction.set(instruction.emitter.op(Op::Warp(WarpOp::Reduce(op)), &args, Type::I32))
}

/// `elect` picks the lowest lane.
pub(super) fn elect(instruction: &Instruction) -> Option<()> {
    let present = present(members(instruction)?);
    let leader = (!present & (present - 1)).count_ones();
    instruction.set_pair(leader, leader.equals(instruction.emitter.special(Special::Lane)))
}
