//! What has been released to the whole device through each address.
//!
//! The table has a fixed size. Addresses that share a slot release to each other's readers too.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::Clock;

/// A prime, so that regular strides spread out.
const SLOTS: u64 = 8191;

pub(crate) struct Signals(Box<[Slot]>);

#[derive(Default)]
struct Slot {
    is_used: AtomicBool,
    released: Mutex<Clock>,
}

impl Default for Signals {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| Slot::default()).collect())
    }
}

impl Signals {
    /// To be called before the write that others may observe.
    pub fn release(&self, address: u64, clock: &Clock) {
        if !clock.is_empty() {
            let slot = self.slot(address);
            slot.released.lock().join(clock);
            slot.is_used.store(true, SeqCst);
        }
    }

    /// To be called after the read.
    pub fn released(&self, address: u64) -> Clock {
        let slot = self.slot(address);
        if slot.is_used.load(SeqCst) { slot.released.lock().clone() } else { Clock::default() }
    }

    fn slot(&self, address: u64) -> &Slot {
        &self.0[(address / 4 % SLOTS) as usize]
    }
}
