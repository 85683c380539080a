//! Calls from device code to the engine: one for all the lanes.

use std::mem::offset_of;

use warpnest_ir::{InstData, RuntimeCall};

use super::held::Held;
use super::text::{Reg, Ty};
use super::{CONTEXT, Emitter, read_context};
use crate::abi::{CallSite, Context, FINISHED};
use crate::plan::shape::Form;

impl Emitter<'_> {
    pub(super) fn call_host(&mut self, inst: &InstData, call: &RuntimeCall) {
        let site = Ty::I32.constant(self.metadata.calls.len() as u64);
        let (arguments, results) = (inst.args.len(), inst.results.len());
        let location = inst.location.clone();
        self.metadata.calls.push(CallSite {
            name: call.name.clone(),
            location,
            arguments,
            results,
        });

        let columns = self.frame.columns;
        let mut mask = self.mask_word();
        // One lane speaks for all if they would get the same.
        let speaker =
            inst.results.first().filter(|&&result| self.shape(result).form == Form::Uniform).map(
                |_| {
                    let lane = self.first_lane();
                    let shift = self.text.resize(lane, Ty::I64, false);
                    mask = self.text.binary("shl", Ty::I64.constant(1), shift);
                    self.text.element(columns, Ty::I64, lane)
                },
            );
        let (start, word) =
            speaker.map_or((columns, Ty::I64.times(self.lanes.width)), |start| (start, Ty::I64));
        for (index, &arg) in (0..).zip(&inst.args) {
            let value = if speaker.is_some() { self.held(arg).first(0) } else { self.vector(arg) };
            let (value, column) = (self.text.resize(value, word, false), self.column(start, index));
            self.text.store(value, column);
        }

        let host = read_context(self.text, Ty::POINTER, offset_of!(Context, host_call));
        let first = self.first_thread;
        let status = self.text.value(
            Ty::I32,
            format_args!("call i32 {host:#}({CONTEXT}, {site}, {first}, {mask}, {columns})"),
        );
        let has_stopped = self.text.compare_const("icmp ne", status, FINISHED.into());
        self.bail_out_if(has_stopped, |this| this.text.line(format_args!("ret {status}")));

        for (index, &result) in (arguments as u32..).zip(&inst.results) {
            let column = self.column(start, index);
            let value = self.text.load(word, column);
            let value = self.text.resize(value, word.of(self.ty(result).element), false);
            self.define(
                result,
                if speaker.is_some() { Held::uniform(value) } else { Held::varying(value) },
            );
        }
    }

    pub(super) fn column(&mut self, columns: Reg, index: u32) -> Reg {
        self.text.offset_const(columns, 8 * self.lanes.width * index)
    }

    /// The active lanes as an `i64`.
    pub(super) fn mask_word(&mut self) -> Reg {
        let bits = self.text.mask_bits(self.mask);
        self.text.resize(bits, Ty::I64, false)
    }
}
