//! Accesses whose addresses follow no pattern that the analysis knows.

use warpnest_ir::{Cast, IntOp, Op, Value};

use super::Emitter;
use super::held::Held;
use super::text::{Odds, Reg, Scratch, Ty};
use super::transfer::Transfer;
use crate::plan::shape::Form;

/// A run of fewer lanes than this is no cheaper than taking them one by one.
const SHORTEST_RUN: u64 = 4;

/// Addresses as `base + index * size`, where the size is the access's own. With 32-bit indices,
/// vectors are half as long.
#[derive(Clone, Copy)]
pub struct Subscript {
    base: Reg,
    index: Reg,
    is_signed: bool,
}

impl Emitter<'_> {
    /// Reads the address as a subscript, if the current block computes it as one.
    pub(super) fn subscript(&mut self, address: Value, bytes: u32) -> Option<Subscript> {
        let function = self.function;
        let is_at_hand = |value| self.at_hand(value).is_some();
        let (mut value, mut scale, mut terms) = (address, 1, Vec::new());
        let (index, is_signed) = loop {
            let inst = function
                .producer(value)
                .filter(|inst| inst.args.iter().all(|&arg| is_at_hand(arg)))?;
            let constant = inst.args.get(1).and_then(|&arg| function.as_constant(arg));
            value = *inst.args.first()?;
            match inst.op {
                Op::Int(IntOp::Add) if scale == 1 => {
                    let uniform =
                        inst.args.iter().position(|&arg| self.shape(arg).form == Form::Uniform)?;
                    terms.push(inst.args[uniform]);
                    value = inst.args[1 - uniform];
                }
                Op::Int(IntOp::Mul) => scale = constant?.wrapping_mul(scale),
                Op::Int(IntOp::Shl) => scale = scale.unbounded_shl(constant? as u32),
                Op::Cast(how @ (Cast::SignExtend | Cast::ZeroExtend)) => {
                    break (value, how == Cast::SignExtend);
                }
                _ => return None,
            }
        };
        if scale != u64::from(bytes) || (self.ty(address), self.ty(index)) != (Ty::I64, Ty::I32) {
            return None;
        }
        let base = terms.iter().fold(Ty::I64.constant(0), |sum, &term| {
            self.text.binary("add", sum, self.held(term).first(0))
        });
        Some(Subscript { base, index: self.vector(index), is_signed })
    }

    fn address_of(&mut self, subscript: Subscript, index: Reg, bytes: u32) -> Reg {
        let index = self.text.resize(index, Ty::I64, subscript.is_signed);
        let offset = self.text.binary_const("mul", index, bytes.into());
        self.text.binary("add", subscript.base, offset)
    }

    /// The address of each row's lane 0, given its index, and whether the indices cannot wrap.
    fn row_addresses(&mut self, indices: &Held, subscript: Subscript, bytes: u32) -> (Held, Reg) {
        let (mut addresses, mut all_fit) = (indices.clone(), Ty::BOOL.constant(1));
        let (how, greatest) = if subscript.is_signed {
            ("icmp sle", i32::MAX as u32)
        } else {
            ("icmp ule", u32::MAX)
        };
        for part in &mut addresses.parts {
            let fits = self.text.compare_const(how, *part, (greatest - self.lanes.row).into());
            all_fit = self.text.binary("and", all_fit, fits);
            *part = self.address_of(subscript, *part, bytes);
        }
        (addresses, all_fit)
    }

    /// Many such addresses do follow each other, in one run for each row or in a few: after a loop
    /// that some lanes left early, say. Takes runs for as long as they are worth it.
    pub(super) fn run_by_run(&mut self, address: &Held, transfer: Transfer) -> Vec<Reg> {
        let (active, lanes) = (self.mask, self.lanes);
        let ty = transfer.element.times(lanes.width);
        let count = if transfer.stored.is_some() { 0 } else { transfer.elements };
        let results: Vec<Reg> = (0..count).map(|_| self.text.alloca(ty, 1)).collect();
        let keep = |this: &mut Self, loaded: Vec<Reg>| {
            for (value, &result) in loaded.into_iter().zip(&results) {
                let earlier = this.text.load(ty, result);
                let merged = this.text.select(this.mask, value, earlier);
                this.text.store(merged, result);
            }
        };
        results.iter().for_each(|&result| self.text.store(ty.constant(0), result));
        let (values, step) = transfer
            .subscript
            .map_or((address.parts[0], transfer.bytes()), |subscript| (subscript.index, 1));
        let steps = self.text.constants(
            values.ty.scalar(),
            (0..lanes.width).map(|lane| (lane % lanes.row * step).into()),
        );
        let starts = self.text.binary("sub", values, steps);
        let starts = self.text.freeze(starts);
        let column = self.text.scratch(Scratch::RunStarts);
        let (column, left) =
            (self.indexed(&Held::varying(starts), column), self.text.alloca(active.ty, 1));
        let [search, run, rest, done] = [(); 4].map(|()| self.text.label());
        self.text.store(active, left);
        self.text.jump(search);

        self.text.start(search);
        let remaining = self.text.load(active.ty, left);
        let bits = self.text.mask_bits(remaining);
        let first_of_row = |row: u32| {
            // An idle row takes its last lane's start, and matches nothing with it.
            let last = self.text.binary_const("or", bits, 1 << ((row + 1) * lanes.row - 1));
            let own = self.text.binary_const("and", last, u64::MAX << (row * lanes.row));
            let lane = self.text.lowest_bit(own);
            self.lane_of(column, lane)
        };
        let rows =
            Held { form: Form::PER_ROW, parts: (0..lanes.rows()).map(first_of_row).collect() };
        let expected = rows.vector(self.text, lanes);
        let matches = self.text.compare("icmp eq", starts, expected);
        let matches = self.text.within(remaining, matches);
        let matching = self.text.mask_bits(matches);
        let length = self.text.intrinsic("ctpop", bits.ty, &[matching]);
        let is_long =
            self.text.compare_const("icmp uge", length, SHORTEST_RUN * u64::from(lanes.rows()));
        let is_last = self.text.compare("icmp eq", matching, bits);
        let is_worth_it = self.text.binary("or", is_long, is_last);
        let (rows, is_exact) = match transfer.subscript {
            Some(subscript) => self.row_addresses(&rows, subscript, transfer.bytes()),
            None => (rows, Ty::BOOL.constant(1)),
        };
        let is_worth_it = self.text.binary("and", is_worth_it, is_exact);
        self.text.branch(is_worth_it, Odds::Unknown, run, rest);

        self.text.start(run);
        self.mask = matches;
        let loaded = self.transfer_rows(&rows, transfer.elements as i32, transfer);
        keep(self, loaded);
        let others = self.text.binary("xor", remaining, matches);
        self.text.store(others, left);
        let has_others = self.text.binary_const("xor", is_last, 1);
        self.text.loop_while(has_others, search, done, false);

        self.text.start(rest);
        self.mask = remaining;
        let loaded = self.gather_or_scatter(address, transfer);
        keep(self, loaded);
        self.text.jump(done);

        self.text.start(done);
        self.mask = active;
        results.iter().map(|&result| self.text.load(ty, result)).collect()
    }

    /// The processor's gathers and scatters pay only for single words, and AVX2 has no scatter.
    pub(super) fn gather_or_scatter(&mut self, address: &Held, transfer: Transfer) -> Vec<Reg> {
        let is_word = transfer.elements == 1 && matches!(transfer.bytes(), 4 | 8);
        if !is_word || transfer.stored.is_some() && !self.options.target.has_avx512() {
            return self.lane_by_lane(address, transfer);
        }
        let ty = transfer.element.times(self.lanes.width);
        let pointers = match transfer.subscript {
            Some(Subscript { base, index, is_signed }) => {
                let (base, index) = (
                    self.pointer(transfer.space, base),
                    self.text.resize(index, ty.of_int(64), is_signed),
                );
                self.text.element(base, transfer.element, index)
            }
            None => {
                let addresses = address.vector(self.text, self.lanes);
                self.pointer(transfer.space, addresses)
            }
        };
        if let Some(stored) = transfer.stored {
            self.text.effect("masked.scatter", &[stored[0], pointers, self.mask]);
            return Vec::new();
        }
        vec![self.text.intrinsic("masked.gather", ty, &[pointers, self.mask, ty.constant(0)])]
    }

    /// One machine instruction for each lane, so that no access tears.
    pub(super) fn lane_by_lane(&mut self, address: &Held, transfer: Transfer) -> Vec<Reg> {
        let (width, elements) = (self.lanes.width, transfer.elements);
        let (whole, align) = (transfer.element.times(elements), transfer.bytes());
        let buffer = self.text.scratch(Scratch::Values);
        let column = self.text.scratch(Scratch::Addresses);
        if let Some(stored) = transfer.stored {
            let all = self.text.concatenate(stored);
            let by_lane = self.text.permute(
                all,
                (0..width * elements).map(|at| at % elements * width + at / elements),
            );
            self.text.store(by_lane, buffer);
        }
        let addresses = self.indexed(
            &transfer
                .subscript
                .map_or_else(|| address.clone(), |subscript| Held::varying(subscript.index)),
            column,
        );
        let one_lane = |this: &mut Self, lane| {
            let mut address = this.lane_of(addresses, lane);
            if let Some(subscript) = transfer.subscript {
                address = this.address_of(subscript, address, transfer.bytes());
            }
            let (memory, own) =
                (this.pointer(transfer.space, address), this.text.element(buffer, whole, lane));
            let (from, to) = if transfer.stored.is_some() { (own, memory) } else { (memory, own) };
            let value = this
                .text
                .value(whole, format_args!("load volatile {whole}, {from}, align {align}"));
            this.text.line(format_args!("store volatile {value}, {to}, align {align}"));
        };
        match address.form {
            Form::Affine { jump: 0, .. } if self.mask.as_constant().is_some() => {
                self.for_each_lane_unrolled(one_lane)
            }
            _ => self.for_each_lane(one_lane),
        }
        let by_lane = self.text.load(whole.times(width * elements), buffer);
        (0..elements)
            .map(|element| {
                self.text.permute(by_lane, (0..width).map(|lane| lane * elements + element))
            })
            .collect()
    }
}
