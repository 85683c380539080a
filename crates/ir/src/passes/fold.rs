//! Evaluates pure integer instructions, and applies identities to them.

use crate::{Cast, Function, Inst, IntCompare, IntOp, Op, Space, Type, Value};

/// The value that `inst` always gives, if there is a simpler one. It may instead rewrite `inst`.
pub(super) fn fold(function: &mut Function, inst: Inst) -> Option<Value> {
    let data = &function.insts[inst];
    let ty = function.ty(*data.results.first()?);
    let (op, args) = (data.op.clone(), data.args.clone());
    let from = function.ty(*args.first()?);
    let constants: Option<Vec<u64>> = args.iter().map(|&arg| function.as_constant(arg)).collect();
    if let Some(constants) = constants
        && ty != Type::I128
        && from != Type::I128
        && let Some(bits) = evaluate(&op, from, &constants)
    {
        return Some(function.constant(ty, bits));
    }
    let inner = function.producer(args[0]).map(|inner| (inner.op.clone(), inner.args.clone()));
    match (op, inner) {
        (Op::Int(op), _) if args.len() == 2 => fold_binary(function, inst, op),
        (Op::Select, _) => match function.as_constant(args[0]) {
            Some(taken) => Some(args[if taken == 1 { 1 } else { 2 }]),
            None => (args[1] == args[2]).then_some(args[1]),
        },
        (Op::Cast(Cast::Bits), Some((Op::Cast(Cast::Bits), inner))) => Some(inner[0]),
        (
            Op::Cast(Cast::Truncate) | Op::Low,
            Some((Op::Cast(Cast::ZeroExtend | Cast::SignExtend) | Op::Pack, inner)),
        ) => (function.ty(inner[0]) == ty).then_some(inner[0]),
        (Op::High, Some((Op::Pack, inner))) => Some(inner[1]),
        (Op::Pack, Some((Op::Low | Op::Cast(Cast::Truncate), whole))) => {
            let high = function.producer(args[1])?;
            (high.op == Op::High && high.args == whole).then_some(whole[0])
        }
        (Op::FromGeneric(to), Some((Op::ToGeneric(from), inner))) => {
            (to == from).then_some(inner[0])
        }
        (Op::IsInSpace(asked), Some((Op::ToGeneric(Space::Shared), _))) => {
            Some(function.constant(Type::Pred, (asked == Space::Shared).into()))
        }
        _ => None,
    }
}

fn fold_binary(function: &mut Function, inst: Inst, op: IntOp) -> Option<Value> {
    use IntOp::*;
    let commutes = matches!(op, Add | Mul | And | Or | Xor);
    if commutes && function.as_constant(function.insts[inst].args[0]).is_some() {
        function.insts[inst].args.swap(0, 1);
    }
    let [mut a, mut b] = function.insts[inst].args[..] else { return None };
    let ty = function.ty(a);
    let Some(mut right) = function.as_constant(b) else {
        return match op {
            And | Or | MinS | MinU | MaxS | MaxU if a == b => Some(a),
            Sub | Xor if a == b => Some(function.constant(ty, 0)),
            _ => None,
        };
    };
    if let Some(inner) = function.producer(a)
        && commutes
        && inner.op == Op::Int(op)
        && let Some(earlier) = function.as_constant(inner.args[1])
    {
        a = inner.args[0];
        right = ty.truncate(op.evaluate(ty, earlier, right));
        b = function.constant(ty, right);
        function.insts[inst].args = [a, b][..].into();
    }
    let is_all_ones = right == ty.truncate(u64::MAX);
    match (op, right) {
        (Add | Sub | Or | Xor | Shl | ShrS | ShrU, 0) | (Mul | DivS | DivU, 1) => Some(a),
        (Mul | And, 0) => Some(b),
        (RemS | RemU, 1) => Some(function.constant(ty, 0)),
        (And, _) if is_all_ones => Some(a),
        (Or, _) if is_all_ones => Some(b),
        _ => None,
    }
}

/// `ty` is the first argument's type. The result may have stray high bits.
fn evaluate(op: &Op, ty: Type, args: &[u64]) -> Option<u64> {
    let (a, b) = (args[0], args.get(1).copied().unwrap_or(0));
    Some(match *op {
        Op::Int(op) => op.evaluate(ty, a, b),
        Op::Compare(how) => how.evaluate(ty, a, b).into(),
        Op::Cast(Cast::ZeroExtend | Cast::Truncate | Cast::Bits) | Op::Low => a,
        Op::Cast(Cast::SignExtend) => ty.signed(a) as u64,
        Op::High => a >> (ty.bits() / 2),
        Op::Pack => a | b << ty.bits(),
        _ => return None,
    })
}

impl IntOp {
    /// The result for constants of type `ty`. It may have stray high bits.
    pub fn evaluate(self, ty: Type, a: u64, b: u64) -> u64 {
        let (signed_a, signed_b, bits) = (ty.signed(a), ty.signed(b), ty.bits());
        match self {
            IntOp::Add => a.wrapping_add(b),
            IntOp::Sub => a.wrapping_sub(b),
            IntOp::Mul => a.wrapping_mul(b),
            IntOp::MulHiS => ((i128::from(signed_a) * i128::from(signed_b)) >> bits) as u64,
            IntOp::MulHiU => ((u128::from(a) * u128::from(b)) >> bits) as u64,
            IntOp::DivS | IntOp::DivU | IntOp::RemS | IntOp::RemU if b == 0 => u64::MAX,
            IntOp::DivS => signed_a.wrapping_div(signed_b) as u64,
            IntOp::DivU => a / b,
            IntOp::RemS => signed_a.wrapping_rem(signed_b) as u64,
            IntOp::RemU => a % b,
            IntOp::And => a & b,
            IntOp::Or => a | b,
            IntOp::Xor => a ^ b,
            IntOp::Shl => a.unbounded_shl(b as u32),
            IntOp::ShrS => signed_a.unbounded_shr(b as u32) as u64,
            IntOp::ShrU => a.unbounded_shr(b as u32),
            IntOp::MinS => signed_a.min(signed_b) as u64,
            IntOp::MinU => a.min(b),
            IntOp::MaxS => signed_a.max(signed_b) as u64,
            IntOp::MaxU => a.max(b),
            IntOp::Abs => signed_a.unsigned_abs(),
            IntOp::Reverse => a.reverse_bits() >> (64 - bits),
            IntOp::CountOnes => a.count_ones().into(),
            IntOp::LeadingZeros => (a.leading_zeros() - (64 - bits)).into(),
        }
    }
}

impl IntCompare {
    /// The result for constants of type `ty`.
    pub fn evaluate(self, ty: Type, a: u64, b: u64) -> bool {
        let (signed_a, signed_b) = (ty.signed(a), ty.signed(b));
        match self {
            IntCompare::Eq => a == b,
            IntCompare::Ne => a != b,
            IntCompare::LtS => signed_a < signed_b,
            IntCompare::LeS => signed_a <= signed_b,
            IntCompare::GtS => signed_a > signed_b,
            IntCompare::GeS => signed_a >= signed_b,
            IntCompare::LtU => a < b,
            IntCompare::LeU => a <= b,
            IntCompare::GtU => a > b,
            IntCompare::GeU => a >= b,
        }
    }
}
