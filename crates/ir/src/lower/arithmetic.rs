//! Integer, logical and floating-point arithmetic, comparisons and selection.

use warpnest_ptx::{Instruction, Kind, Operand, Scalar};

use super::operand::typed;
use super::scope::value_type;
use super::{Lowered, Lowering, Result};
use crate::{FloatCompare, FloatOp, IntCompare, IntOp, Op, Type, Value};

impl<'a> Lowering<'a> {
    pub(super) fn arithmetic(&mut self, instruction: &'a Instruction<'a>) -> Result<Lowered> {
        let (Some((scalar, modifiers)), [to, sources @ ..]) =
            (typed(&instruction.modifiers), instruction.operands.as_slice())
        else {
            return Ok(Lowered::Declined);
        };
        let opcode = instruction.opcode;
        let result = match (scalar.kind, scalar.bits, sources) {
            (Kind::Half, ..) | (_, 8 | 128, _) => None,
            (_, _, [yes, no, condition]) if opcode == "selp" => {
                let ty = value_type(scalar);
                let (yes, no) = (self.read_as(yes, ty)?, self.read_as(no, ty)?);
                let condition = self.read_as(condition, Type::Pred)?;
                Some(self.b.select(condition, yes, no))
            }
            (Kind::Float, ..) => self.float(opcode, modifiers, value_type(scalar), sources)?,
            (Kind::Pred, ..) if !matches!(opcode, "and" | "or" | "xor" | "not") => None,
            _ if matches!(opcode, "mul" | "mad") => {
                self.multiply(opcode, modifiers, scalar, sources)?
            }
            _ if modifiers.is_empty() => self.integer(opcode, scalar, sources)?,
            _ => None,
        };
        let Some(result) = result else { return Ok(Lowered::Declined) };
        self.write(to, result)?;
        Ok(Lowered::Core)
    }

