//! Barrier objects in shared memory. Each is one 64-bit word, changed by compare-and-swap, so a
//! wait is an ordinary loop that polls memory. The token that an arrival gives is the old word.

use warpnest_ir::{Operand, Order, Scope, Type};

use super::memory::Place;
use crate::instruction::Instruction;
use crate::term::Term;

/// A part of the word.
#[derive(Clone, Copy)]
struct Field {
    offset: u32,
    bits: u32,
}

/// Arrivals that the current phase still lacks.
const PENDING: Field = Field { offset: 0, bits: 20 };
/// Arrivals that each later phase needs.
const EXPECTED: Field = Field { offset: 20, bits: 20 };
const PHASE: Field = Field { offset: 40, bits: 1 };
/// Bytes that copies still owe. This may be negative, so it is last, where a borrow does no harm.
const OWED: Field = Field { offset: 41, bits: 23 };

impl Field {
    fn of(self, word: Term<'_>) -> Term<'_> {
        word.field(self.offset, self.bits, false)
    }

    /// What adds `count` to this field.
    fn units(self, count: Term<'_>) -> Term<'_> {
        count.to(Type::I64) << self.offset
    }
}

/// Adds to the word, and starts the next phase if that completes this one.
fn advance<'e>(barrier: Place<'e>, change: Term<'e>) -> Term<'e> {
    barrier.update(Type::I64, |old| {
        let new = old + change;
        let is_complete = (PENDING.of(new) | OWED.of(new)).equals(0);
        new.unless(is_complete, (new | EXPECTED.of(new)) ^ PHASE.units(new.like(1)))
    })
}

/// Counts one arrival, for a copy that is done.
pub(super) fn arrive_once(barrier: Place<'_>) {
    advance(barrier, barrier.address.emitter.constant(Type::I64, u64::MAX));
}

/// Counts bytes that a copy has delivered.
pub(super) fn deliver<'e>(barrier: Place<'e>, bytes: Term<'e>) {
    advance(barrier, -OWED.units(bytes));
}

pub(super) fn operate(instruction: &Instruction) -> Option<()> {
    let action = instruction.native.modifiers.first()?.as_str();
    instruction.has(action);
    if action == "pending_count" {
        return instruction.set(PENDING.of(instruction.source(1, Type::I64)?));
    }
    let index = usize::from(!matches!(instruction.operand(0)?, Operand::Address(_)));
    let barrier = |order| Place::ordered(instruction, index, (order, Scope::Block));
    let count = || instruction.word(index + 1);
    match action {
        "init" => {
            let word = PENDING.units(count()?) | EXPECTED.units(count()?);
            barrier(Order::Relaxed)?.store(8, &[word]);
        }
        "inval" => _ = barrier(Order::Relaxed)?,
        "expect_tx" => _ = advance(barrier(Order::Relaxed)?, OWED.units(count()?)),
        "complete_tx" => deliver(barrier(Order::Relaxed)?, count()?),
        "arrive" | "arrive_drop" => arrive(instruction, barrier(Order::Release)?, count())?,
        "test_wait" | "try_wait" => {
            let awaited = match instruction.has("parity") {
                true => count()?.to(Type::I64) & 1,
                false => PHASE.of(instruction.source(2, Type::I64)?),
            };
            let word = barrier(Order::Acquire)?.load(8, 1)[0];
            instruction.set(PHASE.of(word).differs(awaited))?;
        }
        _ => return None,
    }
    Some(())
}

fn arrive<'e>(
    instruction: &Instruction<'e>,
    barrier: Place<'e>,
    count: Option<Term<'e>>,
) -> Option<()> {
    // This only promises that the arrival is not the last.
    instruction.has("noComplete");
    let (zero, one) = (instruction.emitter.word(0), instruction.emitter.word(1));
    let (arrivals, bytes) = match instruction.has("expect_tx") {
        true => (one, count?),
        false => (count.unwrap_or(one), zero),
    };
    let leaving = if instruction.has("arrive_drop") { arrivals } else { zero };
    let change = OWED.units(bytes) - PENDING.units(arrivals) - EXPECTED.units(leaving);
    instruction.set(advance(barrier, change))
}
