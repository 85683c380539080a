//! Instructions that are printed together with those that compute their arguments.

use crate::{Cast, Function, InstData, IntOp, Op, Type, Value};

/// The mnemonic and operands of a `mul.wide` that does the work of an instruction.
pub fn wide_multiply(
    function: &Function,
    op: IntOp,
    args: &[Value],
) -> Option<(String, Vec<Value>)> {
    let (IntOp::Mul, ty @ (Type::I32 | Type::I64)) = (op, function.ty(args[0])) else {
        return None;
    };
    let half = Type::int(ty.bits() / 2);
    [(Cast::SignExtend, 's'), (Cast::ZeroExtend, 'u')].into_iter().find_map(|(how, kind)| {
        let narrow = |value: Value| match (function.as_constant(value), function.producer(value)) {
            (Some(bits), _) if how == Cast::ZeroExtend => {
                (half.truncate(bits) == bits).then_some(value)
            }
            (Some(bits), _) => (half.signed(bits) == ty.signed(bits)).then_some(value),
            (_, Some(inst)) if inst.op == Op::Cast(how) => {
                Some(inst.args[0]).filter(|&inner| function.ty(inner) == half)
            }
            _ => None,
        };
        Some((format!("mul.wide.{kind}{}", half.bits()), vec![narrow(args[0])?, narrow(args[1])?]))
    })
}

/// The values that the printed instruction reads.
pub fn reads(function: &Function, inst: &InstData) -> Vec<Value> {
    let mut args = inst.args.to_vec();
    if inst.op.access().is_some() {
        args[0] = function.split_offset(args[0]).0;
    } else if let Op::Int(op) = inst.op
        && let Some((_, operands)) = wide_multiply(function, op, &args)
    {
        args = operands;
    }
    args
}
