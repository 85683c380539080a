//! Moves, and conversions between types and between state spaces.

use warpnest_ptx::{Instruction, Kind, Scalar};

use super::operand::typed;
use super::scope::value_type;
use super::{Lowered, Lowering, Result};
use crate::{Cast, FloatOp, IntOp, Op, Space, Type, Value};

impl<'a> Lowering<'a> {
    pub(super) fn mov(&mut self, instruction: &'a Instruction<'a>) -> Result<Lowered> {
        let Some((scalar, [] | ["v2" | "v4"])) = typed(&instruction.modifiers) else {
            return Ok(Lowered::Declined);
        };
        let [to, from] = self.operands(instruction)?;
        let (to, from) = (self.elements(to), self.elements(from));
        let whole = Type::int(scalar.bits);
        let values = match (to.len() as u32, from.len() as u32) {
            (written, read) if written == read => self.read_elements(&from, value_type(scalar))?,
            (1, count @ (2 | 4)) if scalar.bits >= 8 * count => {
                let bits = scalar.bits / count;
                let parts = self.read_elements(&from, Type::int(bits))?;
                vec![self.pack(&parts, bits)]
            }
            (count @ (2 | 4), 1) if scalar.bits >= 8 * count => {
                let value = self.read_elements(&from, whole)?[0];
                self.unpack(value, scalar.bits / count)
            }
            _ => return Err(self.wrong_operands(instruction)),
        };
        self.write_elements(&to, &values, false)?;
        Ok(Lowered::Core)
    }

    /// Joins a power of two of parts with `bits` bits each, the lowest first.
    pub(super) fn pack(&mut self, parts: &[Value], bits: u32) -> Value {
        if let [only] = parts {
            return *only;
        }
        let (low, high) = parts.split_at(parts.len() / 2);
        let (low, high) = (self.pack(low, bits), self.pack(high, bits));
        match bits * parts.len() as u32 {
            16 => {
                let low = self.extend_low(low, 8, false);
                let high = self.b.int_const(IntOp::Shl, high, 8);
                self.b.int(IntOp::Or, low, high)
            }
            total => self.b.value(Op::Pack, &[low, high], Type::int(total)),
        }
    }

    /// Splits an integer into parts of `bits` bits, the lowest first.
    pub(super) fn unpack(&mut self, value: Value, bits: u32) -> Vec<Value> {
        match self.b.ty(value).bits() {
            width if width <= bits => vec![value],
            16 => vec![self.extend_low(value, 8, false), self.b.int_const(IntOp::ShrU, value, 8)],
            width => {
                let ty = Type::int(width / 2);
                let halves = [Op::Low, Op::High].map(|half| self.b.value(half, &[value], ty));
                halves.into_iter().flat_map(|half| self.unpack(half, bits)).collect()
            }
        }
    }

    /// Extends the low `bits` of an integer over the rest of it.
    pub(super) fn extend_low(&mut self, value: Value, bits: u32, signed: bool) -> Value {
        let spare = u64::from(self.b.ty(value).bits().saturating_sub(bits));
        match (spare, signed) {
            (0, _) => value,
            (_, false) => self.b.int_const(IntOp::And, value, (1 << bits) - 1),
            (_, true) => {
                let raised = self.b.int_const(IntOp::Shl, value, spare);
                self.b.int_const(IntOp::ShrS, raised, spare)
            }
        }
    }

    pub(super) fn cvt(&mut self, instruction: &'a Instruction<'a>) -> Result<Lowered> {
        let ([rounding @ .., target_name, source_name], [to, from]) =
            (instruction.modifiers.as_slice(), instruction.operands.as_slice())
        else {
            return Ok(Lowered::Declined);
        };
        let (Some(target), Some(source)) = (Scalar::named(target_name), Scalar::named(source_name))
        else {
            return Ok(Lowered::Declined);
        };
        let is_int = |scalar: Scalar| matches!(scalar.kind, Kind::Signed | Kind::Unsigned);
        let by_sign = |scalar: Scalar, signed, unsigned| {
            Some(Op::Cast(if scalar.kind == Kind::Signed { signed } else { unsigned }))
        };
        let op = match (rounding, *target_name, *source_name) {
            ([], ..) if is_int(target) && is_int(source) => None,
            (["rn"], "f32" | "f64", _) if is_int(source) => {
                by_sign(source, Cast::SignedToFloat, Cast::UnsignedToFloat)
            }
            (["rzi"], "s32" | "s64" | "u32" | "u64", "f32" | "f64") => {
                by_sign(target, Cast::FloatToSigned, Cast::FloatToUnsigned)
            }
            ([], "f64", "f32") | (["rn"], "f32", "f64") => Some(Op::Cast(Cast::Float)),
            ([], "f32", "f16") => Some(Op::Cast(Cast::HalfToFloat)),
            (["rn"], "f16", "f32") => Some(Op::Cast(Cast::FloatToHalf)),
            ([mode], "f32", "f32") | ([mode], "f64", "f64") => Some(Op::Float(match *mode {
                "rmi" => FloatOp::Floor,
                "rpi" => FloatOp::Ceil,
                "rzi" => FloatOp::Truncate,
                "rni" => FloatOp::RoundEven,
                _ => return Ok(Lowered::Declined),
            })),
            _ => return Ok(Lowered::Declined),
        };
        let (from_signed, to_signed) = (source.kind == Kind::Signed, target.kind == Kind::Signed);
        let value = self.read_as(from, value_type(source))?;
        let value = self.extend_low(value, source.bits, from_signed);
        let result = match op {
            Some(op) => self.b.value(op, &[value], value_type(target)),
            None => {
                let sized = self.b.resize(value, value_type(target), from_signed);
                self.extend_low(sized, target.bits, to_signed)
            }
        };
        self.write_extended(to, result, to_signed)?;
        Ok(Lowered::Core)
    }

    /// `cvta` and `isspacep`
    pub(super) fn address_space(&mut self, instruction: &'a Instruction<'a>) -> Result<Lowered> {
        let space = instruction.modifiers.iter().find_map(|name| Space::from_modifier(name));
        let (op, ty) = match (space, instruction.opcode) {
            (None, _) => return Ok(Lowered::Declined),
            (Some(space), "isspacep") => (Op::IsInSpace(space), Type::Pred),
            (Some(space), _) if instruction.has("to") => (Op::FromGeneric(space), Type::I64),
            (Some(space), _) => (Op::ToGeneric(self.where_params_are(space)), Type::I64),
        };
        let [to, from] = self.operands(instruction)?;
        let address = self.read_as(from, Type::I64)?;
        let result = self.b.value(op, &[address], ty);
        self.write(to, result)?;
        Ok(Lowered::Core)
    }
}
