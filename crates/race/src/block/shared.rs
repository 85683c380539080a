//! The cells of a block's shared memory, and whether it needs watching at all.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::cell::{Cell, WHOLE_WORD};
use crate::shadow::Cells;
use crate::{Mailbox, Observations, Repetition};

/// Shared memory starts with scratch space of NVIDIA's libraries, which they do not initialise.
const RESERVED_BYTES: u64 = 1024;

#[derive(Default)]
pub struct Shared {
    /// Empty while it is not watched.
    cells: Vec<AtomicU64>,
    addresses: Range<u64>,
    repetition: Option<Repetition>,
    optional_loads: u32,
    is_vouched_for: bool,
    has_begun: bool,
}

impl Shared {
    pub fn start(&mut self, is_vouched_for: bool) {
        self.cells.clear();
        (self.is_vouched_for, self.has_begun, self.repetition) = (is_vouched_for, false, None);
        self.optional_loads = 0;
    }

    /// Every warp of the block comes here first.
    pub fn begin(
        &mut self,
        repetition: Option<Repetition>,
        memory: &Range<u64>,
        mailbox: &Mailbox,
    ) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.addresses = memory.start + RESERVED_BYTES..memory.end;
            self.repetition = repetition;
            mailbox.watches_shared.store((!self.is_vouched_for).into(), Relaxed);
            if !self.is_vouched_for {
                self.make_cells();
            }
        }
    }

    /// The block holds an undefined value, and may move it through shared memory. All that it has
    /// read from there so far has been vouched for.
    pub fn resume_watching(&mut self, mailbox: &Mailbox) {
        if std::mem::take(&mut self.is_vouched_for) {
            mailbox.watches_shared.store(1, Relaxed);
            self.make_cells();
            self.cells().writes.iter().for_each(|cell| cell.store(WHOLE_WORD.into(), Relaxed));
        }
    }

    fn make_cells(&mut self) {
        let words = self.addresses.end.saturating_sub(self.addresses.start).div_ceil(4);
        self.cells.resize_with(2 * words as usize, AtomicU64::default);
    }

    #[inline]
    pub fn cells(&self) -> Cells<'_> {
        Cells::new(self.addresses.start, &self.cells)
    }

    pub fn count_optional_loads(&mut self, threads: u32) {
        self.optional_loads += threads;
    }

    pub fn can_vouch(&self, threads: u32) -> bool {
        let is_covered =
            |it: Repetition| self.optional_loads == u32::from(it.optional_loads) * threads;
        self.repetition.is_some_and(is_covered) && !self.is_vouched_for
    }

    pub fn end_epoch(&self, observations: &mut Observations) {
        if self.repetition.is_some_and(|it| it.writes_back) && !observations.has_doubts {
            let has_two_readers = |cell: &AtomicU64| Cell(cell.load(Relaxed)).second().is_some();
            observations.has_doubts = self.cells().reads.iter().any(has_two_readers);
        }
    }
}
