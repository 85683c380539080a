//! Loads and stores.
//!
//! A lane that is switched off neither faults nor changes memory.

use warpnest_ir::{Access, InstData, Order, Scope, Space, Value};

use super::held::Held;
use super::text::{Reg, Ty};
use super::transfer::Transfer;
use super::{CONTEXT, Emitter};
use crate::plan::shape::Form;

impl Emitter<'_> {
    pub(super) fn load(&mut self, inst: &InstData, access: &Access) {
        let address = self.checked_address(inst, access);
        let transfer = self.transfer(access, inst.args[0], inst.results[0]);
        self.keep_order(access);
        let loaded: Vec<Held> = match address.form {
            _ if must_not_tear(access) => {
                self.lane_by_lane(&address, transfer).into_iter().map(Held::varying).collect()
            }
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
        let transfer = self.transfer(access, inst.args[0], inst.args[1]);
        self.keep_order(access);
        if address.form == Form::Uniform && !must_not_tear(access) {
            let pointer = self.pointer(access.space, address.first(0));
            for (index, &value) in (0..).zip(&inst.args[1..]) {
                let value = self.first_lane_of(value);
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
                true => self.lane_by_lane(&address, transfer),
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

    pub(super) fn first_lane_of(&mut self, value: Value) -> Reg {
        let held = self.held(value);
        if held.form == Form::Uniform {
            return held.first(0);
        }
        let (vector, lane) = (self.vector(value), self.first_lane());
        self.text.extract(vector, lane)
    }

    fn transfer(&mut self, access: &Access, address: Value, value: Value) -> Transfer<'static> {
        let (ty, bits) = (self.ty(value), 8 * u32::from(access.element_bytes));
        let element = if ty.bits() == bits { ty } else { Ty::int(bits) };
        let is_irregular = self.options.optimize && self.shape(address).form == Form::Varying;
        let subscript = is_irregular.then(|| self.subscript(address, access.bytes())).flatten();
        Transfer {
            subscript,
            space: access.space,
            element,
            elements: access.elements.into(),
            stored: None,
        }
    }

    /// A pointer, or a vector of them.
    pub(super) fn pointer(&mut self, space: Space, address: Reg) -> Reg {
        match self.base(space) {
            Some(base) => self.text.offset(base, address),
            None => self.text.cast("inttoptr", address, address.ty.of(Ty::POINTER.element)),
        }
    }

    /// A pointer for a row's first lane. An idle row may have any address, so it gets a harmless one.
    pub(super) fn row_pointer(&mut self, space: Space, address: &Held, row: u32) -> Reg {
        let (pointer, is_active) =
            (self.pointer(space, address.first(row)), self.row_is_active(row));
        let harmless = self.base(space).unwrap_or(CONTEXT);
        self.text.select(is_active, pointer, harmless)
    }

    fn load_scalars(&mut self, address: &Held, transfer: Transfer) -> Vec<Held> {
        let pointers: Vec<Reg> = match address.form {
            Form::Uniform => vec![self.pointer(transfer.space, address.first(0))],
            _ => (0..self.lanes.rows())
                .map(|row| self.row_pointer(transfer.space, address, row))
                .collect(),
        };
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
}

/// Libraries keep a flag and its value in one vector, which other blocks poll.
fn must_not_tear(access: &Access) -> bool {
    access.elements > 1 && access.order != Order::Weak && access.space != Space::Shared
}