    fn integer(
        &mut self,
        opcode: &str,
        scalar: Scalar,
        sources: &[Operand<'a>],
    ) -> Result<Option<Value>> {
        use IntOp::*;
        let ty = value_type(scalar);
        let by_sign =
            |signed, unsigned| if scalar.kind == Kind::Signed { signed } else { unsigned };
        let (op, result) = match (opcode, sources) {
            ("not", [a]) => return self.read_as(a, ty).map(|a| Some(self.b.not(a))),
            ("neg", [a]) => {
                let (zero, a) = (self.b.constant(ty, 0), self.read_as(a, ty)?);
                return Ok(Some(self.b.int(Sub, zero, a)));
            }
            ("abs", [_]) => (Abs, ty),
            ("brev", [_]) => (Reverse, ty),
            ("popc", [_]) => (CountOnes, Type::I32),
            ("clz", [_]) => (LeadingZeros, Type::I32),
            ("add", [_, _]) => (Add, ty),
            ("sub", [_, _]) => (Sub, ty),
            ("div", [_, _]) => (by_sign(DivS, DivU), ty),
            ("rem", [_, _]) => (by_sign(RemS, RemU), ty),
            ("min", [_, _]) => (by_sign(MinS, MinU), ty),
            ("max", [_, _]) => (by_sign(MaxS, MaxU), ty),
            ("and", [_, _]) => (And, ty),
            ("or", [_, _]) => (Or, ty),
            ("xor", [_, _]) => (Xor, ty),
            ("shl", [_, _]) => (Shl, ty),
            ("shr", [_, _]) => (by_sign(ShrS, ShrU), ty),
            _ => return Ok(None),
        };
        let types = [ty, if matches!(op, Shl | ShrS | ShrU) { Type::I32 } else { ty }];
        let args = sources.iter().zip(types).map(|(source, ty)| self.read_as(source, ty));
        let args = args.collect::<Result<Vec<_>>>()?;
        Ok(Some(self.b.value(Op::Int(op), &args, result)))
    }

    fn multiply(
        &mut self,
        opcode: &str,
        modifiers: &[&str],
        scalar: Scalar,
        sources: &[Operand<'a>],
    ) -> Result<Option<Value>> {
        let (ty, signed) = (value_type(scalar), scalar.kind == Kind::Signed);
        let (op, result) = match modifiers {
            ["lo"] => (IntOp::Mul, ty),
            ["hi"] => (if signed { IntOp::MulHiS } else { IntOp::MulHiU }, ty),
            ["wide"] if ty != Type::I64 => (IntOp::Mul, Type::int(2 * ty.bits())),
            _ => return Ok(None),
        };
        let (a, b, addend) = match (opcode, sources) {
            ("mul", [a, b]) => (a, b, None),
            ("mad", [a, b, c]) => (a, b, Some(self.read_as(c, result)?)),
            _ => return Ok(None),
        };
        let factors = [self.read_as(a, ty)?, self.read_as(b, ty)?];
        let [a, b] = factors.map(|factor| self.b.resize(factor, result, signed));
        let product = self.b.int(op, a, b);
        Ok(Some(addend.map_or(product, |addend| self.b.int(IntOp::Add, product, addend))))
    }

    fn float(
        &mut self,
        opcode: &str,
        modifiers: &[&str],
        ty: Type,
        sources: &[Operand<'a>],
    ) -> Result<Option<Value>> {
        let fusable = modifiers.is_empty();
        let op = match (opcode, modifiers, sources.len()) {
            ("add", [] | ["rn"], 2) => FloatOp::Add { fusable },
            ("sub", [] | ["rn"], 2) => FloatOp::Sub { fusable },
            ("mul", [] | ["rn"], 2) => FloatOp::Mul { fusable },
            ("div", ["rn"], 2) | ("rcp", ["rn"], 1) => FloatOp::Div,
            ("fma" | "mad", ["rn"], 3) => FloatOp::Fma,
            ("sqrt", ["rn"], 1) => FloatOp::Sqrt,
            ("neg", [], 1) => FloatOp::Neg,
            ("abs", [], 1) => FloatOp::Abs,
            ("min", [], 2) => FloatOp::Min,
            ("max", [], 2) => FloatOp::Max,
            _ => return Ok(None),
        };
        let one = (opcode == "rcp").then_some(Operand::Literal(warpnest_ptx::Literal::Int(1)));
        let args = one.iter().chain(sources).map(|source| self.read_as(source, ty));
        let args = args.collect::<Result<Vec<_>>>()?;
        Ok(Some(self.b.float(op, &args)))
    }

    pub(super) fn setp(&mut self, instruction: &'a Instruction<'a>) -> Result<Lowered> {
        let (Some((scalar, [how, combiner @ ..])), [to, a, b, other @ ..]) =
            (typed(&instruction.modifiers), instruction.operands.as_slice())
        else {
            return Ok(Lowered::Declined);
        };
        let op = match (scalar.kind, scalar.bits) {
            (Kind::Half | Kind::Pred, _) | (_, 8 | 128) => None,
            (Kind::Float, _) => FloatCompare::from_modifier(how).map(Op::FloatCompare),
            (kind, _) => IntCompare::from_modifier(how, kind == Kind::Signed).map(Op::Compare),
        };
        let (op, combine) = match (op, combiner, other) {
            (Some(op), [], []) => (op, None),
            (Some(op), ["and"], [c]) => (op, Some((IntOp::And, self.read_as(c, Type::Pred)?))),
            (Some(op), ["or"], [c]) => (op, Some((IntOp::Or, self.read_as(c, Type::Pred)?))),
            (Some(op), ["xor"], [c]) => (op, Some((IntOp::Xor, self.read_as(c, Type::Pred)?))),
            _ => return Ok(Lowered::Declined),
        };
        let ty = value_type(scalar);
        let args = [self.read_as(a, ty)?, self.read_as(b, ty)?];
        let holds = self.b.value(op, &args, Type::Pred);
        let outputs = match to {
            Operand::Pair(pair) => vec![(&pair[0], holds), (&pair[1], self.b.not(holds))],
            _ => vec![(to, holds)],
        };
        for (to, value) in outputs {
            let value = combine.map_or(value, |(op, other)| self.b.int(op, value, other));
            self.write(to, value)?;
        }
        Ok(Lowered::Core)
    }
}
