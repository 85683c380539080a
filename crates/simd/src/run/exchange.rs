//! Warp operations whose lanes arrive at different times, or at different instructions.

use std::cell::Cell;

use warpnest_ir::{Type, WarpOp};

use super::call::lanes;
use super::scheduler::{State, Vector};
use crate::abi::ANSWER_COLUMN;
use crate::plan::stop::{Reason, Stop};

/// What a vector's threads have posted at their stops, and the answers.
pub struct Columns {
    start: *const Cell<u64>,
    width: usize,
}

impl Columns {
    /// # Safety
    /// `frame` is the address of a vector's frame, which outlives this.
    pub unsafe fn new(frame: u64, width: u32) -> Self {
        Self { start: frame as *const _, width: width as usize }
    }

    pub fn frame(&self) -> u64 {
        self.start as u64
    }

    pub fn posted(&self, column: u32, lane: usize) -> u64 {
        self.cell(column, lane).get()
    }

    pub fn answer(&self, lane: usize, value: u32) {
        self.cell(ANSWER_COLUMN, lane).set(value.into());
    }

    fn cell(&self, column: u32, lane: usize) -> &Cell<u64> {
        assert!(column <= ANSWER_COLUMN && lane < self.width);
        // SAFETY: a frame starts with that many columns.
        unsafe { &*self.start.add(column as usize * self.width + lane) }
    }
}

/// Answers and wakes each set of lanes whose members have all arrived or exited.
pub fn complete_warp_operations(vector: &mut Vector, stops: &[Stop], columns: &Columns) {
    let mut seen = 0;
    loop {
        let mut waiting =
            vector.groups.iter().filter(|group| group.state == State::AtWarpOperation);
        let Some(first) = waiting.clone().find(|group| group.lanes & !seen != 0) else { return };
        let reason = stops[first.region - 1].reason;
        let Reason::Warp(op) = reason else { return };
        let members = columns.posted(0, (first.lanes & !seen).trailing_zeros() as usize);
        let alike = waiting
            .by_ref()
            .filter(|group| stops[group.region - 1].reason == reason)
            .fold(0, |all, group| all | group.lanes);
        let present = lanes(alike)
            .filter(|&lane| columns.posted(0, lane) == members)
            .fold(0, |all, lane| all | 1 << lane);
        seen |= present;
        if members & vector.alive & !present == 0 {
            exchange(op, present, members, columns);
            vector.wake(State::AtWarpOperation, present);
        }
    }
}

fn exchange(op: WarpOp, present: u64, members: u64, columns: &Columns) {
    let value = |lane| columns.posted(1, lane);
    let those = |holds: &dyn Fn(u64) -> bool| {
        lanes(present & members)
            .filter(|&lane| holds(value(lane)))
            .fold(0, |all, lane| all | 1 << lane)
    };
    let answer_each = |answer: &dyn Fn(usize) -> u32| {
        lanes(present).for_each(|lane| columns.answer(lane, answer(lane)))
    };
    match op {
        WarpOp::Sync => {}
        WarpOp::Ballot => {
            let votes = those(&|vote| vote != 0);
            answer_each(&|_| votes);
        }
        WarpOp::Match => answer_each(&|lane| those(&|other| other == value(lane))),
        WarpOp::ReadLane => answer_each(&|lane| {
            let source = columns.posted(2, lane) as usize % 32;
            if present & 1 << source == 0 { 0 } else { value(source) as u32 }
        }),
        WarpOp::Reduce(op) => {
            let total = lanes(present).map(value).reduce(|a, b| op.evaluate(Type::I32, a, b));
            answer_each(&|_| total.unwrap_or(0) as u32);
        }
    }
}
