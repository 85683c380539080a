//! How a value differs between the lanes of a vector, and how operations change that.
//!
//! A vector's lanes are cut into *rows*, such that `threadIdx.y` and `.z` are constant in each. A
//! value that grows by a fixed step along each row is kept as one scalar for each row: its value in
//! the row's first lane. Such a value makes an access a few plain loads instead of a gather.

use serde::{Deserialize, Serialize};
use warpnest_ir::{Cast, Function, InstData, IntCompare, IntOp, Op, Space, Type, Value};

pub const WARP: u32 = 32;
/// Shared and local memory start at a multiple of this.
pub const BASE_ALIGN: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lanes {
    /// Threads in a vector: a power of two, up to 64.
    pub width: u32,
    /// Threads in a row: a power of two.
    pub row: u32,
}

impl Lanes {
    pub fn rows(self) -> u32 {
        self.width / self.row
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Uniform,
    /// A lane holds its row's first value plus `stride` for each lane before it.
    ///
    /// Widening such a value is not affine if it wraps inside the row, as `tid - 1` does. Then some
    /// lanes, which are known at run time, are off by `jump`.
    Affine {
        stride: i64,
        jump: i64,
    },
    /// Affine without a jump, but in another order, as `tid ^ key` is: lane `i` holds what lane
    /// `i ^ key` would. The key is known at run time.
    Swizzled {
        stride: i64,
    },
    Varying,
}

impl Form {
    /// The same in all lanes of a row.
    pub const PER_ROW: Self = Self::Affine { stride: 0, jump: 0 };

    /// The stride and the jump.
    pub fn line(self) -> Option<(i64, i64)> {
        match self {
            Self::Uniform => Some((0, 0)),
            Self::Affine { stride, jump } => Some((stride, jump)),
            Self::Swizzled { .. } | Self::Varying => None,
        }
    }

    pub fn jumps(self) -> bool {
        self.line().is_some_and(|(_, jump)| jump != 0)
    }

    /// How many numbers describe a value besides its rows' first values: the lanes that have
    /// jumped, or each row's key.
    pub fn extras(self, lanes: Lanes) -> u32 {
        if let Self::Swizzled { .. } = self { lanes.rows() } else { self.jumps().into() }
    }

    pub fn stride(self) -> Option<i64> {
        match self {
            Self::Swizzled { stride } => Some(stride),
            _ => self.line().map(|(stride, _)| stride),
        }
    }

