//! The pure operations, on scalars or on vectors alike.

use warpnest_ir::{Cast, FloatCompare, FloatOp, IntCompare, IntOp, Op};

use super::text::{Element, Reg, Text, Ty};

/// `ty` is the result's type. Returns `None` for an operation that needs to know more.
pub fn compute(text: &mut Text, op: &Op, args: &[Reg], ty: Ty) -> Option<Reg> {
    Some(match *op {
        Op::Int(op) => int(text, op, args, ty),
        Op::Float(op) => float(text, op, args),
        Op::Compare(how) => text.compare(int_predicate(how), args[0], args[1]),
        Op::FloatCompare(how) => text.compare(float_predicate(how), args[0], args[1]),
        Op::Select => text.select(args[0], args[1], args[2]),
        Op::Cast(how) => cast(text, how, args[0], ty),
        Op::Pack => {
            let [low, high] = [args[0], args[1]].map(|half| text.resize(half, ty, false));
            let high = text.binary_const("shl", high, (ty.bits() / 2).into());
            text.binary("or", low, high)
        }
        Op::Low => text.resize(args[0], ty, false),
        Op::High => {
            let high = text.binary_const("lshr", args[0], ty.bits().into());
            text.resize(high, ty, false)
        }
        _ => return None,
    })
}

pub fn int(text: &mut Text, op: IntOp, args: &[Reg], ty: Ty) -> Reg {
    let no = Ty::BOOL.constant(0);
    let a = args[0];
    let plain = match op {
        IntOp::Add => "add",
        IntOp::Sub => "sub",
        IntOp::Mul => "mul",
        IntOp::And => "and",
        IntOp::Or => "or",
        IntOp::Xor => "xor",
        IntOp::MulHiS | IntOp::MulHiU => {
            let wide = ty.of_int(2 * ty.bits());
            let [a, b] = [a, args[1]].map(|factor| text.resize(factor, wide, op == IntOp::MulHiS));
            let product = text.binary("mul", a, b);
            let high = text.binary_const("lshr", product, ty.bits().into());
            return text.resize(high, ty, false);
        }
        IntOp::DivS | IntOp::DivU | IntOp::RemS | IntOp::RemU => {
            return divide(text, op, a, args[1]);
        }
        IntOp::Shl | IntOp::ShrS | IntOp::ShrU => return shift(text, op, a, args[1]),
        IntOp::MinS => return text.intrinsic("smin", ty, args),
        IntOp::MinU => return text.intrinsic("umin", ty, args),
        IntOp::MaxS => return text.intrinsic("smax", ty, args),
        IntOp::MaxU => return text.intrinsic("umax", ty, args),
        IntOp::Abs => return text.intrinsic("abs", ty, &[a, no]),
        IntOp::Reverse => return text.intrinsic("bitreverse", ty, args),
        IntOp::CountOnes | IntOp::LeadingZeros => {
            let count = match op {
                IntOp::CountOnes => text.intrinsic("ctpop", a.ty, &[a]),
                _ => text.intrinsic("ctlz", a.ty, &[a, no]),
            };
            return text.resize(count, ty, false);
        }
    };
    text.binary(plain, a, args[1])
}

fn shift(text: &mut Text, op: IntOp, value: Reg, count: Reg) -> Reg {
    let (ty, most) = (value.ty, u64::from(value.ty.bits() - 1));
    let name = match op {
        IntOp::Shl => "shl",
        IntOp::ShrS => "ashr",
        _ => "lshr",
    };
    if let Some(count) = count.as_constant().filter(|&count| count <= most) {
        return text.binary_const(name, value, count);
    }
    let clamped = text.intrinsic("umin", count.ty, &[count, count.ty.constant(most)]);
    let clamped = text.resize(clamped, ty, false);
    let shifted = text.binary(name, value, clamped);
    if op == IntOp::ShrS {
        return shifted;
    }
    let fits = text.compare_const("icmp ule", count, most);
    text.select(fits, shifted, ty.constant(0))
}

/// No divisor may trap, not even in a lane that is switched off.
fn divide(text: &mut Text, op: IntOp, a: Reg, b: Reg) -> Reg {
    let ty = a.ty;
    let (name, signed, wants_quotient) = match op {
        IntOp::DivS => ("sdiv", true, true),
        IntOp::DivU => ("udiv", false, true),
        IntOp::RemS => ("srem", true, false),
        _ => ("urem", false, false),
    };
    if b.as_constant().is_some_and(|by| (1..1 << (ty.bits() - 1)).contains(&by)) {
        return text.binary(name, a, b);
    }
    let [a, b] = [a, b].map(|value| text.freeze(value));
    let by_zero = text.compare_const("icmp eq", b, 0);
    let by_minus_one = if signed { text.compare_const("icmp eq", b, u64::MAX) } else { by_zero };
    let quotient = if ty.lanes.is_some() && ty.bits() <= 32 {
        // x86 divides vectors only as floats, and doubles are exact enough for 32 bits.
        let (to_float, to_int) = if signed { ("sitofp", "fptosi") } else { ("uitofp", "fptoui") };
        let [a, b] = [a, b].map(|value| text.cast(to_float, value, ty.of(Element::Double)));
        let exact = text.binary("fdiv", a, b);
        text.cast(to_int, exact, ty)
    } else {
        let traps = text.binary("or", by_zero, by_minus_one);
        let divisor = text.select(traps, ty.constant(1), b);
        text.binary(if signed { "sdiv" } else { "udiv" }, a, divisor)
    };
    let negated = text.binary("sub", ty.constant(0), a);
    let mut result = if signed { text.select(by_minus_one, negated, quotient) } else { quotient };
    if !wants_quotient {
        let product = text.binary("mul", result, b);
        result = text.binary("sub", a, product);
    }
    text.select(by_zero, ty.constant(u64::MAX), result)
}

