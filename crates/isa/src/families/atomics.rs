//! Atomic operations on 16-bit floats and on vectors. As PTX allows, a vector is updated one
//! element at a time.

use warpnest_ir::{AtomicOp, Order, Scope};

use super::memory::{Place, ignore_cache_hints};
use crate::float::{Format, Rounding};
use crate::instruction::{Instruction, elements};
use crate::term::Term;

/// `atom` and `red`.
pub(super) fn update<'e>(instruction: &Instruction<'e>) -> Option<()> {
    let ty = instruction.ty()?;
    let format = ty.format()?;
    ignore_cache_hints(instruction);
    instruction.ignore(|modifier| matches!(modifier, "noftz" | "v2" | "v4" | "v8"));
    let combine = instruction.choice::<fn(Term<'e>, Term<'e>) -> Term<'e>>(&[
        ("add", |a, b| a + b),
        ("min", Term::min),
        ("max", Term::max),
    ])?;
    let has_result = instruction.opcode() == "atom";
    let address_index = usize::from(has_result);
    let first = Place::ordered(instruction, address_index, (Order::Relaxed, Scope::Device))?;
    for (index, operand) in elements(instruction.operand(address_index + 1)?).iter().enumerate() {
        let place = first.offset(instruction.emitter.word(index as u32 * ty.whole().bytes()));
        let operand = instruction.read(operand, ty.whole())?;
        let old = match format {
            Format::F32 | Format::F64 => place.atomic(AtomicOp::Add, &[operand]),
            _ => place.update(ty.whole(), |old| {
                let pairs = ty.unpack(old).into_iter().zip(ty.unpack(operand));
                let exact = pairs.map(|(a, b)| combine(format.widen(a), format.widen(b)));
                let new: Vec<_> = exact.map(|x| format.narrow(x, Rounding::Nearest)).collect();
                ty.pack(&new).expect("as many elements as were unpacked")
            }),
        };
        if has_result {
            instruction.write(elements(instruction.operand(0)?).get(index)?, old)?;
        }
    }
    Some(())
}
