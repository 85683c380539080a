//! The functions that a GPU's special function unit approximates, on `F32`, without branches or
//! tables. Each stays within the error that PTX allows; the last bits may differ from a GPU's.
//!
//! The polynomials interpolate at Chebyshev nodes. Their lowest coefficient comes first.

use std::f64::consts::{LOG2_E, TAU};

use warpnest_ir::{Cast, FloatCompare, FloatOp, Type};

use crate::term::Term;

/// `(2^x - 1) / x` for `|x| <= 1/2`.
const EXP2: [f64; 6] = [
    std::f64::consts::LN_2,
    0.240_226_51,
    0.055_503_57,
    0.009_618_083,
    0.001_339_086_3,
    0.000_154_531_63,
];
/// `log2((1 + s) / (1 - s)) / s` in `s^2`, for `|s| <= 0.1716`.
const LOG2: [f64; 4] = [2.0 * LOG2_E, 0.961_798_85, 0.576_715_11, 0.431_719_57];
/// `sin(2 pi t) / t` in `t^2`, for `|t| <= 1/4`.
const SINE: [f64; 5] = [TAU, -41.341_682, 81.602_478, -76.581_169, 39.759_827];

fn polynomial<'e>(x: Term<'e>, coefficients: &[f64]) -> Term<'e> {
    let (&highest, rest) = coefficients.split_last().expect("a polynomial has a coefficient");
    rest.iter().rev().fold(x.like(highest), |sum, &coefficient| sum.mul_add(x, coefficient))
}

/// `2^x`, or zero where that is denormal.
pub(crate) fn exp2_flushed(x: Term<'_>) -> Term<'_> {
    // Adding this leaves the nearest whole number in the last bits.
    const SHIFTER: f64 = (3 << 22) as f64;
    let shifted = x + SHIFTER;
    let fraction = x - (shifted - SHIFTER);
    // In pairs, since code that uses it is short of independent work, not of time for one more product.
    let (square, pair) =
        (fraction * fraction, |index: usize| polynomial(fraction, &EXP2[index..index + 2]));
    let significand =
        pair(4).mul_add(square, pair(2)).mul_add(square, pair(0)).mul_add(fraction, 1.0);
    let power = (significand.bits() + (shifted.bits() << 23)).to(Type::F32);
    let is_huge_or_nan = x.float_compare(FloatCompare::Geu, 128.0);
    power.unless(x.less(-126.0), 0.0).unless(is_huge_or_nan, x + f64::INFINITY)
}

pub(crate) fn exp2(x: Term<'_>) -> Term<'_> {
    let is_tiny = x.less(-126.0);
    exp2_flushed(x.unless(is_tiny, x + 64.0)) * x.like(1.0).unless(is_tiny, 2f64.powi(-64))
}

/// The logarithm of a number that is not denormal.
pub(crate) fn log2_flushed(x: Term<'_>) -> Term<'_> {
    let exponent = (x.bits() - std::f32::consts::FRAC_1_SQRT_2.to_bits()).shift_right(23, true);
    let near_one = (x.bits() - (exponent << 23)).to(Type::F32);
    let s = (near_one - 1.0) / (near_one + 1.0);
    let whole = exponent.cast(Cast::SignedToFloat, Type::F32);
    polynomial(s * s, &LOG2)
        .mul_add(s, whole)
        .unless(x.equals(f64::INFINITY), x)
        .unless(x.equals(0.0), f64::NEG_INFINITY)
        .unless(x.float_compare(FloatCompare::Ltu, 0.0), f64::NAN)
}

pub(crate) fn log2(x: Term<'_>) -> Term<'_> {
    let is_tiny = x.less(f64::from(f32::MIN_POSITIVE));
    log2_flushed(x.unless(is_tiny, x * 2f64.powi(24))) - x.like(0.0).unless(is_tiny, 24.0)
}

/// An angle in turns, between -1/2 and 1/2. As on a GPU, the error grows with the angle.
fn turns(radians: Term<'_>) -> Term<'_> {
    let turns = radians * TAU.recip();
    turns - turns.float(FloatOp::RoundEven)
}

fn sine_of_quarter(turns: Term<'_>) -> Term<'_> {
    polynomial(turns * turns, &SINE) * turns
}

pub(crate) fn sin(radians: Term<'_>) -> Term<'_> {
    let turns = turns(radians);
    let mirrored = turns.like(0.5).copysign(turns) - turns;
    sine_of_quarter(turns.unless(turns.abs().greater(0.25), mirrored))
        .unless(radians.equals(0.0), radians)
}

pub(crate) fn cos(radians: Term<'_>) -> Term<'_> {
    let turns = turns(radians);
    sine_of_quarter(turns.like(0.25) - turns.abs())
}

pub(crate) fn tanh(x: Term<'_>) -> Term<'_> {
    let far = x.like(1.0) - x.like(2.0) / (exp2_flushed(x.abs() * (2.0 * LOG2_E)) + 1.0);
    // Near zero that difference cancels, and the series is short.
    let near = polynomial(x * x, &[1.0, -1.0 / 3.0, 2.0 / 15.0]) * x;
    far.copysign(x).unless(x.abs().less(0.125), near)
}
