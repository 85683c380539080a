//! Atomic operations beyond the core's: on 16-bit floats, vectors and 128 bits, or with a cache
//! policy. As PTX allows, a vector is updated one element at a time.

use warpnest_ir::{AtomicOp, Effects, Order, Scope, Type};

use super::memory::{Place, ignore_cache_hints, ignore_vector_length};
use crate::calls;
use crate::data_type::DataType;
use crate::float::Rounding;
use crate::instruction::{Instruction, elements};
use crate::term::Term;

/// `atom` and `red`.
pub(super) fn update(instruction: &Instruction) -> Option<()> {
    let ty = instruction.ty()?;
    ignore_cache_hints(instruction);
    ignore_vector_length(instruction);
    instruction.has("noftz");
    let op = instruction.parsed(|name| AtomicOp::from_modifier(name, ty.is_signed())).pop()?;
    let has_result = instruction.opcode() == "atom";
    let at = usize::from(has_result);
    let first = Place::ordered(instruction, at, (Order::Relaxed, Scope::Device))?;
    for (index, operand) in elements(instruction.operand(at + 1)?).iter().enumerate() {
        let place = first.offset(instruction.emitter.word(index as u32 * ty.whole().bytes()));
        let mut operands = vec![instruction.read(operand, ty.whole())?];
        if op == AtomicOp::CompareAndSwap {
            operands.push(instruction.source(at + 2, ty.whole())?);
        }
        let old = match ty.bits {
            16 if ty.format().is_some() => update_halves(place, op, ty, operands[0])?,
            128 => exchange_wide(place, &operands),
            _ => place.atomic(op, &operands),
        };
        if has_result {
            instruction.write(elements(instruction.operand(0)?).get(index)?, old)?;
        }
    }
    Some(())
}

fn update_halves<'e>(
    place: Place<'e>,
    op: AtomicOp,
    ty: DataType,
    operand: Term<'e>,
) -> Option<Term<'e>> {
    let format = ty.format()?;
    let combine: fn(Term<'e>, Term<'e>) -> Term<'e> = match op {
        AtomicOp::Add => |a, b| a + b,
        AtomicOp::MinU => Term::min,
        AtomicOp::MaxU => Term::max,
        _ => return None,
    };
    Some(place.update(ty.whole(), |old| {
        let pairs = ty.unpack(old).into_iter().zip(ty.unpack(operand));
        let exact = pairs.map(|(a, b)| combine(format.widen(a), format.widen(b)));
        let new: Vec<_> = exact.map(|number| format.narrow(number, Rounding::Nearest)).collect();
        ty.pack(&new).expect("as many elements as were unpacked")
    }))
}

/// Stores the last operand, if memory equals any before it, under a lock. The lock is given back in
/// the round that took it, so that the other lanes of the warp get their turn.
fn exchange_wide<'e>(place: Place<'e>, operands: &[Term<'e>]) -> Term<'e> {
    let emitter = place.address.emitter;
    let (new, expected) = operands.split_last().expect("an atomic operation has an operand");
    let reading = Place { order: Order::Acquire, ..place };
    let writing = Place { order: Order::Release, ..place };
    let old = [(); 2].map(|()| emitter.variable(Type::I64));
    let read_old =
        || old.iter().zip(reading.load(8, 2)).for_each(|(&own, half)| emitter.set(own, half));
    // A bad address must fault before the lock is held.
    read_old();
    emitter.repeat(emitter.word(0), |unchanged| {
        let was_held = emitter.call(calls::TRY_LOCK, Effects::Ordered, &[], Type::I32).differs(0);
        emitter.when(!was_held, || {
            read_old();
            let pairs = expected.iter().flat_map(|wide| wide.halves().into_iter().zip(old));
            let matches =
                pairs.fold(!was_held, |all, (half, own)| all & half.equals(emitter.get(own)));
            emitter.when(matches, || writing.store(8, &new.halves()));
            emitter.call(calls::UNLOCK, Effects::Ordered, &[], Type::I32);
        });
        (unchanged, was_held)
    });
    emitter.get(old[0]).pack(emitter.get(old[1]))
}
