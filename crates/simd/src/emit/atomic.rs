//! Atomic operations, lane after lane.
//!
//! One host thread runs a block, so shared memory needs no locked instruction. Lanes with one
//! address in other memory are applied to a copy, which one compare-and-swap puts back.

use warpnest_ir::{Access, AtomicOp, InstData, IntOp, Space};

use super::held::Held;
use super::lane_loop::Indexed;
use super::text::{Element, Odds, Reg, Ty};
use super::{Emitter, arithmetic};

impl Emitter<'_> {
    pub(super) fn atomic(&mut self, inst: &InstData, op: AtomicOp, access: &Access) {
        let address = self.checked_address(inst, access);
        let indexed = |this: &mut Self, held: Held| {
            let column = this.text.alloca(held.ty(), this.lanes.width);
            this.indexed(&held, column)
        };
        let address = indexed(self, address);
        let operands: Vec<Indexed> =
            inst.args[1..].iter().map(|&arg| indexed(self, self.held(arg))).collect();
        let (ty, space) = (self.ty(inst.args[1]), access.space);
        let olds = self.text.alloca(ty, self.lanes.width);
        let keep = |this: &mut Self, old: Reg, lane: Reg| {
            let place = this.text.element(olds, ty, lane);
            this.text.store(old, place);
        };
        let operands_of = |this: &mut Self, lane| {
            operands.iter().map(|&o| this.lane_of(o, lane)).collect::<Vec<_>>()
        };
        let apply_at = |this: &mut Self, pointer: Reg, lane: Reg| {
            let (old, operands) = (this.text.load(ty, pointer), operands_of(this, lane));
            let new = this.combine(op, space, old, &operands);
            this.text.store(new, pointer);
            keep(this, old, lane);
        };

        let pointer_of = |this: &mut Self, lane| {
            let address = this.lane_of(address, lane);
            this.pointer(space, address)
        };
        let is_private = matches!(space, Space::Shared | Space::Local);
        match address {
            Indexed::Uniform(address) if self.lanes.width > 1 => {
                let pointer = self.pointer(space, address);
                let copy = self.text.alloca(ty, 1);
                self.update(pointer, ty, is_private, |this, old| {
                    this.text.store(old, copy);
                    this.for_each_lane(|this, lane| apply_at(this, copy, lane));
                    this.text.load(ty, copy)
                });
            }
            _ if is_private => self.for_each_lane_unrolled(|this, lane| {
                let pointer = pointer_of(this, lane);
                apply_at(this, pointer, lane);
            }),
            _ => self.for_each_lane(|this, lane| {
                let (pointer, operands) = (pointer_of(this, lane), operands_of(this, lane));
                let old = this.locked(op, space, pointer, &operands);
                keep(this, old, lane);
            }),
        }
        if let Some(&result) = inst.results.first() {
            let olds = self.text.load(ty.times(self.lanes.width), olds);
            self.define(result, Held::varying(olds));
        }
    }

    /// One lane's operation on memory that other host threads use. Returns the old value.
    fn locked(&mut self, op: AtomicOp, space: Space, pointer: Reg, operands: &[Reg]) -> Reg {
        let (operand, ty) = (operands[0], operands[0].ty);
        let name = match op {
            AtomicOp::Add if ty.is_int() => "add",
            AtomicOp::Exchange if ty.bits() <= 64 => "xchg",
            _ => {
                return self.update(pointer, ty, false, |this, old| {
                    this.combine(op, space, old, operands)
                });
            }
        };
        self.text.value(ty, format_args!("atomicrmw {name} {pointer}, {operand} seq_cst"))
    }

    /// Replaces a value in memory by what `change` makes of it, and returns the old one.
    fn update(
        &mut self,
        pointer: Reg,
        ty: Ty,
        is_private: bool,
        change: impl FnOnce(&mut Self, Reg) -> Reg,
    ) -> Reg {
        if is_private {
            let old = self.text.load(ty, pointer);
            let new = change(self, old);
            self.text.store(new, pointer);
            return old;
        }
        let [retry, swap, done] = [(); 3].map(|()| self.text.label());
        let bits = Ty::int(ty.bits());
        self.text.jump(retry);
        self.text.start(retry);
        let seen = self.text.value(
            bits,
            format_args!("load atomic {bits}, {pointer} seq_cst, align {}", ty.bits() / 8),
        );
        let old = self.text.resize(seen, ty, false);
        let new = change(self, old);
        let new = self.text.resize(new, bits, false);
        // Most minima, maxima and failed swaps change nothing, and then need not own the cache line.
        let is_same = self.text.compare("icmp eq", seen, new);
        self.text.branch(is_same, Odds::Unknown, done, swap);
        self.text.start(swap);
        let pair =
            self.text.value(bits, format_args!("cmpxchg {pointer}, {seen}, {new} seq_cst seq_cst"));
        let swapped =
            self.text.value(Ty::BOOL, format_args!("extractvalue {{{bits}, i1}} {pair:#}, 1"));
        self.text.branch(swapped, Odds::Likely, done, retry);
        self.text.start(done);
        old
    }

    fn combine(&mut self, op: AtomicOp, space: Space, old: Reg, operands: &[Reg]) -> Reg {
        let (operand, ty) = (operands[0], old.ty);
        let op = match op {
            AtomicOp::Add if !ty.is_int() => return self.add_floats(space, old, operand),
            AtomicOp::Add => IntOp::Add,
            AtomicOp::And => IntOp::And,
            AtomicOp::Or => IntOp::Or,
            AtomicOp::Xor => IntOp::Xor,
            AtomicOp::MinS => IntOp::MinS,
            AtomicOp::MinU => IntOp::MinU,
            AtomicOp::MaxS => IntOp::MaxS,
            AtomicOp::MaxU => IntOp::MaxU,
            AtomicOp::Exchange => return operand,
            AtomicOp::CompareAndSwap => {
                let matches = self.text.compare("icmp eq", old, operand);
                return self.text.select(matches, operands[1], old);
            }
            AtomicOp::Inc => {
                let (wraps, next) = (
                    self.text.compare("icmp uge", old, operand),
                    self.text.binary_const("add", old, 1),
                );
                return self.text.select(wraps, ty.constant(0), next);
            }
            // Zero wraps to the greatest value, and so to the operand, like all above it.
            AtomicOp::Dec => {
                let previous = self.text.binary_const("sub", old, 1);
                return self.text.intrinsic("umin", ty, &[previous, operand]);
            }
        };
        arithmetic::int(self.text, op, &[old, operand], ty)
    }

    /// In global memory a GPU flushes single-precision denormals to zero.
    fn add_floats(&mut self, space: Space, a: Reg, b: Reg) -> Reg {
        let flush = |this: &mut Self, value: Reg| {
            if space == Space::Shared || value.ty.element != Element::Float {
                return value;
            }
            let size = this.text.intrinsic("fabs", value.ty, &[value]);
            let is_tiny =
                this.text.compare_const("fcmp olt", size, f32::MIN_POSITIVE.to_bits().into());
            let zero = this.text.intrinsic("copysign", value.ty, &[value.ty.constant(0), value]);
            this.text.select(is_tiny, zero, value)
        };
        let (a, b) = (flush(self, a), flush(self, b));
        let sum = self.text.binary("fadd", a, b);
        flush(self, sum)
    }
}
