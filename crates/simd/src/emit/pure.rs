//! Pure instructions, computed once, once for each row or in every lane, as their form allows.

use std::mem::offset_of;

use cranelift_entity::EntityRef;
use warpnest_ir::{Cast, InstData, IntCompare, IntOp, Op, Special};

use super::arithmetic::{compute, int_predicate};
use super::held::Held;
use super::text::{Odds, Reg, Ty};
use super::{Emitter, read_context};
use crate::abi::Context;
use crate::plan::shape::Form;

impl Emitter<'_> {
    pub(super) fn pure(&mut self, inst: &InstData) -> Option<Held> {
        let result = *inst.results.first()?;
        let (form, ty) = (self.shape(result).form, self.ty(result));
        let args: Vec<Held> = inst.args.iter().map(|&arg| self.held(arg)).collect();
        match inst.op {
            Op::Special(register) => return self.special(register),
            Op::GlobalAddress(id) => {
                let table =
                    read_context(self.text, Ty::POINTER, offset_of!(Context, launch.globals));
                let entry = self.text.offset_const(table, 8 * id.index() as u64);
                return Some(Held::uniform(self.text.load_invariant(Ty::I64, entry)));
            }
            Op::Compare(how) if form == Form::Varying && self.options.optimize => {
                if let Some(vector) = self.compare_by_ends(how, &args[0], &args[1]) {
                    return Some(Held::varying(vector));
                }
            }
            _ => {}
        }
        if form == Form::Varying {
            let vectors: Vec<Reg> =
                args.iter().map(|arg| arg.vector(self.text, self.lanes)).collect();
            return self.compute(&inst.op, &vectors, ty.times(self.lanes.width)).map(Held::varying);
        }

        let rows = if form == Form::Uniform { 1 } else { self.lanes.rows() };
        let firsts = |row| args.iter().map(|arg| arg.first(row)).collect::<Vec<Reg>>();
        let mut held = Held { form, parts: Default::default() };
        for row in 0..rows {
            held.parts.push(self.compute(&inst.op, &firsts(row), ty)?);
        }
        for row in (0..rows).filter(|_| form.has_extra()) {
            let extra = match (&inst.op, form) {
                (Op::Int(IntOp::Xor), Form::Swizzled { stride })
                    if args.iter().all(|arg| !arg.form.has_extra()) =>
                {
                    let (first, bits) =
                        (held.first(row), stride as u64 * u64::from(self.lanes.row - 1));
                    held.parts[row as usize] = self.text.binary_const("and", first, !bits);
                    let key = self.text.binary_const("and", first, bits);
                    let key = self.text.binary_const("udiv", key, stride as u64);
                    self.text.resize(key, Ty::I64, false)
                }
                (&Op::Cast(how @ (Cast::ZeroExtend | Cast::SignExtend)), Form::Affine { .. }) => {
                    self.last_lane_before_wrap(&args[0], row, how == Cast::SignExtend)
                }
                _ => {
                    args.iter().find_map(|arg| arg.extra(row)).unwrap_or(Held::neutral_extra(form))
                }
            };
            held.parts.push(extra);
        }
        Some(held)
    }

    fn compute(&mut self, op: &Op, args: &[Reg], ty: Ty) -> Option<Reg> {
        let (Op::ToGeneric(space) | Op::FromGeneric(space)) = *op else {
            return compute(self.text, op, args, ty);
        };
        let base = self.base(space)?;
        let base = self.text.cast("ptrtoint", base, Ty::I64);
        let base = ty.lanes.map_or(base, |lanes| self.text.splat(base, lanes));
        Some(self.text.binary(
            if matches!(op, Op::ToGeneric(_)) { "add" } else { "sub" },
            args[0],
            base,
        ))
    }

    fn last_lane_before_wrap(&mut self, narrow: &Held, row: u32, signed: bool) -> Reg {
        let (stride, _) = narrow.form.line().expect("only affine values wrap");
        let mut first = narrow.first(row);
        if signed {
            first = self.text.binary_const("xor", first, 1 << (first.ty.bits() - 1));
        }
        let room = if stride > 0 { self.text.binary_const("xor", first, u64::MAX) } else { first };
        let lanes = self.text.binary_const("udiv", room, stride.unsigned_abs());
        self.text.resize(lanes, Ty::I64, false)
    }

    /// Compares wide affine values with a bound by their rows' two ends, as long as all lanes agree.
    /// That is what a bounds check is, and in every lane it would cost more than the access.
    fn compare_by_ends(&mut self, how: IntCompare, a: &Held, b: &Held) -> Option<Reg> {
        use IntCompare::*;
        let Form::Affine { stride, .. } = a.form else {
            let is_mirrored = a.form == Form::Uniform && matches!(b.form, Form::Affine { .. });
            return is_mirrored.then(|| self.compare_by_ends(how.mirrored(), b, a))?;
        };
        let inside = match how {
            LtU | GeU => LtU,
            LeU | GtU => LeU,
            _ => return None,
        };
        let span = stride.checked_mul((self.lanes.row - 1).into())?;
        if !b.form.is_flat() || a.ty().bits() != 64 {
            return None;
        }
        let mut all_inside = a.is_regular(self.text, self.lanes);
        for row in 0..self.lanes.rows() {
            let other_end = self.text.binary_const("add", a.first(row), span as u64);
            let (low, high) =
                if span < 0 { (other_end, a.first(row)) } else { (a.first(row), other_end) };
            for (predicate, x, y) in
                [("icmp ule", low, high), (int_predicate(inside), high, b.first(row))]
            {
                let holds = self.text.compare(predicate, x, y);
                all_inside = self.text.binary("and", all_inside, holds);
            }
        }
        let agreed = self.mask.ty.constant((how == inside).into());
        let each_lane = |this: &mut Self| {
            let [a, b] = [a, b].map(|held| held.vector(this.text, this.lanes));
            vec![this.text.compare(int_predicate(how), a, b)]
        };
        Some(self.choose(all_inside, Odds::Likely, |_| vec![agreed], each_lane)[0])
    }

    fn special(&mut self, register: Special) -> Option<Held> {
        let offset = match register {
            Special::ThreadRank if self.lanes.width == 1 => {
                return Some(Held::uniform(self.first_thread));
            }
            Special::ThreadRank => {
                let starts = (0..self.lanes.width).step_by(self.lanes.row as usize);
                let parts = starts.map(|start| {
                    self.text.binary_const("add nuw nsw", self.first_thread, start.into())
                });
                return Some(Held {
                    form: Form::Affine { stride: 1, jump: 0 },
                    parts: parts.collect(),
                });
            }
            Special::BlockDim(axis) => offset_of!(Context, launch.block) + 4 * axis as usize,
            Special::GridDim(axis) => offset_of!(Context, launch.grid) + 4 * axis as usize,
            Special::BlockIdx(axis) => offset_of!(Context, block_index) + 4 * axis as usize,
            Special::DynamicSharedBytes => offset_of!(Context, launch.dynamic_shared_bytes),
            Special::ThreadIdx(_) | Special::Lane => return None,
        };
        Some(Held::uniform(read_context(self.text, Ty::I32, offset)))
    }
}
