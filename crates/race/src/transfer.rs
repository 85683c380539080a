//! Copies and fills: each is one actor with one tick, and carries along which bytes are defined.

use std::ops::Range;
use std::sync::Arc;

use crate::cell::{Cell, WHOLE_WORD, Who, words};
use crate::observation::{Place, Witness};
use crate::{Actor, Clock, Detector, Observation, Observations, Strength};

/// What a cell's line means for a transfer.
pub(crate) const WRITES: u16 = 0;
pub(crate) const READS: u16 = 1;

pub struct Transfer<'a> {
    detector: &'a Detector,
    tick: u64,
    known: Clock,
    /// Some of `known`, around the last tick that was asked about.
    recent: Range<u64>,
    pub observations: Observations,
}

impl Detector {
    /// `known` is what happened before the transfer.
    pub fn start_transfer(&self, known: Clock, actor: Actor) -> Transfer<'_> {
        let tick = self.history.reserve(1, &Arc::new(actor), None).start;
        Transfer {
            detector: self,
            tick,
            known,
            recent: 0..0,
            observations: Observations::default(),
        }
    }
}

impl Transfer<'_> {
    /// The ranges have one length. Either may lie outside device memory.
    pub fn copy(&mut self, from: Range<u64>, to: Range<u64>) {
        let shadow = &self.detector.shadow;
        let cells = shadow.cells();
        let is_watched = cells.word(from.start).is_some();
        if is_watched {
            self.read(from.clone());
        }
        if !is_watched || shadow.preset_around(from.start).is_some() {
            return self.fill(to);
        }
        let distance = from.start.wrapping_sub(to.start);
        self.write(to, |address| {
            let source = address.wrapping_add(distance);
            let defined = |address| cells.word(address).map_or(0, |word| word.write().defined());
            match source % 4 {
                0 => defined(source),
                skew => (defined(source) | defined(source + 4) << 4) >> skew,
            }
        });
    }

    pub fn fill(&mut self, to: Range<u64>) {
        self.write(to, |_| WHOLE_WORD);
    }

    /// What happened before the transfer's end.
    pub fn finish(self) -> Clock {
        self.known.with(self.tick..self.tick + 1)
    }

    fn read(&mut self, range: Range<u64>) {
        let cells = self.detector.shadow.cells();
        for (address, bytes) in words(range) {
            let Some(word) = cells.word(address) else { return };
            let own = Cell::new(self.tick, 0, READS, bytes);
            self.check(word.write(), own, address);
            if self.is_after(word.read().tick(), word.read().who()) {
                word.set_read(own);
            }
        }
    }

    fn write(&mut self, range: Range<u64>, defined: impl Fn(u64) -> u8) {
        let cells = self.detector.shadow.cells();
        for (address, bytes) in words(range) {
            let Some(word) = cells.word(address) else { return };
            let own = Cell::new(self.tick, 0, WRITES, bytes);
            self.check(word.write(), own, address);
            self.check(word.read(), own, address);
            word.set_write(own.as_write(Strength::Plain, defined(address) & bytes));
        }
    }

    #[inline]
    fn check(&mut self, other: Cell, own: Cell, address: u64) {
        if other.overlaps(own) && !self.is_after(other.tick(), other.who()) {
            let (earlier, later) = (Witness::of(other), Witness::of(own));
            let place = Place::Global { address };
            self.observations.add(Observation::Race { earlier, later, place, lacks_fence: false });
        }
    }

    #[inline]
    fn is_after(&mut self, tick: u64, who: Who) -> bool {
        if tick == 0 || tick == self.tick || self.recent.contains(&tick) {
            return true;
        }
        self.recent = self.known.span_around(tick).unwrap_or_default();
        self.known.knows(tick, who.warp, who.lanes)
    }
}
