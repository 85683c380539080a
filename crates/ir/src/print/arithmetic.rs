//! Arithmetic, comparisons and conversions.

use super::body::{Body, emit, register_type};
use super::patterns::wide_multiply;
use crate::{Cast, FloatOp, IntCompare, IntOp, Op, Type, Value};

impl IntOp {
    /// PTX's instruction, and the letter of its type.
    pub(super) fn ptx_name(self) -> (&'static str, char) {
        match self {
            Self::Add => ("add", 's'),
            Self::Sub => ("sub", 's'),
            Self::Mul => ("mul.lo", 's'),
            Self::MulHiS => ("mul.hi", 's'),
            Self::MulHiU => ("mul.hi", 'u'),
            Self::DivS => ("div", 's'),
            Self::DivU => ("div", 'u'),
            Self::RemS => ("rem", 's'),
            Self::RemU => ("rem", 'u'),
            Self::And => ("and", 'b'),
            Self::Or => ("or", 'b'),
            Self::Xor => ("xor", 'b'),
            Self::Shl => ("shl", 'b'),
            Self::ShrS => ("shr", 's'),
            Self::ShrU => ("shr", 'u'),
            Self::MinS => ("min", 's'),
            Self::MinU => ("min", 'u'),
            Self::MaxS => ("max", 's'),
            Self::MaxU => ("max", 'u'),
            Self::Abs => ("abs", 's'),
            Self::Reverse => ("brev", 'b'),
            Self::CountOnes => ("popc", 'b'),
            Self::LeadingZeros => ("clz", 'b'),
        }
    }
}

