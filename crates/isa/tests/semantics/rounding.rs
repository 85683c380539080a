//! Every rounding direction against a software implementation of IEEE 754.

use proptest::prelude::*;
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::snippet::{Snippet, bits, floats, single};

const DIRECTIONS: [(&str, Round); 4] = [
    ("rn", Round::NearestTiesToEven),
    ("rz", Round::TowardZero),
    ("rm", Round::TowardNegative),
    ("rp", Round::TowardPositive),
];

fn operands<F: Float>() -> impl Strategy<Value = u64> {
    floats((F::BITS - F::PRECISION) as u32, F::PRECISION as u32 - 1)
}

fn register<F: Float>() -> String {
    format!("b{}", F::BITS)
}

fn agrees<F: Float>(expected: F, result: u64) -> bool {
    let result = F::from_bits(result.into());
    expected.bitwise_eq(result) || expected.is_nan() && result.is_nan()
}

fn check_arithmetic<F: Float>(ty: &str, opcodes: &[&str], directions: &[(&str, Round)]) {
    for (&opcode, &(name, round)) in
        opcodes.iter().flat_map(|op| directions.iter().map(move |own| (op, own)))
    {
        let third = if opcode == "fma" { ", c" } else { "" };
        let text = format!("{opcode}.{name}.{ty} d, a, b{third}");
        Snippet::new(&text, &register::<F>(), &register::<F>()).check(
            operands::<F>(),
            |operands, result| {
                let [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
                let expected = match opcode {
                    "add" => a.add_r(b, round),
                    "sub" => a.sub_r(b, round),
                    "mul" => a.mul_r(b, round),
                    "div" => a.div_r(b, round),
                    _ => a.mul_add_r(b, c, round),
                };
                agrees(expected.value, result)
            },
        );
    }
}

#[test]
fn arithmetic_rounds_once() {
    check_arithmetic::<Single>("f32", &["add", "sub", "mul", "div", "fma"], &DIRECTIONS);
    check_arithmetic::<Double>("f64", &["add", "sub", "mul", "div", "fma"], &DIRECTIONS);
    check_arithmetic::<Half>("f16", &["add", "mul", "fma"], &DIRECTIONS[..1]);
    check_arithmetic::<BFloat>("bf16", &["add", "mul", "fma"], &DIRECTIONS[..1]);
}

#[test]
fn the_short_form_for_a_saturated_factor_rounds_once() {
    for (name, round) in DIRECTIONS {
        let text = format!("cvt.sat.f32.f32 t, a; fma.{name}.f32 d, t, 252.0, 12582913.0");
        Snippet::new(&text, "f32", "f32").check(operands::<Single>(), |[a, ..], result| {
            let saturated = if single(a) > 0.0 { single(a).min(1.0) } else { 0.0 };
            let [a, b, c] =
                [saturated, 252.0, 12_582_913.0].map(|own| Single::from_bits(bits(own).into()));
            agrees(a.mul_add_r(b, c, round).value, result)
        });
    }
}

fn check_conversions_to<F: Float>(ty: &str)
where
    Double: FloatConvert<F>,
{
    let integers = (any::<i64>(), 0..64, 0..40)
        .prop_map(|(value, right, zeros)| (value >> right >> zeros << zeros) as u64);
    let near_range =
        floats(9, 52).prop_map(|own| (own >> 61 << 63) | ((own & (u64::MAX >> 3)) + (768 << 52)));
    for (name, round) in DIRECTIONS {
        let snippet =
            |from| Snippet::new(&format!("cvt.{name}.{ty}.{from} d, a"), "b64", &register::<F>());
        snippet("s64").check(&integers, |[a, ..], result| {
            agrees(F::from_i128_r((a as i64).into(), round).value, result)
        });
        snippet("u64").check(&integers, |[a, ..], result| {
            agrees(F::from_u128_r(a.into(), round).value, result)
        });
        if ty != "f64" {
            snippet("f64").check(&near_range, |[a, ..], result| {
                agrees::<F>(Double::from_bits(a.into()).convert_r(round, &mut false).value, result)
            });
        }
    }
}

#[test]
fn conversions_round_once() {
    check_conversions_to::<Double>("f64");
    check_conversions_to::<Single>("f32");
    check_conversions_to::<Half>("f16");
    check_conversions_to::<BFloat>("bf16");
}

#[test]
fn four_bit_floats_take_the_nearest_of_their_eight_magnitudes() {
    const MAGNITUDES: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    let text = "{ .reg .b8 pair; .reg .b16 low, high;
        cvt.rn.satfinite.e2m1x2.f32 pair, b, a; cvt.rn.f16x2.e2m1x2 t, pair;
        mov.b32 {low, high}, t; cvt.f32.f16 d, low; } mov.b32 t, d";
    let eighths = (-64..64).prop_map(|count| bits(count as f32 / 8.0));
    Snippet::new(text, "f32", "b32").check(eighths, |[a, ..], result| {
        let distance =
            |code: usize| ((MAGNITUDES[code] - single(a).abs()).abs().to_bits(), code % 2);
        let nearest = (0..8).min_by_key(|&code| distance(code)).unwrap();
        result == bits(MAGNITUDES[nearest].copysign(single(a)))
    });
}
