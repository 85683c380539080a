//! The video instructions: arithmetic on selected bytes and halves, one at a time or side by side.

use warpnest_ir::{Cast, IntOp, Operand, Type};

use super::bits::limit_count;
use super::comparisons::integer_relation;
use super::conversions::saturate;
use crate::data_type::{DataType, Kind};
use crate::instruction::Instruction;
use crate::term::Term;

/// The types of the destination and of the two main sources. A comparison names only the latter.
fn types(instruction: &Instruction) -> Option<[DataType; 3]> {
    match instruction.types[..] {
        [a, b] => Some([DataType { kind: Kind::Unsigned, ..a }, a, b]),
        [d, a, b] => Some([d, a, b]),
        _ => None,
    }
}

/// An operand without its selector, and the selector's element width and digits, the lowest first.
fn split(operand: &Operand) -> Option<(&Operand, u32, Vec<u32>)> {
    let Operand::Selected(inner, selector) = operand else {
        return Some((operand, 32, Vec::new()));
    };
    let (unit, digits) = selector.split_at_checked(1)?;
    let digits = digits.chars().rev().map(|digit| digit.to_digit(8)).collect::<Option<_>>()?;
    Some((inner, if unit == "b" { 8 } else { 16 }, digits))
}

/// An operand, and the offset and width of the one part that it selects.
fn part(operand: &Operand) -> Option<(&Operand, u32, u32)> {
    let (inner, bits, digits) = split(operand)?;
    let offset = digits.first().unwrap_or(&0) * bits;
    (offset < 32).then_some((inner, offset, bits))
}

/// The selected part of a source, as an `I64`.
fn scalar_source<'e>(
    instruction: &Instruction<'e>,
    index: usize,
    ty: DataType,
) -> Option<Term<'e>> {
    let (inner, offset, bits) = part(instruction.operand(index)?)?;
    let field = instruction.read(inner, Type::I32)?.field(offset, bits, ty.is_signed());
    Some(field.resize(Type::I64, ty.is_signed()))
}

/// The operation itself, on signed integers that are wide enough for its result.
fn compute<'e>(instruction: &Instruction<'e>, a: Term<'e>, b: Term<'e>) -> Option<Term<'e>> {
    let count = || limit_count(instruction, b.to(Type::I32));
    Some(match instruction.opcode().trim_end_matches(['2', '4']) {
        "vadd" => a + b,
        "vsub" => a - b,
        "vabsdiff" => (a - b).abs(),
        "vavrg" => (a + b + 1).unless((a + b).less(0), a + b).shift_right(1, true),
        "vmin" => a.min(b),
        "vmax" => a.max(b),
        "vshl" => (a << count()?).field(0, 34, true),
        "vshr" => a.shift_right(count()?, true),
        _ => a.compare(integer_relation(instruction, true)?, b).cast(Cast::ZeroExtend, a.ty()),
    })
}

/// Applies `.sat`, for a destination part of type `to`.
fn clamp<'e>(instruction: &Instruction<'e>, result: Term<'e>, to: DataType) -> Term<'e> {
    if !instruction.has("sat") {
        return result;
    }
    let from = DataType { kind: Kind::Signed, bits: result.ty().bits(), packed: false };
    saturate(result, from, to).resize(result.ty(), to.is_signed())
}

fn merge<'e>(base: Term<'e>, field: Term<'e>, offset: u32, bits: u32) -> Term<'e> {
    base.blend(field << offset, (u32::MAX >> (32 - bits)) << offset)
}

pub(super) fn scalar(instruction: &Instruction) -> Option<()> {
    let [to, a_type, b_type] = types(instruction)?;
    let (a, b) = (scalar_source(instruction, 1, a_type)?, scalar_source(instruction, 2, b_type)?);
    let (destination, offset, bits) = part(instruction.operand(0)?)?;
    let mut result = clamp(instruction, compute(instruction, a, b)?, DataType { bits, ..to });
    let secondary = [("add", IntOp::Add), ("min", IntOp::MinS), ("max", IntOp::MaxS)];
    if let Some(op) = instruction.choice(&secondary) {
        result = result.int(op, scalar_source(instruction, 3, to)?);
    }
    result = result.to(Type::I32);
    if bits < 32 {
        result = merge(instruction.word(3)?, result, offset, bits);
    }
    instruction.write(destination, result)
}

/// `vmad`, without negated operands.
pub(super) fn multiply_add(instruction: &Instruction) -> Option<()> {
    let [_, a_type, b_type] = types(instruction)?;
    let to = if a_type.is_signed() { a_type } else { b_type };
    let (a, b) = (scalar_source(instruction, 1, a_type)?, scalar_source(instruction, 2, b_type)?);
    // A GPU takes every whole word as signed, whatever the manual says.
    let wide = DataType { kind: Kind::Signed, bits: 64, packed: false };
    let [a, b] = [a, b].map(|own| own.field(0, 32, true));
    let sum = a * b + scalar_source(instruction, 3, wide)? + u32::from(instruction.has("po"));
    let scale = instruction.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0);
    let scaled = sum.shift_right(scale, true);
    instruction.set(if instruction.has("sat") { saturate(scaled, wide, to) } else { scaled })
}

/// The forms that end in 2 or 4.
pub(super) fn parallel(instruction: &Instruction) -> Option<()> {
    let count = if instruction.opcode().ends_with('2') { 2 } else { 4 };
    let bits = 32 / count;
    let [to, a_type, b_type] = types(instruction)?;
    let [d, a, b] = [0, 1, 2].map(|index| split(instruction.operand(index)?));
    let ((destination, _, written), (a, _, a_order), (b, _, b_order)) = (d?, a?, b?);
    let words = [instruction.read(a, Type::I32)?, instruction.read(b, Type::I32)?];
    let element = |order: &[u32], index: u32, default: u32, ty: DataType| {
        let chosen = order.get(index as usize).copied().unwrap_or(default);
        let word = words.get((chosen / count) as usize)?;
        Some(word.field(chosen % count * bits, bits, ty.is_signed()))
    };
    let accumulates = instruction.has("add");
    let mut result = instruction.word(3)?;
    for index in (0..count).filter(|index| written.is_empty() || written.contains(index)) {
        let a = element(&a_order, index, index, a_type)?;
        let b = element(&b_order, index, count + index, b_type)?;
        let own = clamp(instruction, compute(instruction, a, b)?, DataType { bits, ..to });
        result = if accumulates { result + own } else { merge(result, own, index * bits, bits) };
    }
    instruction.write(destination, result)
}