    pub fn is_flat(self) -> bool {
        self.line() == Some((0, 0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub form: Form,
    /// Low bits known to be zero: in each row's first lane if affine, else in all lanes.
    pub zeros: u32,
}

impl Shape {
    pub const UNIFORM: Self = Self { form: Form::Uniform, zeros: 0 };
    pub const VARYING: Self = Self { form: Form::Varying, zeros: 0 };

    pub fn constant(bits: u64) -> Self {
        Self { form: Form::Uniform, zeros: bits.trailing_zeros() }
    }

    /// Forgets all but the alignment of the lanes.
    pub fn scattered(self) -> Self {
        let steps = self.form.stride().unwrap_or(0) | self.form.line().map_or(0, |(_, jump)| jump);
        Self { form: Form::Varying, zeros: self.zeros.min(steps.trailing_zeros()) }
    }

    /// What holds of a value that is, in all lanes at once, one or the other.
    pub fn join(self, other: Self) -> Self {
        let form = match (self.form.line(), other.form.line()) {
            _ if self.form == other.form => self.form,
            (Some((stride, a)), Some((same, b))) if stride == same && (a == 0 || b == 0) => {
                Form::Affine { stride, jump: a + b }
            }
            (None, Some((stride, 0))) if self.form == (Form::Swizzled { stride }) => self.form,
            (Some((stride, 0)), None) if other.form == (Form::Swizzled { stride }) => other.form,
            _ => return self.scattered().join(other.scattered()),
        };
        Self { form, zeros: self.zeros.min(other.zeros) }
    }

    /// The bits in which lanes of a row differ, if they simply count up there from zero.
    fn lane_bits(self, lanes: Lanes) -> Option<u64> {
        let (stride, 0) = self.form.line()? else { return None };
        let stride = u64::try_from(stride).ok().filter(|stride| stride.is_power_of_two())?;
        let span = stride.checked_mul(lanes.row.into())?;
        (self.zeros >= span.ilog2()).then_some(span - stride)
    }
}

#[derive(Clone, Copy)]
struct Operand {
    shape: Shape,
    constant: Option<u64>,
}

impl Operand {
    /// Whether the operand is the same along a row, and has none of `bits`.
    fn avoids(self, bits: u64) -> bool {
        let possible = self.constant.unwrap_or(u64::MAX.unbounded_shl(self.shape.zeros));
        self.shape.form.is_flat() && possible & bits == 0
    }
}

/// The shape of the result of a pure instruction that has arguments.
pub fn transfer(
    function: &Function,
    inst: &InstData,
    lanes: Lanes,
    shape_of: impl Fn(Value) -> Shape,
) -> Shape {
    let operand =
        |&arg: &Value| Operand { shape: shape_of(arg), constant: function.as_constant(arg) };
    let mut args: Vec<Operand> = inst.args.iter().map(operand).collect();
    let (from, ty) = (function.ty(inst.args[0]), function.ty(inst.results[0]));
    let line = if args.iter().all(|arg| arg.shape.form == Form::Uniform) {
        return Shape { form: Form::Uniform, zeros: zeros(&inst.op, &args) };
    } else if ty.is_float() || ty == Type::I128 || from == Type::I128 {
        None
    } else if args.iter().all(|arg| arg.shape.form.is_flat()) {
        Some((0, 0))
    } else {
        line(&inst.op, from, &args, lanes)
    };
    let form = match line.map(|(stride, jump)| (ty.signed(stride as u64), ty.signed(jump as u64))) {
        Some((0, 0)) if lanes.rows() == 1 => Form::Uniform,
        Some((stride, jump)) => Form::Affine { stride, jump },
        None => {
            if let Some(shape) = swizzled(&inst.op, (from, ty), &args, lanes) {
                return shape;
            }
            args.iter_mut().for_each(|arg| arg.shape = arg.shape.scattered());
            Form::Varying
        }
    };
    Shape { form, zeros: zeros(&inst.op, &args).min(ty.bits()) }
}

/// The shape of `tid ^ key`, and of what would be affine if that were.
fn swizzled(op: &Op, (from, ty): (Type, Type), args: &[Operand], lanes: Lanes) -> Option<Shape> {
    let index = args.iter().position(|arg| !arg.shape.form.is_flat())?;
    let (mut args, xor) = (args.to_vec(), Op::Int(IntOp::Xor));
    let stride = match args[index].shape.form {
        Form::Affine { stride, .. } if *op == xor && args[1 - index].shape.form.is_flat() => {
            let bits = args[index].shape.lane_bits(lanes)?;
            let key = &mut args[1 - index];
            let below = key.constant.map_or(key.shape.zeros, |key| (key & !bits).trailing_zeros());
            key.shape.zeros = if stride == 1 { below.max(lanes.row.ilog2()) } else { below };
            stride
        }
        Form::Swizzled { stride } if ty != Type::I128 && !matches!(op, Op::Select) => {
            args[index].shape.form = Form::Affine { stride, jump: 0 };
            let others_are_flat = args.iter().filter(|arg| !arg.shape.form.is_flat()).count() == 1;
            let (stride, 0) = line(op, from, &args, lanes).filter(|_| others_are_flat)? else {
                return None;
            };
            ty.signed(stride as u64)
        }
        _ => return None,
    };
    (stride != 0)
        .then(|| Shape { form: Form::Swizzled { stride }, zeros: zeros(op, &args).min(ty.bits()) })
}

fn line(op: &Op, from: Type, args: &[Operand], lanes: Lanes) -> Option<(i64, i64)> {
    let a = args[0];
    let (stride, jump) = a.shape.form.line()?;
    match *op {
        Op::Int(op) if args.len() == 2 => binary_line(op, a, args[1], lanes),
        Op::Compare(how) => {
            let is_flat = splits_no_row(how, a, args[1], lanes)
                || splits_no_row(how.mirrored(), args[1], a, lanes);
            is_flat.then_some((0, 0))
        }
        Op::Select if a.shape.form.is_flat() => {
            args[1].shape.join(args[2].shape).form.line().filter(|&(_, jump)| jump == 0)
        }
        Op::Cast(Cast::Truncate) | Op::Low | Op::ToGeneric(_) | Op::FromGeneric(_) => {
            Some((stride, jump))
        }
        Op::Cast(Cast::ZeroExtend | Cast::SignExtend) if jump == 0 => {
            let span = stride.unsigned_abs().checked_mul(lanes.row.into())?;
            let cannot_wrap = stride > 0 && span <= 1u64.unbounded_shl(a.shape.zeros.min(62));
            let jump = if cannot_wrap { 0 } else { -stride.signum() << from.bits() };
            (span < 1 << (from.bits() - 1)).then_some((stride, jump))
        }
        _ => None,
    }
}

fn binary_line(op: IntOp, a: Operand, b: Operand, lanes: Lanes) -> Option<(i64, i64)> {
    let ((stride, jump), (other_stride, other_jump)) = (a.shape.form.line()?, b.shape.form.line()?);
    let scaled =
        |factor: u64| (stride.wrapping_mul(factor as i64), jump.wrapping_mul(factor as i64));
    match op {
        IntOp::Add | IntOp::Sub if jump != 0 && other_jump != 0 => None,
        IntOp::Add => Some((stride.wrapping_add(other_stride), jump.wrapping_add(other_jump))),
        IntOp::Sub => Some((stride.wrapping_sub(other_stride), jump.wrapping_sub(other_jump))),
        IntOp::Mul => Some(scaled(b.constant?)),
        IntOp::Shl => Some(scaled(1u64.unbounded_shl(b.constant? as u32))),
        IntOp::And | IntOp::Or | IntOp::Xor if a.shape.form.is_flat() => {
            binary_line(op, b, a, lanes)
        }
        _ => {
            let bits = a.shape.lane_bits(lanes)?;
            let span = bits + stride as u64;
            let stride = match (op, b.constant) {
                (IntOp::And, _) if b.avoids(bits) => 0,
                (IntOp::And, Some(mask)) if mask & bits == bits => stride,
                (IntOp::Or | IntOp::Xor, _) if b.avoids(bits) => stride,
                (IntOp::ShrS | IntOp::ShrU, Some(by)) if by >= span.ilog2().into() => 0,
                (IntOp::ShrS | IntOp::ShrU, Some(by)) if by <= stride.ilog2().into() => {
                    stride >> by
                }
                (IntOp::DivU, Some(by)) if by % span == 0 => 0,
                (IntOp::RemU, Some(by)) if by != 0 && by % span == 0 => stride,
                _ => return None,
            };
            Some((stride, 0))
        }
    }
}

/// Whether the bound `b` lies between rows of `a`, as in `tid < 32`.
fn splits_no_row(how: IntCompare, a: Operand, b: Operand, lanes: Lanes) -> bool {
    use IntCompare::*;
    let Some(bits) = a.shape.lane_bits(lanes) else { return false };
    let inside_row = bits | bits.wrapping_sub(1);
    match how {
        LtS | LtU | GeS | GeU => b.avoids(inside_row),
        LeS | LeU | GtS | GtU => b.constant.is_some_and(|bound| bound & inside_row == inside_row),
        Eq | Ne => false,
    }
}

fn zeros(op: &Op, args: &[Operand]) -> u32 {
    use IntOp::*;
    let a = args[0].shape.zeros;
    let (b, constant) = args.get(1).map_or((0, None), |b| (b.shape.zeros, b.constant));
    let by = constant.map(|by| by.min(64) as u32);
    let zeros = match op {
        Op::Int(Add | Sub | Or | Xor | MinS | MinU | MaxS | MaxU) => a.min(b),
        Op::Int(RemU) if constant.is_some_and(|by| by != 0) => a.min(b),
        Op::Int(Mul) => a + b,
        Op::Int(And) => a.max(b),
        Op::Int(Shl) => a + by.unwrap_or(0),
        Op::Int(ShrS | ShrU) => a.saturating_sub(by.unwrap_or(64)),
        Op::Select => b.min(args[2].shape.zeros),
        Op::Cast(Cast::ZeroExtend | Cast::SignExtend | Cast::Truncate) | Op::Low => a,
        Op::ToGeneric(Space::Param) | Op::FromGeneric(Space::Param) => 0,
        Op::ToGeneric(_) | Op::FromGeneric(_) => a.min(BASE_ALIGN.ilog2()),
        _ => 0,
    };
    zeros.min(64)
}
