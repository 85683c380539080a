//! Follows undefined bytes from loads through registers, so that only their use is a fault.
//!
//! A value that may come from a load gets a shadow, an `I32` that is zero if the value is defined.
//! Otherwise its low eight bits tell which bytes are not, the next whether arithmetic has touched
//! them, and the rest which hooks they may come from. Moving undefined bytes is no fault; storing
//! what was computed from them is, and so is a branch, an address or an atomic operand that depends
//! on them.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use warpnest_ir::{
    Access, Block, Builder, Cast, Function, InstData, IntCompare, IntOp, Op, Terminator, Type,
    Value, WarpOp,
};

use super::{call, is_watched};
use crate::Hook;

const BYTES: u64 = 0xff;
const COMPUTED: u64 = 0x100;
const ORIGIN_SHIFT: u64 = 9;

#[derive(Clone, Copy)]
struct Shadow {
    value: Value,
    /// If anything is undefined, then all bytes are, and computed.
    is_smeared: bool,
}

pub struct Definedness {
    shadows: FxHashMap<Value, Shadow>,
    /// The indices of each block's parameters that have shadows, which follow all the parameters.
    shadowed_params: FxHashMap<Block, Vec<usize>>,
}

impl Definedness {
    /// Adds a parameter for the shadow of each one that needs it.
    pub fn new(function: &mut Function) -> Self {
        let loaded = loaded_values(function);
        let mut this =
            Self { shadows: FxHashMap::default(), shadowed_params: FxHashMap::default() };
        for block in function.reverse_postorder() {
            for (index, param) in function.blocks[block].params.clone().into_iter().enumerate() {
                if loaded.contains(param) {
                    this.set(param, function.add_param(block, Type::I32));
                    this.shadowed_params.entry(block).or_default().push(index);
                }
            }
        }
        this
    }

    pub fn pass_on(&self, builder: &mut Builder, terminator: &mut Terminator) {
        for edge in terminator.edges_mut() {
            for &index in self.shadowed_params.get(&edge.to).into_iter().flatten() {
                edge.args.push(self.get(builder, edge.args[index]));
            }
        }
    }

    /// Reports the value if it is undefined.
    pub fn require(&self, builder: &mut Builder, value: Value) {
        if let Some(shadow) = self.shadows.get(&value) {
            report_unless_zero(builder, shadow.value, shadow.value);
        }
    }

    /// `undefined` has a bit for each byte of the access.
    pub fn load(
        &mut self,
        builder: &mut Builder,
        access: &Access,
        results: &[Value],
        undefined: Value,
        origin: u8,
    ) {
        let origin = builder.i32(1 << (ORIGIN_SHIFT + u64::from(origin)));
        for (offset, &result) in (0..).step_by(access.element_bytes.into()).zip(results) {
            let bytes = builder.int_const(IntOp::ShrU, undefined, offset);
            let bytes = builder.int_const(IntOp::And, bytes, low_bits(access.element_bytes.into()));
            let shadow = builder.int(IntOp::Or, bytes, origin);
            self.set(result, unless_zero(builder, bytes, shadow));
        }
    }

    /// Gives a bit for each undefined byte that is only moved, and reports any that are computed.
    pub fn store(&self, builder: &mut Builder, access: &Access, elements: &[Value]) -> Value {
        let mut undefined = builder.i32(0);
        for (offset, element) in (0..).step_by(access.element_bytes.into()).zip(elements) {
            let Some(&Shadow { value, .. }) = self.shadows.get(element) else { continue };
            let bytes = builder.int_const(IntOp::And, value, low_bits(access.element_bytes.into()));
            let is_computed = builder.int_const(IntOp::And, value, COMPUTED);
            let computed = unless_zero(builder, is_computed, bytes);
            report_unless_zero(builder, computed, value);
            let moved = builder.int(IntOp::Xor, bytes, computed);
            let placed = builder.int_const(IntOp::Shl, moved, offset);
            undefined = builder.int(IntOp::Or, undefined, placed);
        }
        undefined
    }

    /// The shadow travels with the value. What comes from a lane that is not `present` is undefined.
    pub fn shuffle(&mut self, builder: &mut Builder, inst: &InstData, present: Value, origin: u8) {
        let (mask, source) = (inst.args[0], inst.args[2]);
        let sent = match self.shadows.get(&inst.args[1]) {
            Some(shadow) => {
                builder.value(Op::Warp(WarpOp::ReadLane), &[mask, shadow.value, source], Type::I32)
            }
            None => builder.i32(0),
        };
        let lane = builder.int_const(IntOp::And, source, 31);
        let bit = builder.int(IntOp::ShrU, present, lane);
        let bit = builder.int_const(IntOp::And, bit, 1);
        let is_present = builder.compare_const(IntCompare::Ne, bit, 0);
        let missing =
            builder.i32((BYTES | COMPUTED | 1 << (ORIGIN_SHIFT + u64::from(origin))) as u32);
        self.set(inst.results[0], builder.select(is_present, sent, missing));
    }

