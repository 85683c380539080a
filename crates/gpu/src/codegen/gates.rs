//! Lets barriers and warp operations go on although some threads have only virtually left.
//!
//! A thread that has done its part in a resident worker is still alive, and so is one that is about
//! to be suspended. `device/team.cuh` has the other half.

use std::sync::Arc;

use warpnest_ir::{Builder, Function, InstData, Literal, Native, Op, Operand, Type, Value};

use super::hooks;
use super::traits::has_lane_mask;

/// The lanes that a convergent instruction waits for.
pub fn lane_mask(builder: &mut Builder, inst: &InstData, native: &Native) -> Value {
    match native.operands.last().filter(|_| has_lane_mask(native)) {
        Some(&Operand::Arg(index)) => inst.args[index],
        Some(&Operand::Literal(Literal::Int(mask))) => builder.i32(mask as u32),
        _ => builder.i32(u32::MAX),
    }
}

pub fn barrier_gate(builder: &mut Builder) -> Value {
    hooks::call(builder, "barrier_gate", &[], Type::I32)
}

pub fn warp_gate(builder: &mut Builder, mask: Value) -> Value {
    hooks::call(builder, "warp_gate", &[mask], Type::I32)
}

/// Adapts a kernel that [suits a worker](super::Traits::suits_worker).
pub fn insert_for_worker(function: &mut Function) {
    function.rewrite(|builder, inst| match &inst.op {
        Op::Barrier(_) => {
            barrier_gate(builder);
            Some(Default::default())
        }
        Op::Native(native) if has_lane_mask(native) => {
            let mask = lane_mask(builder, inst, native);
            let (mut native, mut args) = (Native::clone(native), inst.args.clone());
            native.operands.pop();
            native.operands.push(Operand::Arg(args.len()));
            args.push(warp_gate(builder, mask));
            let types = builder.function.types(&inst.results);
            Some(builder.inst(Op::Native(Arc::new(native)), &args, &types))
        }
        _ => None,
    });
}
