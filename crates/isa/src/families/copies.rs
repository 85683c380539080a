//! Asynchronous copies. Each is done at once, so there is never anything to wait for.

use warpnest_ir::{Operand, Order, Scope, Space, Type};

use super::mbarrier;
use super::memory::{Place, ignore_cache_hints, spaces};
use crate::instruction::Instruction;
use crate::term::Term;

pub(super) fn copy(instruction: &Instruction) -> Option<()> {
    instruction.has("async").then_some(())?;
    ignore_cache_hints(instruction);
    let is_bulk = instruction.has("bulk");
    if ["commit_group", "wait_group", "wait_all", "prefetch"].iter().any(|m| instruction.has(m)) {
        instruction.ignore(|_| true);
        return Some(());
    }
    if instruction.has("mbarrier") && instruction.has("arrive") {
        let barrier = Place::ordered(instruction, 0, (Order::Release, Scope::Block))?;
        // Otherwise the instruction raises the count that its own arrival then lowers.
        if instruction.has("noinc") {
            mbarrier::arrive_once(barrier);
        }
        return Some(());
    }
    let [to, from] = spaces(instruction)[..] else { return None };
    let (to, from) = (Place::weak(instruction, 0, to)?, Place::weak(instruction, 1, from)?);
    if is_bulk { copy_bulk(instruction, to, from) } else { copy_small(instruction, to, from) }
}

/// Copies 4, 8 or 16 bytes, of which only the first may come from the source; the rest are zero.
fn copy_small<'e>(instruction: &Instruction<'e>, to: Place<'e>, from: Place<'e>) -> Option<()> {
    let emitter = instruction.emitter;
    let size = instruction.word(2)?;
    let words = size.as_constant().filter(|bytes| matches!(bytes, 4 | 8 | 16))? as usize / 4;
    let has_policy = instruction.native.has("L2::cache_hint");
    let taken = match instruction.operand(3) {
        _ if instruction.operand_count() - usize::from(has_policy) == 3 => size,
        Some(Operand::Literal(_)) => instruction.word(3)?,
        _ => instruction
            .word(3)
            .or_else(|| Some(size.unless(instruction.source(3, Type::Pred)?, 0)))?,
    };
    emitter.when(!taken.below(size), || to.store(4, &from.load(4, words)));
    emitter.when(taken.below(size), || {
        to.store(4, &vec![emitter.word(0); words]);
        copy_pieces(to, from, taken, (1, 1));
    });
    Some(())
}

fn copy_bulk<'e>(instruction: &Instruction<'e>, to: Place<'e>, from: Place<'e>) -> Option<()> {
    let size = instruction.word(2)?;
    copy_pieces(to, from, size, (8, 2));
    if instruction.has("mbarrier::complete_tx::bytes") {
        let barrier = Place::weak(instruction, 3, Space::Shared)?;
        mbarrier::deliver(Place { order: Order::Release, scope: Scope::Block, ..barrier }, size);
        return Some(());
    }
    instruction.has("bulk_group").then_some(())
}

/// Copies `size` bytes in a loop, `count` elements of `bytes` each at a time.
fn copy_pieces<'e>(to: Place<'e>, from: Place<'e>, size: Term<'e>, (bytes, count): (u32, usize)) {
    size.emitter.when(size.differs(0), || {
        size.emitter.repeat(size.like(0), |offset| {
            to.offset(offset).store(bytes, &from.offset(offset).load(bytes, count));
            let next = offset + bytes * count as u32;
            (next, next.below(size))
        });
    });
}
