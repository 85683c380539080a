//! Integer arithmetic beyond the core: carries, saturation, packed halves and dot products.

use warpnest_ir::{Cast, IntCompare, IntOp, Type, Variable};

use super::conversions::saturate;
use crate::data_type::DataType;
use crate::instruction::Instruction;
use crate::term::Term;

fn carry_flag(instruction: &Instruction) -> Variable {
    let flag =
        instruction.shared.carry.get().unwrap_or_else(|| instruction.emitter.variable(Type::Pred));
    instruction.shared.carry.set(Some(flag));
    flag
}

/// `a + b` or `a - b`, as the opcode says, with the carry flag and `.sat` if they are asked for.
fn accumulate<'e>(instruction: &Instruction<'e>, a: Term<'e>, b: Term<'e>) -> Option<Term<'e>> {
    let (emitter, ty) = (instruction.emitter, instruction.ty()?);
    let subtracts = instruction.opcode().starts_with("sub");
    let op = if subtracts { IntOp::Sub } else { IntOp::Add };
    if instruction.has("sat") {
        let exact = a.resize(Type::I64, true).int(op, b.resize(Type::I64, true));
        return (ty.bits == 32).then(|| saturate(exact, DataType { bits: 64, ..ty }, ty));
    }
    // As in the hardware, a subtraction adds the complement, and leaves a carry unless it borrows.
    let mut result = a.int(op, b);
    let mut carry = if subtracts { !a.below(b) } else { result.below(a) };
    if matches!(instruction.opcode(), "addc" | "subc" | "madc") {
        let incoming = emitter.get(carry_flag(instruction));
        let extra = if subtracts { !incoming } else { incoming };
        let wraps = extra & result.equals(if subtracts { 0 } else { -1 });
        result = result.int(op, extra.cast(Cast::ZeroExtend, a.ty()));
        carry = carry ^ wraps;
    }
    if instruction.has("cc") {
        emitter.set(carry_flag(instruction), carry);
    }
    Some(result)
}

/// `add`, `addc`, `sub` and `subc`.
pub(super) fn add(instruction: &Instruction) -> Option<()> {
    instruction.map_elements(instruction.ty()?, |operands| match *operands {
        [a, b] => accumulate(instruction, a, b),
        _ => None,
    })
}

/// `mad`, `madc`, `mul24` and `mad24`.
pub(super) fn multiply(instruction: &Instruction) -> Option<()> {
    let ty = instruction.ty()?;
    let (a, b) = (instruction.source(1, ty.whole())?, instruction.source(2, ty.whole())?);
    let is_high = instruction.choice(&[("lo", false), ("hi", true)])?;
    let high = if ty.is_signed() { IntOp::MulHiS } else { IntOp::MulHiU };
    let product = match (instruction.opcode().ends_with("24"), is_high) {
        (false, false) => a * b,
        (false, true) => a.int(high, b),
        (true, false) => a.field(0, 24, ty.is_signed()) * b.field(0, 24, ty.is_signed()),
        (true, true) => (a << 8).int(high, b << 8),
    };
    instruction.set(match instruction.opcode() {
        "mul24" => product,
        _ => accumulate(instruction, product, instruction.source(3, ty.whole())?)?,
    })
}

/// `min` and `max`.
pub(super) fn extreme(instruction: &Instruction) -> Option<()> {
    let ty = instruction.ty()?;
    let op = extreme_op(instruction.opcode(), ty.is_signed())?;
    instruction.map_elements(ty, |operands| {
        let &[a, b] = operands else { return None };
        Some(if instruction.has("relu") { a.int(op, b).max(0) } else { a.int(op, b) })
    })
}

pub(super) fn extreme_op(name: &str, signed: bool) -> Option<IntOp> {
    match (name, signed) {
        ("min", true) => Some(IntOp::MinS),
        ("min", false) => Some(IntOp::MinU),
        ("max", true) => Some(IntOp::MaxS),
        ("max", false) => Some(IntOp::MaxU),
        _ => None,
    }
}

/// `sad`
pub(super) fn add_distance(instruction: &Instruction) -> Option<()> {
    let ty = instruction.ty()?;
    let [a, b, c] = instruction.sources(ty.whole())?;
    let is_less = a.compare(if ty.is_signed() { IntCompare::LtS } else { IntCompare::LtU }, b);
    instruction.set(c + (a - b).unless(is_less, b - a))
}

/// `dp4a` and `dp2a`.
pub(super) fn dot_product(instruction: &Instruction) -> Option<()> {
    let [a_type, b_type] = instruction.types[..] else { return None };
    let [a, b, c] = instruction.sources(Type::I32)?;
    let (a_bits, first_byte) = match instruction.opcode() {
        "dp4a" => (8, 0),
        _ => (16, instruction.choice(&[("lo", 0), ("hi", 2)])?),
    };
    instruction.set((0..32 / a_bits).fold(c, |sum, index| {
        let byte = b.field((first_byte + index) * 8, 8, b_type.is_signed());
        sum + a.field(index * a_bits, a_bits, a_type.is_signed()) * byte
    }))
}
