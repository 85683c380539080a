//! Loads and stores: scalar, row by row, or gathered, as the address's form allows.
//!
//! No lane that is switched off touches memory.

use warpnest_ir::{Access, InstData, Order, Scope, Space, Value};

use super::held::Held;
use super::text::{Odds, Reg, Ty};
use super::{CONTEXT, Emitter};
use crate::plan::shape::Form;

/// Lanes this many elements apart are still cheaper to load whole and shuffle than to gather.
const WIDEST_STEP: i64 = 8;

/// What an access does in memory: a store has a vector for each element, and a load gives them.
#[derive(Clone, Copy)]
struct Transfer<'a> {
    space: Space,
    element: Ty,
    elements: u32,
    stored: Option<&'a [Reg]>,
}

impl Transfer<'_> {
    fn element_bytes(self) -> u32 {
        self.element.bits() / 8
    }

    fn bytes(self) -> u32 {
        self.element_bytes() * self.elements
    }
}

impl Emitter<'_> {
    pub(super) fn load(&mut self, inst: &InstData, access: &Access) {
        let address = self.checked_address(inst, access);
        let transfer = self.transfer(access, inst.results[0]);
        self.keep_order(access);
        let loaded: Vec<Held> = match address.form {
            _ if must_not_tear(access) => self.transfer_whole(&address, transfer).into_iter().map(Held::varying).collect(),
            form if form.is_flat() => self.load_scalars(&address, transfer),
            _ => self.transfer_lanes(&address, transfer).into_iter().map(Held::varying).collect(),
        };
        self.keep_order(access);
        for (&result, mut held) in inst.results.iter().zip(loaded) {
            for part in &mut held.parts {
                *part = self.text.resize(*part, part.ty.of(self.ty(result).element), access.signed);
            }
            self.define(result, held);
        }
    }

    pub(super) fn store(&mut self, inst: &InstData, access: &Access) {
        let address = self.checked_address(inst, access);
        let transfer = self.transfer(access, inst.args[1]);
        self.keep_order(access);
        if address.form == Form::Uniform && !must_not_tear(access) {
            let pointer = self.pointer(access.space, address.first(0));
            for (index, &value) in (0..).zip(&inst.args[1..]) {
                let value = self.any_lane_of(value);
                let value = self.text.resize(value, transfer.element, false);
                let place = self.text.offset_const(pointer, index * transfer.element_bytes());
                self.text.store(value, place);
            }
        } else {
            let narrow = |&value: &Value| {
                let vector = self.vector(value);
                self.text.resize(vector, vector.ty.of(transfer.element.element), false)
            };
            let stored: Vec<Reg> = inst.args[1..].iter().map(narrow).collect();
            let transfer = Transfer { stored: Some(&stored), ..transfer };
            match must_not_tear(access) {
                true => self.transfer_whole(&address, transfer),
                false => self.transfer_lanes(&address, transfer),
            };
        }
        self.keep_order(access);
    }

    /// x86 keeps all orders by itself but that of a store before a load.
    pub(super) fn fence(&mut self, order: Order, scope: Scope) {
        self.text.line(match order == Order::Sequential && scope > Scope::Block {
            true => "fence seq_cst",
            false => "fence syncscope(\"singlethread\") seq_cst",
        });
    }

    fn keep_order(&mut self, access: &Access) {
        if access.order != Order::Weak && access.space != Space::Shared {
            self.fence(Order::AcquireRelease, access.scope);
        }
    }

    fn any_lane_of(&mut self, value: Value) -> Reg {
        let held = self.held(value);
        if held.form == Form::Uniform {
            return held.first(0);
        }
        let (vector, lane) = (self.vector(value), self.first_lane());
        self.text.extract(vector, lane)
    }

    fn transfer(&self, access: &Access, value: Value) -> Transfer<'static> {
        let (ty, bits) = (self.ty(value), 8 * u32::from(access.element_bytes));
        let element = if ty.bits() == bits { ty } else { Ty::int(bits) };
        Transfer { space: access.space, element, elements: access.elements.into(), stored: None }
    }

    /// A pointer, or a vector of them.
    pub(super) fn pointer(&mut self, space: Space, address: Reg) -> Reg {
        match self.base(space) {
            Some(base) => self.text.offset(base, address),
            None => self.text.cast("inttoptr", address, address.ty.of(Ty::POINTER.element)),
        }
    }

    fn load_scalars(&mut self, address: &Held, transfer: Transfer) -> Vec<Held> {
        let mut pointers = Vec::new();
        for (row, &first) in (0..).zip(&address.parts) {
            let mut pointer = self.pointer(transfer.space, first);
            if address.form != Form::Uniform {
                // An idle row may have any address, so it reads something harmless.
                let is_active = self.row_is_active(row);
                let harmless = self.base(transfer.space).unwrap_or(CONTEXT);
                pointer = self.text.select(is_active, pointer, harmless);
            }
            pointers.push(pointer);
        }
        let element = |index: u32| {
            let load = |&pointer: &Reg| {
                let place = self.text.offset_const(pointer, index * transfer.element_bytes());
                match transfer.space {
                    Space::Param => self.text.load_invariant(transfer.element, place),
                    _ => self.text.load(transfer.element, place),
                }
            };
            Held { form: address.form, parts: pointers.iter().map(load).collect() }
        };
        (0..transfer.elements).map(element).collect()
    }

    fn transfer_lanes(&mut self, address: &Held, transfer: Transfer) -> Vec<Reg> {
        let scattered = |this: &mut Self| {
            let addresses = address.vector(this.text, this.lanes);
            this.gather_or_scatter(addresses, transfer)
        };
        let size = i64::from(transfer.element_bytes());
        match address.form {
            _ if !self.options.optimize => scattered(self),
            Form::Affine { stride, jump }
                if stride % size == 0
                    && (transfer.elements.into()..=WIDEST_STEP)
                        .contains(&(stride / size).wrapping_abs()) =>
            {
                let by_rows =
                    |this: &mut Self| this.transfer_rows(address, (stride / size) as i32, transfer);
                if jump == 0 {
                    return by_rows(self);
                }
                let is_regular = address.is_regular(self.text, self.lanes);
                self.choose(is_regular, Odds::Likely, by_rows, scattered)
            }
            Form::Varying if self.lanes.row >= 8 => {
                let (rows, is_contiguous) = self.as_contiguous(address.parts[0], transfer.bytes());
                let by_rows =
                    |this: &mut Self| this.transfer_rows(&rows, transfer.elements as i32, transfer);
                self.choose(is_contiguous, Odds::Unknown, by_rows, scattered)
            }
            _ => scattered(self),
        }
    }

    /// The affine addresses that `addresses` are if they follow each other, and whether they do.
    /// The analysis misses many that do, and the test costs a tenth of a gather.
    fn as_contiguous(&mut self, addresses: Reg, bytes: u32) -> (Held, Reg) {
        let lanes = self.lanes;
        let steps = (0..lanes.width).map(|lane| (lane % lanes.row * bytes).into());
        let steps = self.text.constants(addresses.ty.scalar(), steps);
        let starts = self.text.binary("sub", addresses, steps);
        let starts = self.text.freeze(starts);
        let first_of_row = |row| {
            let active = self.row_of(self.mask, row);
            let active = self.text.mask_bits(active);
            let lane = self.text.lowest_bit(active);
            let lane = self.text.binary_const("and", lane, (lanes.row - 1).into());
            let starts = self.row_of(starts, row);
            self.text.extract(starts, lane)
        };
        let mut rows =
            Held { form: Form::PER_ROW, parts: (0..lanes.rows()).map(first_of_row).collect() };
        let expected = rows.vector(self.text, lanes);
        let strays = self.text.compare("icmp ne", starts, expected);
        let strays = self.text.within(self.mask, strays);
        let has_strays = self.text.any(strays);
        rows.form = Form::Affine { stride: bytes.into(), jump: 0 };
        (rows, self.text.binary_const("xor", has_strays, 1))
    }

    /// Accesses each row as one run of memory, in which lanes are `step` elements apart.
    fn transfer_rows(&mut self, address: &Held, step: i32, transfer: Transfer) -> Vec<Reg> {
        let (lanes, gap, elements) = (self.lanes.row, step.unsigned_abs(), transfer.elements);
        let in_order = move |lane: u32| if step < 0 { lanes - 1 - lane } else { lane };
        let run = transfer.element.times(lanes * gap);
        let mut loaded = vec![Vec::new(); elements as usize];
        for row in 0..self.lanes.rows() {
            let mut pointer = self.pointer(transfer.space, address.first(row));
            if step < 0 {
                let back = u64::from((lanes - 1) * gap * transfer.element_bytes());
                pointer = self.text.offset_const(pointer, back.wrapping_neg());
            }
            let active = self.row_of(self.mask, row);
            let owner = |at: u32| if at % gap < elements { in_order(at / gap) } else { lanes };
            let mask =
                self.text.shuffle(active, active.ty.constant(0), (0..lanes * gap).map(owner));
            if let Some(stored) = transfer.stored {
                let parts: Vec<Reg> =
                    stored.iter().map(|&vector| self.row_of(vector, row)).collect();
                let all = self.text.concatenate(&parts);
                let source = |at: u32| (at % gap % elements) * lanes + in_order(at / gap);
                let value = self.text.permute(all, (0..lanes * gap).map(source));
                self.text.effect("masked.store", &[value, pointer, mask]);
            } else {
                let all =
                    self.text.intrinsic("masked.load", run, &[pointer, mask, run.constant(0)]);
                for (element, rows) in (0..).zip(&mut loaded) {
                    rows.push(
                        self.text
                            .permute(all, (0..lanes).map(|lane| in_order(lane) * gap + element)),
                    );
                }
            }
        }
        loaded
            .iter()
            .filter(|rows| !rows.is_empty())
            .map(|rows| self.text.concatenate(rows))
            .collect()
    }

    /// One machine instruction for each lane.
    fn transfer_whole(&mut self, address: &Held, transfer: Transfer) -> Vec<Reg> {
        let (width, elements) = (self.lanes.width, transfer.elements);
        let (whole, align) = (transfer.element.times(elements), transfer.bytes());
        let buffer = self.text.alloca(whole, width);
        if let Some(stored) = transfer.stored {
            let all = self.text.concatenate(stored);
            let by_lane = self.text.permute(all, (0..width * elements).map(|at| at % elements * width + at / elements));
            self.text.store(by_lane, buffer);
        }
        let addresses = address.vector(self.text, self.lanes);
        self.for_each_lane(|this, lane| {
            let address = this.text.extract(addresses, lane);
            let (memory, own) = (this.pointer(transfer.space, address), this.text.element(buffer, whole, lane));
            let (from, to) = if transfer.stored.is_some() { (own, memory) } else { (memory, own) };
            let value = this.text.value(whole, format_args!("load volatile {whole}, {from}, align {align}"));
            this.text.line(format_args!("store volatile {value}, {to}, align {align}"));
        });
        let by_lane = self.text.load(whole.times(width * elements), buffer);
        (0..elements).map(|element| self.text.permute(by_lane, (0..width).map(|lane| lane * elements + element))).collect()
    }

    fn gather_or_scatter(&mut self, addresses: Reg, transfer: Transfer) -> Vec<Reg> {
        let (pointers, mask) = (self.pointer(transfer.space, addresses), self.mask);
        let ty = transfer.element.times(self.lanes.width);
        let mut loaded = Vec::new();
        for index in 0..transfer.elements {
            let places = self.text.offset_const(pointers, index * transfer.element_bytes());
            match transfer.stored.map(|stored| stored[index as usize]) {
                Some(value) => self.text.effect("masked.scatter", &[value, places, mask]),
                None => loaded.push(self.text.intrinsic(
                    "masked.gather",
                    ty,
                    &[places, mask, ty.constant(0)],
                )),
            }
        }
        loaded
    }
}

/// Libraries keep a flag and its value in one vector, which other blocks poll.
fn must_not_tear(access: &Access) -> bool {
    access.elements > 1 && access.order != Order::Weak && access.space != Space::Shared
}