impl Body<'_> {
    pub fn integer(&mut self, op: IntOp, args: &[Value], result: Value) {
        let ty = self.function.ty(args[0]);
        let (name, kind) = op.ptx_name();
        let constant =
            |index: usize| args.get(index).and_then(|&arg| self.function.as_constant(arg));
        let mnemonic = match (op, ty) {
            (IntOp::Xor, _) if constant(1) == Some(ty.truncate(u64::MAX)) => {
                return self.plain(&format!("not.{}", register_type(ty)), &[result], &args[..1]);
            }
            (IntOp::Sub, _) if constant(0) == Some(0) => {
                return self.plain(&format!("neg.s{}", ty.bits()), &[result], &args[1..]);
            }
            (IntOp::Reverse | IntOp::CountOnes | IntOp::LeadingZeros, Type::I16) => {
                return self.short_bits(op, args[0], result);
            }
            _ if let Some((mnemonic, factors)) = wide_multiply(self.function, op, args) => {
                return self.plain(&mnemonic, &[result], &factors);
            }
            (_, Type::Pred) => format!("{name}.pred"),
            _ => format!("{name}.{kind}{}", ty.bits()),
        };
        self.plain(&mnemonic, &[result], args);
    }

    /// PTX counts and reverses no fewer than 32 bits, so the 16 become the high half.
    fn short_bits(&mut self, op: IntOp, value: Value, result: Value) {
        let (from, to, wide) =
            (self.register(value), self.register(result), self.temporary(Type::I32));
        let low = if op == IntOp::LeadingZeros { -1 } else { 0 };
        emit!(self, "mov.b32 {wide}, {{{low}, {from}}}");
        emit!(self, "{}.b32 {wide}, {wide}", op.ptx_name().0);
        emit!(self, "cvt.u{}.u32 {to}, {wide}", self.function.ty(result).bits());
    }

    pub fn float(&mut self, op: FloatOp, mut args: &[Value], result: Value) {
        let ty = self.function.ty(result);
        let one = if ty == Type::F32 { 1f32.to_bits().into() } else { 1f64.to_bits() };
        let name = match op {
            FloatOp::Add { fusable: true } => "add",
            FloatOp::Add { fusable: false } => "add.rn",
            FloatOp::Sub { fusable: true } => "sub",
            FloatOp::Sub { fusable: false } => "sub.rn",
            FloatOp::Mul { fusable: true } => "mul",
            FloatOp::Mul { fusable: false } => "mul.rn",
            FloatOp::Div if self.function.as_constant(args[0]) == Some(one) => {
                args = &args[1..];
                "rcp.rn"
            }
            FloatOp::Div => "div.rn",
            FloatOp::Fma => "fma.rn",
            FloatOp::Sqrt => "sqrt.rn",
            FloatOp::Neg => "neg",
            FloatOp::Abs => "abs",
            FloatOp::Min => "min",
            FloatOp::Max => "max",
            FloatOp::Floor => &format!("cvt.rmi.{ty}"),
            FloatOp::Ceil => &format!("cvt.rpi.{ty}"),
            FloatOp::Truncate => &format!("cvt.rzi.{ty}"),
            FloatOp::RoundEven => &format!("cvt.rni.{ty}"),
        };
        self.plain(&format!("{name}.{ty}"), &[result], args);
    }

    pub fn compare(&mut self, how: IntCompare, args: &[Value], result: Value) {
        let name = match how {
            IntCompare::Eq => "eq.s",
            IntCompare::Ne => "ne.s",
            IntCompare::LtS => "lt.s",
            IntCompare::LeS => "le.s",
            IntCompare::GtS => "gt.s",
            IntCompare::GeS => "ge.s",
            IntCompare::LtU => "lt.u",
            IntCompare::LeU => "le.u",
            IntCompare::GtU => "gt.u",
            IntCompare::GeU => "ge.u",
        };
        self.plain(&format!("setp.{name}{}", self.function.ty(args[0]).bits()), &[result], args);
    }

    pub fn select(&mut self, args: &[Value], result: Value) {
        let ty = self.function.ty(result);
        let (condition, yes, no, name) = (args[0], args[1], args[2], register_type(ty));
        if matches!(ty, Type::Pred | Type::I128) {
            self.plain(&format!("mov.{name}"), &[result], &[no]);
            let guard = self.register(condition);
            self.plain(&format!("@{guard} mov.{name}"), &[result], &[yes]);
        } else {
            self.plain(&format!("selp.{name}"), &[result], &[yes, no, condition]);
        }
    }

    pub fn cast(&mut self, how: Cast, value: Value, result: Value) {
        let (source, to) = (self.register(value), self.register(result));
        let (from, bits) = (self.function.ty(value).bits(), self.function.ty(result).bits());
        let mnemonic = match how {
            Cast::ZeroExtend | Cast::SignExtend if from == 1 => {
                let one = if how == Cast::SignExtend { -1 } else { 1 };
                return emit!(self, "selp.b{bits} {to}, {one}, 0, {source}");
            }
            Cast::ZeroExtend | Cast::Truncate => format!("cvt.u{bits}.u{from}"),
            Cast::SignExtend => format!("cvt.s{bits}.s{from}"),
            Cast::Bits => format!("mov.b{bits}"),
            Cast::Float | Cast::HalfToFloat if bits > from => format!("cvt.f{bits}.f{from}"),
            Cast::Float | Cast::HalfToFloat | Cast::FloatToHalf => {
                format!("cvt.rn.f{bits}.f{from}")
            }
            Cast::SignedToFloat => format!("cvt.rn.f{bits}.s{from}"),
            Cast::UnsignedToFloat => format!("cvt.rn.f{bits}.u{from}"),
            Cast::FloatToSigned => format!("cvt.rzi.s{bits}.f{from}"),
            Cast::FloatToUnsigned => format!("cvt.rzi.u{bits}.f{from}"),
        };
        emit!(self, "{mnemonic} {to}, {source}");
    }

    /// [`Op::Pack`], [`Op::Low`] or [`Op::High`].
    pub fn halves(&mut self, op: &Op, args: &[Value], result: Value) {
        let (first, to) = (self.register(args[0]), self.register(result));
        let ty = self.function.ty(result);
        if *op == Op::Pack {
            return emit!(self, "mov.b{} {to}, {{{first}, {}}}", ty.bits(), self.register(args[1]));
        }
        let unused = self.temporary(ty);
        let (low, high) = if *op == Op::Low { (to, unused) } else { (unused, to) };
        emit!(self, "mov.b{} {{{low}, {high}}}, {first}", 2 * ty.bits());
    }
}
