//! Scalar code for each active lane in turn.

use super::Emitter;
use super::held::Held;
use super::text::{Odds, Reg, Ty};
use crate::plan::shape::Form;

/// A value that can be read for a lane that is known only at run time.
#[derive(Clone, Copy)]
pub enum Indexed {
    Uniform(Reg),
    Column(Ty, Reg),
}

impl Emitter<'_> {
    /// Runs `body` for the index of each active lane, in rising order.
    pub(super) fn for_each_lane(&mut self, body: impl FnOnce(&mut Self, Reg)) {
        if self.lanes.width == 1 {
            return body(self, Ty::I32.constant(0));
        }
        let bits = self.text.mask_bits(self.mask);
        let (remaining, top, done) =
            (self.text.alloca(bits.ty, 1), self.text.label(), self.text.label());
        self.text.store(bits, remaining);
        self.text.jump(top);
        self.text.start(top);
        let bits = self.text.load(bits.ty, remaining);
        let lane = self.text.lowest_bit(bits);
        body(self, lane);
        let below = self.text.binary_const("sub", bits, 1);
        let rest = self.text.binary("and", bits, below);
        self.text.store(rest, remaining);
        let has_more = self.text.compare_const("icmp ne", rest, 0);
        self.text.branch(has_more, Odds::Unknown, top, done);
        self.text.start(done);
    }

    /// As [`Self::for_each_lane`], for a short body: a full vector gets straight code.
    pub(super) fn for_each_lane_unrolled(&mut self, body: impl Fn(&mut Self, Reg)) {
        if !self.options.optimize || self.lanes.width < 8 {
            return self.for_each_lane(body);
        }
        let bits = self.text.mask_bits(self.mask);
        let is_full = self.text.compare_const("icmp eq", bits, u64::MAX);
        let in_eights = |this: &mut Self| {
            let (counter, top, done) =
                (this.text.alloca(Ty::I32, 1), this.text.label(), this.text.label());
            this.text.store(Ty::I32.constant(0), counter);
            this.text.jump(top);
            this.text.start(top);
            let first = this.text.load(Ty::I32, counter);
            for lane in 0..8 {
                let lane = this.text.binary_const("add nuw nsw", first, lane);
                body(this, lane);
            }
            let next = this.text.binary_const("add nuw nsw", first, 8);
            this.text.store(next, counter);
            let has_more = this.text.compare_const("icmp ult", next, this.lanes.width.into());
            this.text.loop_while(has_more, top, done, false);
            this.text.start(done);
            Vec::new()
        };
        self.choose(is_full, Odds::Unknown, in_eights, |this| {
            this.for_each_lane(&body);
            Vec::new()
        });
    }

    pub(super) fn indexed(&mut self, held: &Held, column: Reg) -> Indexed {
        if held.form == Form::Uniform {
            return Indexed::Uniform(held.first(0));
        }
        let vector = held.vector(self.text, self.lanes);

        self.text.store(vector, column);
        Indexed::Column(held.ty(), column)
    }

    pub(super) fn lane_of(&mut self, value: Indexed, lane: Reg) -> Reg {
        match value {
            Indexed::Uniform(scalar) => scalar,
            Indexed::Column(ty, column) => {
                let place = self.text.element(column, ty, lane);
                self.text.load(ty, place)
            }
        }
    }
}
