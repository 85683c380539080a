//! Loads and stores that say more than the core's do: a cache policy, a cluster, or 128 bits.

use warpnest_ir::{Order, Scope, Type};

use super::memory::{Place, ignore_cache_hints, ignore_vector_length};
use crate::instruction::{Instruction, elements};

fn place<'e>(instruction: &Instruction<'e>, index: usize) -> Option<Place<'e>> {
    ignore_cache_hints(instruction);
    ignore_vector_length(instruction);
    Place::ordered(instruction, index, (Order::Weak, Scope::Device))
}

pub(super) fn load(instruction: &Instruction) -> Option<()> {
    let (ty, place) = (instruction.ty()?, place(instruction, 1)?);
    if ty.whole() == Type::I128 {
        let halves = place.load(8, 2);
        return instruction.set(halves[0].pack(halves[1]));
    }
    let registers = elements(instruction.operand(0)?);
    let loaded = place.load(ty.bits / 8, registers.len());
    registers.iter().zip(loaded).try_for_each(|(register, element)| {
        instruction.write(register, element.field(0, ty.bits, ty.is_signed()))
    })
}

pub(super) fn store(instruction: &Instruction) -> Option<()> {
    let (ty, place) = (instruction.ty()?, place(instruction, 0)?);
    let registers = elements(instruction.operand(1)?).iter();
    let values: Vec<_> =
        registers.map(|own| instruction.read(own, ty.whole())).collect::<Option<_>>()?;
    match values[..] {
        [wide] if wide.ty() == Type::I128 => place.store(8, &wide.halves()),
        _ => place.store(ty.bits / 8, &values),
    }
    Some(())
}
