//! `cvt`, between any two types.

use warpnest_ir::{Cast, IntOp, Type};

use super::floats::Mode;
use crate::canonicalize_nans::CANONICAL;
use crate::data_type::DataType;
use crate::float::{Format, Rounding};
use crate::instruction::Instruction;
use crate::term::Term;

pub(super) fn convert(instruction: &Instruction) -> Option<()> {
    if instruction.has("pack") {
        return pack_integers(instruction);
    }
    let [to, from] = instruction.types[..] else { return None };
    // Two sources fill a packed destination from the top.
    let mut elements = Vec::new();
    for index in (1..instruction.operand_count()).rev() {
        for source in from.unpack(instruction.source(index, from.whole())?) {
            elements.push(convert_element(instruction, source, from, to)?);
        }
    }
    instruction.set(to.pack(&elements)?)
}

fn convert_element<'e>(
    instruction: &Instruction<'e>,
    source: Term<'e>,
    from: DataType,
    to: DataType,
) -> Option<Term<'e>> {
    // In a conversion, `.ftz` concerns only the side that is `.f32`, and not if the other is 16 bits.
    let mode = |format| {
        let mut mode = Mode::new(instruction, format);
        mode.flushes &= format == Format::F32 && (to.bits > 16 || to.format().is_none());
        mode
    };
    let Some(format) = from.format() else {
        let integer = extend(source, from);
        return Some(match to.format() {
            Some(format) => {
                let mode = mode(format);
                mode.output(to_float(integer, from, to, mode.rounding))
            }
            None if instruction.has("sat") => saturate(integer, from, to),
            None => extend(integer.resize(to.element(), from.is_signed()), to),
        });
    };
    let mut number = mode(format).input(source);
    if mode(format).flushes {
        number = number.unless(number.is_nan(), CANONICAL);
    }
    if let Some(whole) = instruction.choice(&Rounding::WHOLE_MODIFIERS) {
        number = number.float(whole);
    }
    let Some(format) = to.format() else {
        // A conversion to an integer always saturates.
        instruction.has("sat");
        return Some(to_integer(number, to));
    };
    let result = if format == Format::Tf32 && instruction.has("rna") {
        ((number.bits() + 0x1000).unless(!number.abs().less(f64::INFINITY), number.bits()))
            & !0x1fff
    } else if from.bits == 64 && to.bits == 16 && !instruction.native.has("sat") {
        mode(format).output(number).unless(number.is_nan(), shorten_nan(number, format))
    } else {
        mode(format).output(number)
    };
    Some(if instruction.has("satfinite") { make_finite(result, number, format) } else { result })
}

/// An `F64` NaN in a 16-bit format: quiet, with its sign and the start of its payload.
fn shorten_nan(nan: Term<'_>, to: Format) -> Term<'_> {
    let payload = nan.bits() >> (Format::F64.fraction_bits() - to.fraction_bits());
    let quiet = 1 << (to.fraction_bits() - 1);
    (payload.blend(nan.bits() >> 48, 0x8000) | quiet).to(Type::I16)
}

/// Fills the value that holds an 8-bit integer.
fn extend(integer: Term<'_>, ty: DataType) -> Term<'_> {
    if ty.bits < integer.ty().bits() { integer.field(0, ty.bits, ty.is_signed()) } else { integer }
}

/// Clamps an integer of type `from` to the range of `to`.
pub(super) fn saturate(mut integer: Term<'_>, from: DataType, to: DataType) -> Term<'_> {
    let ((own_least, own_greatest), (least, greatest)) = (from.range(), to.range());
    if own_least < least {
        integer = integer.max(least as i64);
    }
    if own_greatest > greatest {
        let min = if from.is_signed() { IntOp::MinS } else { IntOp::MinU };
        integer = integer.int(min, greatest as u64);
    }
    integer.resize(to.element(), from.is_signed())
}

/// A float that gives the right result when it is narrowed to `to`.
fn to_float(integer: Term<'_>, from: DataType, to: DataType, rounding: Rounding) -> Term<'_> {
    let cast = if from.is_signed() { Cast::SignedToFloat } else { Cast::UnsignedToFloat };
    let integer = integer.resize(Type::int(from.bits.max(32)), from.is_signed());
    if rounding == Rounding::Nearest && to.element().is_float() {
        return integer.cast(cast, to.element());
    }
    if from.bits <= 32 {
        return integer.cast(cast, if from.bits <= 16 { Type::F32 } else { Type::F64 });
    }
    let [low, high] = integer.halves();
    let rounding = if to.element() == Type::F64 { rounding } else { Rounding::Odd };
    let high = high.cast(cast, Type::F64) * 2f64.powi(32);
    rounding.sum(high, low.cast(Cast::UnsignedToFloat, Type::F64))
}

fn to_integer(number: Term<'_>, to: DataType) -> Term<'_> {
    let cast = if to.is_signed() { Cast::FloatToSigned } else { Cast::FloatToUnsigned };
    let wide = DataType { bits: to.bits.max(32), ..to };
    let integer = saturate(number.cast(cast, wide.element()), wide, to);
    if number.ty() == Type::F64 && to.bits < 32 {
        return integer.unless(number.is_nan(), extend(integer.like(1 << (to.bits - 1)), to));
    }
    integer
}

/// `.satfinite`: the greatest finite number takes the place of an infinity.
fn make_finite<'e>(result: Term<'e>, exact: Term<'e>, format: Format) -> Term<'e> {
    match format {
        Format::Small(_) => result,
        Format::Scale => result.min(0xfe).unless(exact.is_nan(), result),
        // A NaN loses a last place too.
        Format::Tf32 => {
            result.unless(!result.to(Type::F32).abs().less(f64::INFINITY), result - 0x2000)
        }
        _ => result.unless((result ^ result.sign_bit()).equals(format.infinity()), result - 1),
    }
}

/// `cvt.pack`: two saturated integers, pushed into the low end of a third operand.
fn pack_integers(instruction: &Instruction) -> Option<()> {
    let [to, from, ..] = instruction.types[..] else { return None };
    (instruction.has("sat") && to.bits <= 16).then_some(())?;
    let mut packed = instruction.word(3).unwrap_or(instruction.emitter.word(0));
    for index in [1, 2] {
        let field = saturate(instruction.word(index)?, from, to).to(Type::I32);
        packed = (packed << to.bits) | field.field(0, to.bits, false);
    }
    instruction.set(packed)
}
