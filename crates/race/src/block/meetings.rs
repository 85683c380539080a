//! Barriers and warp operations: what they order, and whether the right threads came.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::{Block, Threads};
use crate::observation::Witness;
use crate::{Clock, Detector, Observation};

#[derive(Default)]
pub struct Meetings {
    warps: Vec<Warp>,
    barriers: u32,
    /// The first thread at the block's barrier.
    first: Option<Witness>,
    /// By id, all that has been released into barriers of only some threads.
    partial: FxHashMap<u64, Clock>,
}

#[derive(Clone, Copy, Default)]
struct Warp {
    /// The lanes at a warp operation, and the latest of them with its mask.
    approached: u32,
    latest: Option<(Witness, u32)>,
    /// The line of the latest store or barrier, and the lanes that have been there.
    step: (u16, u32),
    incomplete: Option<Incomplete>,
}

/// A warp operation that went on without some lanes of its mask. That is right if they exit. If
/// both sides come to the same step instead, they went around the operation.
#[derive(Clone, Copy)]
struct Incomplete {
    present: u32,
    absent: u32,
    observation: Observation,
}

impl Meetings {
    pub fn start(&mut self, threads: u32) {
        self.warps.clear();
        self.warps.resize(threads.div_ceil(32) as usize, Warp::default());
        self.barriers = 0;
        self.first = None;
        self.partial.clear();
    }
}

impl Block {
    /// Catches up with the barriers that have opened since the last hook.
    #[inline]
    pub(super) fn go_on(&mut self, detector: &Detector) {
        let barriers = self.mailbox.barriers.load(Relaxed);
        if std::mem::replace(&mut self.meetings.barriers, barriers) != barriers {
            self.pass_barrier(detector);
        }
    }

    #[inline(never)]
    fn pass_barrier(&mut self, detector: &Detector) {
        self.meetings.first = None;
        self.shared.end_epoch(&mut self.observations);
        self.order.pass_barrier(detector);
        self.refresh_quick();
    }

    pub(super) fn arrive(&mut self, line: u16, threads: &Threads) {
        let Some(rank) = threads.ranks().next() else { return };
        self.note_step(line, threads);
        let second = self.witness(rank, line);
        let first = *self.meetings.first.get_or_insert(second);
        if first.line != line {
            self.observations.add(Observation::DifferentBarriers { first, second });
        }
    }

    pub(super) fn enter(&mut self, detector: &Detector, threads: &Threads) {
        // The lanes go on to the barrier together, so one of them can speak for all.
        self.order.sync_lanes(detector, threads.warp(), threads.lanes());
        for rank in threads.ranks().take(1) {
            let clock = self.order.snapshot(detector, rank);
            self.meetings.partial.entry(threads.argument(rank, 0)).or_default().join(&clock);
        }
    }

    pub(super) fn depart(&mut self, threads: &Threads) {
        for rank in threads.ranks() {
            if let Some(clock) = self.meetings.partial.get(&threads.argument(rank, 0)) {
                self.order.acquire(rank, clock);
            }
        }
    }

    pub(super) fn approach(&mut self, line: u16, threads: &Threads) {
        for rank in threads.ranks() {
            let (caller, mask) = (self.witness(rank, line), threads.argument(rank, 0) as u32);
            if mask & 1 << (rank % 32) == 0 {
                self.observations.add(Observation::OmittedLane { caller, mask });
            } else {
                let warp = &mut self.meetings.warps[threads.warp() as usize];
                warp.approached |= 1 << (rank % 32);
                warp.latest = Some((caller, mask));
            }
        }
    }

    /// No thread of the block can go on, so lanes that a warp operation waits for will never come.
    pub fn note_deadlock(&mut self) {
        for warp in self.meetings.warps.iter().filter(|warp| warp.approached != 0) {
            if let Some((caller, mask)) = warp.latest {
                let absent = mask & !warp.approached;
                self.observations.add(Observation::AbsentLanes { caller, mask, absent });
            }
        }
    }

    pub(super) fn meet_in_warp(
        &mut self,
        detector: &Detector,
        line: u16,
        orders: bool,
        origin: u8,
        threads: &Threads,
    ) {
        self.meetings.warps[threads.warp() as usize].approached &= !threads.lanes();
        let mut served = 0;
        for rank in threads.ranks() {
            let [mask, present] = [0, 1].map(|index| threads.argument(rank, index) as u32);
            let (caller, absent) = (self.witness(rank, line), mask & !present);
            if mask & 1 << (rank % 32) == 0 {
                continue;
            }
            let observation = Observation::AbsentLanes { caller, mask, absent };
            if present != u32::MAX && !orders {
                self.suspect(rank, origin, observation);
            }
            if std::mem::replace(&mut served, mask) == mask {
                continue;
            }
            let warp = &mut self.meetings.warps[threads.warp() as usize];
            if absent != 0 {
                warp.incomplete = Some(Incomplete { present, absent, observation });
                // A step that the present lanes have taken came before the operation.
                warp.step.1 = if warp.step.1 & present == 0 { warp.step.1 } else { 0 };
            }
            if orders {
                self.order.sync_lanes(detector, threads.warp(), mask);
            }
        }
    }

    #[inline]
    pub(super) fn note_step(&mut self, line: u16, threads: &Threads) {
        let warp = &mut self.meetings.warps[threads.warp() as usize];
        let lanes = threads.lanes() | if warp.step.0 == line { warp.step.1 } else { 0 };
        warp.step = (line, lanes);
        let have_met = |it: &mut Incomplete| lanes & it.present != 0 && lanes & it.absent != 0;
        if let Some(incomplete) = warp.incomplete.take_if(have_met) {
            self.observations.add(incomplete.observation);
        }
    }
}
