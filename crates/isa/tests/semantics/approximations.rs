//! The approximate instructions keep to the errors that PTX states.

use proptest::prelude::*;

use crate::snippet::{Snippet, bits, floats, single};

fn check(
    opcode: &str,
    operands: impl Strategy<Value = u64>,
    exact: fn(f64) -> f64,
    error: impl Fn(f64) -> f64,
) {
    Snippet::new(&format!("{opcode}.approx.f32 d, a"), "f32", "f32").check(
        operands,
        |[a, ..], result| {
            let (exact, result) = (exact(single(a).into()), single(result));
            let is_close = (f64::from(result) - exact).abs() <= error(exact.abs());
            is_close || result == exact as f32 || exact.is_nan() && result.is_nan()
        },
    );
}

fn between(least: f32, greatest: f32) -> impl Strategy<Value = u64> {
    (least..greatest).prop_map(bits)
}

#[test]
fn each_stays_within_its_error() {
    let (last_place, least) = (f64::from(f32::EPSILON), f64::from(f32::from_bits(1)));
    let around = |low, high| prop_oneof![floats(8, 23), between(low, high)];
    check("ex2", around(-151.0, 129.0), f64::exp2, |exact| exact * last_place + least);
    check("lg2", around(0.5, 2.0), f64::log2, |exact| 2.0 * last_place * exact.max(1.0));
    check("rsqrt", around(0.0, 4.0), |x| x.sqrt().recip(), |exact| exact * 2f64.powf(-22.9));
    check("tanh", around(-3.0, 3.0), f64::tanh, |exact| exact * 2f64.powi(-11));
    let half_turn = std::f32::consts::PI;
    for (opcode, exact) in [("sin", f64::sin as fn(f64) -> f64), ("cos", f64::cos)] {
        check(opcode, between(-half_turn, half_turn), exact, |_| 2f64.powf(-20.5));
        check(opcode, between(-100.0 * half_turn, 100.0 * half_turn), exact, |_| 2f64.powf(-14.7));
    }
}

#[test]
fn whole_powers_of_two_are_exact() {
    let snippet = Snippet::new("ex2.approx.ftz.f32 t, a; lg2.approx.ftz.f32 d, t", "f32", "f32");
    snippet.check((-126..128).prop_map(|whole| bits(whole as f32)), |[a, ..], result| result == a);
}
