//! PTX's floating-point formats, and conversion between each and the types that the IR computes in.

use warpnest_ir::{Cast, FloatOp, Type};

use super::Rounding;
use crate::term::Term;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    F64,
    F32,
    F16,
    Bf16,
    /// An `F32` with ten bits of fraction.
    Tf32,
    /// An exponent alone, in eight bits.
    Scale,
    Small(Small),
}

/// A format of at most eight bits. Conversion to it rounds to nearest and never overflows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Small {
    exponent_bits: u32,
    fraction_bits: u32,
    /// The greatest finite number's code. Any above it is a NaN, except as `has_infinity` says.
    greatest: u32,
    has_infinity: bool,
}

const SINGLE_FRACTION_BITS: u32 = 23;
const SINGLE_BIAS: i32 = 127;

impl Format {
    pub fn parse(name: &str) -> Option<Self> {
        let small = |exponent_bits, fraction_bits, greatest, has_infinity| {
            Self::Small(Small { exponent_bits, fraction_bits, greatest, has_infinity })
        };
        Some(match name {
            "f64" => Self::F64,
            "f32" => Self::F32,
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "tf32" => Self::Tf32,
            "ue8m0" => Self::Scale,
            "e5m2" => small(5, 2, 0x7b, true),
            "e4m3" => small(4, 3, 0x7e, false),
            "e3m2" => small(3, 2, 0x1f, false),
            "e2m3" => small(2, 3, 0x1f, false),
            "e2m1" => small(2, 1, 0x7, false),
            _ => return None,
        })
    }

    /// The room that one number takes in a register.
    pub fn bits(self) -> u32 {
        match self {
            Self::F64 => 64,
            Self::F32 | Self::Tf32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Scale => 8,
            Self::Small(small) => (small.sign_position() + 1).next_power_of_two(),
        }
    }

    /// The bits of positive infinity, in the formats of 16 bits and more.
    pub fn infinity(self) -> u64 {
        match self {
            Self::F64 => f64::INFINITY.to_bits(),
            Self::F16 => 0x7c00,
            Self::Bf16 => 0x7f80,
            _ => f32::INFINITY.to_bits().into(),
        }
    }

    /// In the formats of 16 bits and more.
    pub fn fraction_bits(self) -> u32 {
        self.infinity().trailing_zeros()
    }

    /// The bits of 1.0, in the formats of 16 bits and more: half the greatest exponent.
    pub fn one(self) -> u64 {
        (self.infinity() >> 1) & self.infinity()
    }

    /// The number as an `F32`, or as an `F64` if it is one. This is exact.
    pub fn widen(self, number: Term<'_>) -> Term<'_> {
        match self {
            Self::F64 | Self::F32 => number,
            Self::Tf32 => number.to(Type::F32),
            Self::F16 => number.cast(Cast::HalfToFloat, Type::F32),
            Self::Bf16 => (number.to(Type::I32) << 16).to(Type::F32),
            Self::Scale => {
                let code = number.to(Type::I32);
                let bits = (code << SINGLE_FRACTION_BITS).max(1 << (SINGLE_FRACTION_BITS - 1));
                bits.to(Type::F32).unless(code.equals(0xff), f64::NAN)
            }
            Self::Small(small) => small.widen(number.to(Type::I32)),
        }
    }

    /// Rounds an `F32` or `F64`. In the formats below 32 bits a NaN becomes the canonical one.
    pub fn narrow(self, exact: Term<'_>, rounding: Rounding) -> Term<'_> {
        let single = || Rounding::Odd.to_single(exact);
        match self {
            Self::F64 => exact.cast(Cast::Float, Type::F64),
            Self::F32 => rounding.to_single(exact),
            Self::F16 | Self::Bf16 => {
                let single = single();
                let mut bits = match self {
                    Self::F16 => single.cast(Cast::FloatToHalf, Type::I16),
                    _ => round_off(single.bits(), 16).to(Type::I16),
                };
                if rounding != Rounding::Nearest {
                    bits = rounding.correct(bits, self.widen(bits), single);
                }
                bits.unless(single.is_nan(), 0x7fff)
            }
            Self::Tf32 => {
                let bits = single().bits();
                let kept =
                    if rounding == Rounding::Zero { bits >> 13 } else { round_off(bits, 13) };
                kept.unless(exact.is_nan(), 0x3ffff) << 13
            }
            Self::Scale => {
                let bits = single().abs().bits();
                let least = 1 << (SINGLE_FRACTION_BITS - 1);
                let carry = if rounding == Rounding::Up { 2 * least - 1 } else { 0 };
                let code =
                    ((bits + carry) >> SINGLE_FRACTION_BITS).unless(bits.below(least + 1), 0);
                code.unless(exact.is_nan(), 0xff).to(Type::I16)
            }
            Self::Small(small) => small.narrow(single()).to(Type::I16),
        }
    }

    /// Replaces a denormal by a zero of its sign, in the formats of 16 bits and more.
    pub fn flush(self, number: Term<'_>) -> Term<'_> {
        let is_tiny = (number.bits() & self.infinity()).equals(0);
        number.unless(is_tiny, number.sign_bit().to(number.ty()))
    }
}

/// Drops the last `count` bits, rounding to nearest and ties to even.
fn round_off(bits: Term<'_>, count: u32) -> Term<'_> {
    (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count
}

impl Small {
    fn sign_position(self) -> u32 {
        self.exponent_bits + self.fraction_bits
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// What a normal number's code lacks to be the leading bits of an `F32`.
    fn rebias(self) -> i32 {
        (SINGLE_BIAS - self.bias()) << self.fraction_bits
    }

    fn least_denormal(self) -> f64 {
        2f64.powi(1 - self.bias() - self.fraction_bits as i32)
    }

    fn widen(self, code: Term<'_>) -> Term<'_> {
        let magnitude = code.field(0, self.sign_position(), false);
        let normal = (magnitude + self.rebias()) << (SINGLE_FRACTION_BITS - self.fraction_bits);
        let denormal = magnitude.cast(Cast::SignedToFloat, Type::F32) * self.least_denormal();
        let mut number = normal
            .to(Type::F32)
            .unless(magnitude.below(1 << self.fraction_bits), denormal)
            .unless(magnitude.greater(self.greatest), f64::NAN);
        if self.has_infinity {
            number = number.unless(magnitude.equals(self.greatest + 1), f64::INFINITY);
        }
        number.copysign(code << (31 - self.sign_position()))
    }

    fn narrow(self, single: Term<'_>) -> Term<'_> {
        let magnitude = single.abs();
        let normal =
            round_off(magnitude.bits(), SINGLE_FRACTION_BITS - self.fraction_bits) - self.rebias();
        let steps = (magnitude * self.least_denormal().recip()).float(FloatOp::RoundEven);
        let is_denormal = magnitude.less(2f64.powi(1 - self.bias()));
        let code = normal.unless(is_denormal, steps.cast(Cast::FloatToSigned, Type::I32));
        let sign = single.sign_bit() >> (31 - self.sign_position());
        (code.min(self.greatest) | sign).unless(single.is_nan(), (1 << self.sign_position()) - 1)
    }
}