    /// For an instruction that only computes.
    pub fn propagate(&mut self, builder: &mut Builder, inst: &InstData) {
        if !only_computes(&inst.op) || !inst.args.iter().any(|arg| self.shadows.contains_key(arg)) {
            return;
        }
        let shadow = match self.by_bytes(builder, inst) {
            Some(value) => Shadow { value, is_smeared: false },
            None => Shadow { value: self.as_a_whole(builder, inst), is_smeared: true },
        };
        self.shadows.extend(inst.results.iter().map(|&result| (result, shadow)));
    }

    /// `None` unless the operation keeps bytes apart.
    fn by_bytes(&self, builder: &mut Builder, inst: &InstData) -> Option<Value> {
        let ty = builder.ty(*inst.results.first()?);
        let is_bytes = |ty| !matches!(ty, Type::Pred | Type::I128);
        let operands = &inst.args[usize::from(inst.op == Op::Select)..];
        let is_plain = |arg| self.shadows.get(arg).is_none_or(|shadow| shadow.is_smeared);
        if !is_bytes(ty) || !is_bytes(builder.ty(operands[0])) || operands.iter().all(is_plain) {
            return None;
        }
        let (first, size) = (self.get(builder, operands[0]), u64::from(ty.bytes()));
        let second = operands.get(1).map(|&operand| self.get(builder, operand));
        let constant = operands.get(1).and_then(|&operand| builder.function.as_constant(operand));
        let splits_bytes = match (&inst.op, constant) {
            (Op::Int(IntOp::Shl | IntOp::ShrU | IntOp::ShrS), Some(count)) => count % 8 != 0,
            (Op::Int(IntOp::And), Some(mask)) => {
                ty.signed(mask) >= 0
                    && mask.to_le_bytes().iter().any(|byte| !matches!(byte, 0 | 0xff))
            }
            _ => false,
        };
        let first =
            if splits_bytes { builder.int_const(IntOp::Or, first, COMPUTED) } else { first };
        Some(match (&inst.op, constant) {
            (Op::Cast(Cast::Bits | Cast::ZeroExtend | Cast::SignExtend), _) => first,
            (Op::Cast(Cast::Truncate) | Op::Low, _) => keep(builder, first, 0, low_bits(size)),
            (Op::High, _) => keep(builder, first, -(size as i64), low_bits(size)),
            (Op::Pack, _) => {
                let high = keep(builder, second?, size as i64 / 2, low_bits(size));
                builder.int(IntOp::Or, first, high)
            }
            (Op::Int(IntOp::Shl), Some(count @ ..64)) => {
                keep(builder, first, count as i64 / 8, low_bits(size))
            }
            (Op::Int(IntOp::ShrU | IntOp::ShrS), Some(count @ ..64)) => {
                keep(builder, first, -(count as i64 / 8), low_bits(size))
            }
            (Op::Int(IntOp::And), Some(mask)) => keep(builder, first, 0, bytes_kept_by(mask, ty)),
            (Op::Int(IntOp::And | IntOp::Or), _) => builder.int(IntOp::Or, first, second?),
            (Op::Int(IntOp::Add | IntOp::Sub | IntOp::Mul | IntOp::Xor), _) => {
                // A carry only moves up, and so sets the computed bit too.
                let both = builder.int(IntOp::Or, first, second?);
                let zero = builder.i32(0);
                let above = builder.int(IntOp::Sub, zero, both);
                let above = builder.int_const(IntOp::And, above, BYTES | COMPUTED);
                builder.int(IntOp::Or, both, above)
            }
            (Op::Select, _) => {
                let chosen = builder.select(inst.args[0], first, second?);
                let choice = self.smeared(builder, inst.args[0]);
                builder.int(IntOp::Or, chosen, choice)
            }
            _ => return None,
        })
    }