fn float(text: &mut Text, op: FloatOp, args: &[Reg]) -> Reg {
    let intrinsic = match op {
        FloatOp::Add { .. } => return text.binary("fadd", args[0], args[1]),
        FloatOp::Sub { .. } => return text.binary("fsub", args[0], args[1]),
        FloatOp::Mul { .. } => return text.binary("fmul", args[0], args[1]),
        FloatOp::Div => return text.binary("fdiv", args[0], args[1]),
        FloatOp::Neg => return text.value(args[0].ty, format_args!("fneg {}", args[0])),
        FloatOp::Fma => "fma",
        FloatOp::Sqrt => "sqrt",
        FloatOp::Abs => "fabs",
        FloatOp::Min => "minimumnum",
        FloatOp::Max => "maximumnum",
        FloatOp::Floor => "floor",
        FloatOp::Ceil => "ceil",
        FloatOp::Truncate => "trunc",
        FloatOp::RoundEven => "roundeven",
    };
    text.intrinsic(intrinsic, args[0].ty, args)
}

fn cast(text: &mut Text, how: Cast, value: Reg, ty: Ty) -> Reg {
    match how {
        Cast::ZeroExtend | Cast::Truncate | Cast::Bits => text.resize(value, ty, false),
        Cast::SignExtend => text.resize(value, ty, true),
        Cast::Float => {
            text.cast(if ty.bits() > value.ty.bits() { "fpext" } else { "fptrunc" }, value, ty)
        }
        Cast::SignedToFloat => text.cast("sitofp", value, ty),
        Cast::UnsignedToFloat => text.cast("uitofp", value, ty),
        Cast::FloatToSigned | Cast::FloatToUnsigned => {
            float_to_int(text, value, ty, how == Cast::FloatToSigned)
        }
        Cast::HalfToFloat => {
            let half = text.cast("bitcast", value, ty.of(Element::Half));
            text.cast("fpext", half, ty)
        }
        Cast::FloatToHalf => {
            let half = text.cast("fptrunc", value, ty.of(Element::Half));
            text.cast("bitcast", half, ty)
        }
    }
}

/// LLVM's saturating conversions go lane by lane on x86.
fn float_to_int(text: &mut Text, value: Reg, ty: Ty, signed: bool) -> Reg {
    let top_bit = 1u64 << (ty.bits() - 1);
    let float = |number: f64| match value.ty.element {
        Element::Float => value.ty.constant((number as f32).to_bits().into()),
        _ => value.ty.constant(number.to_bits()),
    };
    let half_range = top_bit as f64;
    let (low, least, high, most) = match signed {
        true => (-half_range, top_bit, half_range, top_bit - 1),
        false => (0.0, 0, 2.0 * half_range, u64::MAX),
    };
    let for_nan = if value.ty.bits() == 32 && ty.bits() == 32 { 0 } else { top_bit };
    let mut result = text.cast(if signed { "fptosi" } else { "fptoui" }, value, ty);
    for (how, bound, instead) in
        [("fcmp ole", low, least), ("fcmp oge", high, most), ("fcmp uno", 0.0, for_nan)]
    {
        let is_outside = text.compare(how, value, float(bound));
        result = text.select(is_outside, ty.constant(instead), result);
    }
    result
}

fn int_predicate(how: IntCompare) -> &'static str {
    match how {
        IntCompare::Eq => "icmp eq",
        IntCompare::Ne => "icmp ne",
        IntCompare::LtS => "icmp slt",
        IntCompare::LeS => "icmp sle",
        IntCompare::GtS => "icmp sgt",
        IntCompare::GeS => "icmp sge",
        IntCompare::LtU => "icmp ult",
        IntCompare::LeU => "icmp ule",
        IntCompare::GtU => "icmp ugt",
        IntCompare::GeU => "icmp uge",
    }
}

fn float_predicate(how: FloatCompare) -> &'static str {
    match how {
        FloatCompare::Eq => "fcmp oeq",
        FloatCompare::Ne => "fcmp one",
        FloatCompare::Lt => "fcmp olt",
        FloatCompare::Le => "fcmp ole",
        FloatCompare::Gt => "fcmp ogt",
        FloatCompare::Ge => "fcmp oge",
        FloatCompare::Equ => "fcmp ueq",
        FloatCompare::Neu => "fcmp une",
        FloatCompare::Ltu => "fcmp ult",
        FloatCompare::Leu => "fcmp ule",
        FloatCompare::Gtu => "fcmp ugt",
        FloatCompare::Geu => "fcmp uge",
        FloatCompare::Num => "fcmp ord",
        FloatCompare::Nan => "fcmp uno",
    }
}
