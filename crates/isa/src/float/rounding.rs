//! Rounding in any direction, from operations that round to nearest.
//!
//! Each function computes the nearest value, finds out exactly on which side of it the true result
//! lies, and steps to the neighbour if the direction asks for that. The processor's rounding mode
//! never changes.

use warpnest_ir::{Cast, FloatOp, Type};

use crate::term::Term;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
    /// To the neighbour whose last bit is set. Rounding that again, to at least two bits fewer,
    /// gives what rounding the exact value would.
    Odd,
}

impl Rounding {
    pub const MODIFIERS: [(&str, Self); 4] =
        [("rn", Self::Nearest), ("rz", Self::Zero), ("rm", Self::Down), ("rp", Self::Up)];

    /// The modifiers that round to a whole number.
    pub const WHOLE_MODIFIERS: [(&str, FloatOp); 4] = [
        ("rni", FloatOp::RoundEven),
        ("rzi", FloatOp::Truncate),
        ("rmi", FloatOp::Floor),
        ("rpi", FloatOp::Ceil),
    ];

    /// Corrects the bits of a nearest value whose magnitude is `over` or `under` the exact one.
    fn step<'e>(self, bits: Term<'e>, over: Term<'e>, under: Term<'e>) -> Term<'e> {
        let inwards = || bits.unless(over, bits - 1);
        let outwards = || bits.unless(under, bits + 1);
        match self {
            Self::Nearest => bits,
            Self::Zero => inwards(),
            Self::Down => inwards().unless(bits.less(0), outwards()),
            Self::Up => outwards().unless(bits.less(0), inwards()),
            Self::Odd => bits.unless(over | under, inwards() | 1),
        }
    }

    /// Corrects the bits of the value nearest to `exact`, which are worth `nearest`.
    pub fn correct<'e>(self, bits: Term<'e>, nearest: Term<'e>, exact: Term<'e>) -> Term<'e> {
        self.step(bits, nearest.abs().greater(exact.abs()), nearest.abs().less(exact.abs()))
    }

    /// Rounds an `F64` to an `F32`.
    pub fn to_single(self, exact: Term<'_>) -> Term<'_> {
        let nearest = exact.cast(Cast::Float, Type::F32);
        if self == Self::Nearest || exact.ty() == Type::F32 {
            return nearest;
        }
        self.correct(nearest.bits(), nearest.cast(Cast::Float, Type::F64), exact).to(Type::F32)
    }

    /// `a + b`, rounded once. Exact cancellation gives +0, except as [`Self::signed_sum`] has it.
    pub fn sum<'e>(self, a: Term<'e>, b: Term<'e>) -> Term<'e> {
        let nearest = a + b;
        if self == Self::Nearest {
            return nearest;
        }
        // Dekker's sum: with the larger term first both subtractions are exact, and an overflow
        // shows as an infinite error of the opposite sign.
        let swap = a.abs().less(b.abs());
        let error = b.unless(swap, a) - (nearest - a.unless(swap, b));
        self.correct_by_error(nearest, error)
    }

    /// `a * b`, of `F64`s.
    pub fn product<'e>(self, a: Term<'e>, b: Term<'e>) -> Term<'e> {
        let nearest = a * b;
        let (scale, swap) = (scale_if_tiny(nearest), a.abs().greater(b.abs()));
        let (small, large) = (a.unless(swap, b) * scale * scale, b.unless(swap, a));
        self.correct_by_error(nearest, small.mul_add(large, -nearest * scale * scale))
    }

    /// `a / b`, of `F64`s.
    pub fn quotient<'e>(self, a: Term<'e>, b: Term<'e>) -> Term<'e> {
        let (nearest, scale) = (a / b, scale_if_tiny(a));
        let remainder = (-nearest * scale).mul_add(b, a * scale);
        self.correct_by_error(nearest, remainder.unless(b.less(0.0), -remainder))
    }

    /// The square root of an `F64`.
    pub fn root(self, a: Term<'_>) -> Term<'_> {
        let (nearest, scale) = (a.float(FloatOp::Sqrt), scale_if_tiny(a));
        let scaled = nearest * scale;
        self.correct_by_error(nearest, (-scaled).mul_add(scaled, a * scale * scale))
    }

    /// `error` has the sign of the exact result less `nearest`, or is a NaN if they are the same.
    fn correct_by_error<'e>(self, nearest: Term<'e>, error: Term<'e>) -> Term<'e> {
        let outward = (error.bits() ^ nearest.sign_bit()).to(nearest.ty());
        self.step(nearest.bits(), outward.less(0.0), outward.greater(0.0)).to(nearest.ty())
    }

    /// As [`Self::sum`], for a result whose last rounding is `last`: IEEE 754 makes an exact
    /// cancellation -0 when it rounds down.
    pub fn signed_sum<'e>(self, a: Term<'e>, b: Term<'e>, last: Self) -> Term<'e> {
        match (last, self) {
            (Self::Down, Self::Down) => -Self::Up.sum(-a, -b),
            (Self::Down, _) => -self.sum(-a, -b),
            _ => self.sum(a, b),
        }
    }

    /// `a * b + c` for an `a` between zero and one, if `b` and `c` are `F32` constants that keep
    /// the result within half of `c`. Its distance from `c` is then exact, and a second fused
    /// operation gives the error's sign. This is how `expf` takes a floor.
    pub fn bounded_mul_add<'e>(self, a: Term<'e>, b: Term<'e>, c: Term<'e>) -> Option<Term<'e>> {
        let constant = |term: Term| Some(f32::from_bits(term.as_constant()? as u32));
        let (factor, addend) = (constant(b)?.abs(), constant(c)?);
        if !(1.0..=addend / 2.0).contains(&factor) || addend > f32::MAX / 2.0 {
            return None;
        }
        let nearest = a.mul_add(b, c);
        let error = a.mul_add(b, c - nearest);
        let for_positive = if self == Self::Down { Self::Zero } else { self };
        Some(for_positive.step(nearest.bits(), error.less(0.0), error.greater(0.0)).to(Type::F32))
    }
}

/// A power of two that keeps an error of the size of an `F64`'s last places from underflowing.
fn scale_if_tiny(number: Term<'_>) -> Term<'_> {
    number.like(1.0).unless(number.abs().less(2f64.powi(-900)), 2f64.powi(550))
}