    fn as_a_whole(&self, builder: &mut Builder, inst: &InstData) -> Value {
        let mut shadows: Vec<_> = inst.args.iter().map(|&arg| self.smeared(builder, arg)).collect();
        let is_logic = inst.results.first().is_some_and(|&result| builder.ty(result) == Type::Pred);
        match inst.op {
            Op::Select => {
                shadows = vec![shadows[0], builder.select(inst.args[0], shadows[1], shadows[2])]
            }
            // One defined operand can decide the result alone.
            Op::Int(op @ (IntOp::And | IntOp::Or)) if is_logic => {
                let matters = |builder: &mut Builder, own: usize| {
                    let (shadow, other) = (shadows[own], inst.args[1 - own]);
                    let if_decided = unless_zero(builder, shadows[1 - own], shadow);
                    match op {
                        IntOp::And => builder.select(other, shadow, if_decided),
                        _ => builder.select(other, if_decided, shadow),
                    }
                };
                shadows = vec![matters(builder, 0), matters(builder, 1)];
            }
            _ => {}
        }
        let zero = builder.i32(0);
        shadows.into_iter().fold(zero, |all, shadow| builder.int(IntOp::Or, all, shadow))
    }

    fn smeared(&self, builder: &mut Builder, value: Value) -> Value {
        match self.shadows.get(&value) {
            Some(&Shadow { value, is_smeared: false }) => {
                let all = builder.int_const(IntOp::Or, value, BYTES | COMPUTED);
                unless_zero(builder, value, all)
            }
            _ => self.get(builder, value),
        }
    }

    fn get(&self, builder: &mut Builder, value: Value) -> Value {
        self.shadows.get(&value).map_or_else(|| builder.i32(0), |shadow| shadow.value)
    }

    fn set(&mut self, of: Value, value: Value) {
        self.shadows.insert(of, Shadow { value, is_smeared: false });
    }
}

fn only_computes(op: &Op) -> bool {
    op.effects() == warpnest_ir::Effects::Pure && op.access().is_none()
}

/// The values that may depend on a load or a shuffle.
fn loaded_values(function: &Function) -> EntitySet<Value> {
    let (mut loaded, blocks) = (EntitySet::new(), function.reverse_postorder());
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for block in blocks.iter().map(|&block| &function.blocks[block]) {
            for inst in block.insts.iter().map(|&inst| &function.insts[inst]) {
                let is_loaded = match &inst.op {
                    Op::Load(access) => is_watched(access),
                    Op::Warp(op) => *op == WarpOp::ReadLane,
                    op => only_computes(op) && inst.args.iter().any(|&arg| loaded.contains(arg)),
                };
                inst.results
                    .iter()
                    .filter(|_| is_loaded)
                    .for_each(|&result| _ = loaded.insert(result));
            }
            for edge in block.terminator.edges() {
                for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.to].params) {
                    has_grown |= loaded.contains(arg) && loaded.insert(param);
                }
            }
        }
    }
    loaded
}

/// The bytes of a value that `value & mask` depends on. A mask that clears a field is about to have
/// it filled, which counts as defining the bytes that it lies in.
fn bytes_kept_by(mask: u64, ty: Type) -> u64 {
    let clears = ty.signed(mask) < 0;
    let is_kept = |byte: u8| if clears { byte == 0xff } else { byte != 0 };
    (0..).zip(mask.to_le_bytes()).map(|(index, byte)| u64::from(is_kept(byte)) << index).sum()
}

/// Moves a shadow's bytes up by `places`, and keeps those in `bytes`.
fn keep(builder: &mut Builder, shadow: Value, places: i64, bytes: u64) -> Value {
    let own = builder.int_const(IntOp::And, shadow, BYTES);
    let direction = if places < 0 { IntOp::ShrU } else { IntOp::Shl };
    let moved = builder.int_const(direction, own, places.unsigned_abs());
    let kept = builder.int_const(IntOp::And, moved, bytes);
    let rest = builder.int_const(IntOp::And, shadow, !BYTES);
    let whole = builder.int(IntOp::Or, kept, rest);
    unless_zero(builder, kept, whole)
}

/// `value`, or zero if `test` is.
fn unless_zero(builder: &mut Builder, test: Value, value: Value) -> Value {
    let is_zero = builder.compare_const(IntCompare::Eq, test, 0);
    let zero = builder.i32(0);
    builder.select(is_zero, zero, value)
}

fn report_unless_zero(builder: &mut Builder, test: Value, shadow: Value) {
    let is_undefined = builder.compare_const(IntCompare::Ne, test, 0);
    builder.if_then(is_undefined, |builder| {
        builder.function.blocks[builder.block].cold = true;
        let origins = builder.int_const(IntOp::ShrU, shadow, ORIGIN_SHIFT);
        call(builder, Hook::Use, &[origins]);
    });
}

fn low_bits(count: u64) -> u64 {
    (1 << count) - 1
}
