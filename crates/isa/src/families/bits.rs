//! Bit fields, funnel shifts, byte permutations and logic. These lean on the core's shifts, whose
//! count is clamped to the width.

use warpnest_ir::{IntOp, Op, Type};

use super::comparisons::LOGIC;
use crate::instruction::Instruction;
use crate::term::Term;

/// The lowest `count` bits of a value of type `ty`.
fn low_mask(count: Term<'_>, ty: Type) -> Term<'_> {
    !(count.emitter.constant(ty, u64::MAX) << count)
}

/// A source that counts bits, as `.clamp` or `.wrap` limits it.
pub(super) fn limit_count<'e>(instruction: &Instruction<'e>, count: Term<'e>) -> Option<Term<'e>> {
    let (op, limit) =
        instruction.choice(&[("clamp", (IntOp::MinU, 32)), ("wrap", (IntOp::And, 31))])?;
    Some(count.int(op, limit))
}

/// The lowest `count` bits, extended; zero if there are none.
fn extend<'e>(value: Term<'e>, count: Term<'e>, signed: bool) -> Term<'e> {
    if !signed {
        return value & low_mask(count, value.ty());
    }
    let unused = (count.like(value.ty().bits()) - count).max(0);
    (value << unused).shift_right(unused, true)
}

/// A field's position or length. PTX allows up to 255; beyond that this does what a GPU does.
fn field_count<'e>(instruction: &Instruction<'e>, index: usize) -> Option<Term<'e>> {
    let limit = if instruction.ty()?.bits == 64 { IntOp::MinU } else { IntOp::And };
    Some(instruction.word(index)?.int(limit, 0xff))
}

/// `bfe`
pub(super) fn extract(instruction: &Instruction) -> Option<()> {
    let ty = instruction.ty()?;
    let (position, length) = (field_count(instruction, 2)?, field_count(instruction, 3)?);
    let shifted = instruction.source(1, ty.whole())?.shift_right(position, ty.is_signed());
    instruction.set(extend(shifted, length, ty.is_signed()))
}

/// `bfi`
pub(super) fn insert(instruction: &Instruction) -> Option<()> {
    let ty = instruction.ty()?.whole();
    let (position, length) = (field_count(instruction, 3)?, field_count(instruction, 4)?);
    let (field, base) = (instruction.source(1, ty)?, instruction.source(2, ty)?);
    instruction.set(base.blend(field << position, low_mask(length, ty) << position))
}

/// `bfind`
pub(super) fn find_highest(instruction: &Instruction) -> Option<()> {
    let ty = instruction.ty()?;
    let [mut value] = instruction.sources(ty.whole())?;
    if ty.is_signed() {
        value = value ^ value.shift_right(ty.bits, true);
    }
    let zeros = value.leading_zeros();
    instruction.set(match instruction.has("shiftamt") {
        true => zeros.unless(value.equals(0), -1),
        false => zeros.like(ty.bits - 1) - zeros,
    })
}

/// `bmsk`
pub(super) fn mask(instruction: &Instruction) -> Option<()> {
    let [position, length] = instruction.sources(Type::I32)?.map(|x| limit_count(instruction, x));
    instruction.set(low_mask(length?, Type::I32) << position?)
}

/// `szext`
pub(super) fn extend_low_bits(instruction: &Instruction) -> Option<()> {
    let [value, count] = instruction.sources(Type::I32)?;
    instruction.set(extend(value, limit_count(instruction, count)?, instruction.ty()?.is_signed()))
}

/// `fns`: the position of the n-th set bit, counted upwards or downwards from a base.
pub(super) fn find_nth(instruction: &Instruction) -> Option<()> {
    let [mask, base, offset] = instruction.sources(Type::I32)?;
    let downwards = offset.less(0);
    let mirror = offset.like(0).unless(downwards, 31);
    let mask = mask.unless(downwards, mask.unary(Op::Int(IntOp::Reverse), Type::I32));
    let start = base ^ mirror;
    let candidates = mask & (mask.like(-1).unless(offset.equals(0), 1) << start);
    let wanted = offset.abs().int(IntOp::MaxU, 1);
    // The answer is the greatest position that has fewer than `wanted` candidates below it.
    let position = [16, 8, 4, 2, 1].into_iter().fold(mask.like(0), |position, step| {
        let before = (candidates & low_mask(position + step, Type::I32)).count_ones();
        position.unless(before.below(wanted), position + step)
    });
    instruction.set((position ^ mirror).unless(candidates.count_ones().below(wanted), -1))
}

/// `shf`
pub(super) fn funnel_shift(instruction: &Instruction) -> Option<()> {
    let [low, high, count] = instruction.sources(Type::I32)?;
    let count = limit_count(instruction, count)?;
    let rest = count.like(32) - count;
    let (left, right) = instruction.choice(&[("l", (count, rest)), ("r", (rest, count))])?;
    instruction.set((high << left) | (low >> right))
}

/// For each of `prmt`'s modes, the ordinary selector that each value of two bits stands for.
const PERMUTATIONS: [(&str, u64); 6] = [
    ("f4e", 0x6543_5432_4321_3210),
    ("b4e", 0x0123_7012_6701_5670),
    ("rc8", 0x3333_2222_1111_0000),
    ("ecl", 0x3333_3222_3211_3210),
    ("ecr", 0x3210_2210_1110_0000),
    ("rc16", 0x3232_1010_3232_1010),
];

/// `prmt`
pub(super) fn permute(instruction: &Instruction) -> Option<()> {
    let [low, high, mut selector] = instruction.sources(Type::I32)?;
    if let Some(table) = instruction.choice(&PERMUTATIONS) {
        let table = instruction.emitter.constant(Type::I64, table);
        selector = (table >> ((selector & 3) << 4)).to(Type::I32);
    }
    let byte = |index: u32| {
        let choice = selector >> (4 * index);
        let byte = low.unless((choice & 4).differs(0), high) >> ((choice & 3) << 3);
        (byte.unless((choice & 8).differs(0), byte.field(7, 1, true)) & 0xff) << (8 * index)
    };
    instruction.set(byte(0) | byte(1) | byte(2) | byte(3))
}

/// The function of `inputs` that has this truth table; the first input is the index's top bit.
fn look_up<'e>(table: u64, inputs: &[Term<'e>], zero: Term<'e>) -> Term<'e> {
    let Some((&first, rest)) = inputs.split_first() else {
        return zero.like(-((table & 1) as i64));
    };
    let (clear, set) = (table, table >> (1 << rest.len()));
    // The Reed-Muller form: most of its terms are constants, which fold away.
    look_up(clear, rest, zero) ^ (first & look_up(clear ^ set, rest, zero))
}

/// `lop3`
pub(super) fn three_input_logic(instruction: &Instruction) -> Option<()> {
    let inputs = [instruction.word(1)?, instruction.word(2)?, instruction.word(3)?];
    let result = look_up(instruction.word(4)?.as_constant()?, &inputs, instruction.emitter.word(0));
    let Some(op) = instruction.choice(&LOGIC) else { return instruction.set(result) };
    instruction.set_pair(result, result.differs(0).int(op, instruction.source(5, Type::Pred)?))
}

/// `cnot`
pub(super) fn logical_not(instruction: &Instruction) -> Option<()> {
    let [value] = instruction.sources(instruction.ty()?.whole())?;
    instruction.set(value.like(0).unless(value.equals(0), 1))
}
