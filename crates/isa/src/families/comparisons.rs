//! Comparisons and selections.

use warpnest_ir::{FloatCompare, IntCompare, IntOp, Type};

use super::floats::Mode;
use crate::data_type::DataType;
use crate::instruction::Instruction;
use crate::term::Term;

pub(super) const LOGIC: [(&str, IntOp); 3] =
    [("and", IntOp::And), ("or", IntOp::Or), ("xor", IntOp::Xor)];

pub(super) fn integer_relation(instruction: &Instruction, signed: bool) -> Option<IntCompare> {
    instruction.parsed(|modifier| IntCompare::from_modifier(modifier, signed)).pop()
}

/// Compares each element of the first two sources.
fn compare<'e>(instruction: &Instruction<'e>, ty: DataType) -> Option<Vec<Term<'e>>> {
    let [a, b] = [1, 2].map(|index| Some(ty.unpack(instruction.source(index, ty.whole())?)));
    let compare = |(a, b): (Term<'e>, Term<'e>)| match ty.format() {
        Some(format) => {
            let mode = Mode::new(instruction, format);
            let relation = instruction.parsed(FloatCompare::from_modifier).pop()?;
            Some(mode.input(a).float_compare(relation, mode.input(b)))
        }
        None => Some(a.compare(integer_relation(instruction, ty.is_signed())?, b)),
    };
    a?.into_iter().zip(b?).map(compare).collect()
}

/// Combines an outcome with the third source, if there is one.
fn combine<'e>(instruction: &Instruction<'e>, outcome: Term<'e>) -> Option<Term<'e>> {
    match instruction.choice(&LOGIC) {
        Some(op) => Some(outcome.int(op, instruction.source(3, Type::Pred)?)),
        None => Some(outcome),
    }
}

pub(super) fn set_predicate(instruction: &Instruction) -> Option<()> {
    let outcomes = compare(instruction, instruction.ty()?)?;
    let second = outcomes.get(1).copied().unwrap_or_else(|| !outcomes[0]);
    instruction.set_pair(combine(instruction, outcomes[0])?, combine(instruction, second)?)
}

pub(super) fn set(instruction: &Instruction) -> Option<()> {
    let [mut to, from] = instruction.types[..] else { return None };
    if from.packed && !to.packed {
        to = DataType { bits: to.bits / 2, packed: true, ..to };
    }
    let emitter = instruction.emitter;
    let truth = match to.format() {
        Some(format) => emitter.constant(to.element(), format.one()),
        None => emitter.constant(to.element(), u64::MAX),
    };
    let element = |outcome| Some(truth.like(0).unless(combine(instruction, outcome)?, truth));
    let elements: Vec<_> =
        compare(instruction, from)?.into_iter().map(element).collect::<Option<_>>()?;
    instruction.set(to.pack(&elements)?)
}

/// `slct`: selects by the sign of the third source.
pub(super) fn select_by_sign(instruction: &Instruction) -> Option<()> {
    let [ty, test] = instruction.types[..] else { return None };
    let tested = instruction.source(3, test.whole())?;
    let is_not_negative = match test.format() {
        Some(format) => {
            Mode::new(instruction, format).input(tested).float_compare(FloatCompare::Ge, 0.0)
        }
        None => !tested.less(0),
    };
    let [a, b] = [1, 2].map(|index| instruction.source(index, ty.whole()));
    instruction.set(b?.unless(is_not_negative, a?))
}

/// `testp`: tells the class of a float.
pub(super) fn classify(instruction: &Instruction) -> Option<()> {
    let ty = instruction.ty()?;
    let magnitude = instruction.source(1, ty.whole())?.abs();
    let least_normal = if ty.bits == 32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    let is_finite = magnitude.less(f64::INFINITY);
    let is_denormal = magnitude.less(least_normal) & magnitude.differs(0.0);
    instruction.set(instruction.choice(&[
        ("finite", is_finite),
        ("infinite", magnitude.equals(f64::INFINITY)),
        ("number", !magnitude.is_nan()),
        ("notanumber", magnitude.is_nan()),
        ("normal", is_finite & !is_denormal),
        ("subnormal", is_denormal),
    ])?)
}
