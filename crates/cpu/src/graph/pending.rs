//! Two counts of launches: how many NVIDIA's runtime might have to hold, and what ours take up.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::Origin;

/// The most launches that can be pending at once in part of a launch tree, whatever the schedule.
///
/// It is summed from the leaves up. A stream counts the largest figure among its tasks, since
/// they run one at a time; a block counts its launches and its streams, in its largest span between
/// waits; a grid counts its blocks and its tail launches.
#[derive(Clone, Default)]
pub struct Pending {
    pub count: u64,
    /// A launch in the largest part.
    pub example: Option<Origin>,
}

impl Pending {
    pub fn add(&mut self, other: Self) {
        if other.count > self.count {
            self.example = other.example;
        }
        self.count += other.count;
    }

    pub fn max(self, other: Self) -> Self {
        if other.count > self.count { other } else { self }
    }
}

/// The bytes that the launch graph takes up, so that a kernel that launches itself without end is
/// stopped before the machine is.
pub struct Storage {
    bytes: AtomicI64,
    most_bytes: i64,
}

thread_local! {
    /// What this thread has not yet added to the shared count.
    static UNSETTLED: Cell<i64> = const { Cell::new(0) };
}

impl Storage {
    const SETTLE_FROM: i64 = 1 << 20;
    /// Trees are walked depth first, so an endless one passes this level early.
    const DEEP: u64 = 1000;
    const MOST_BYTES_WHEN_DEEP: i64 = 4 << 30;
    /// An endless chain of tail launches takes up no memory.
    const DEEPEST: u64 = 100_000_000;

    pub fn new(most_bytes: u64) -> Self {
        Self { bytes: AtomicI64::new(0), most_bytes: most_bytes as i64 }
    }

    pub fn charge(&self, bytes: u64) {
        self.change(bytes as i64);
    }

    pub fn refund(&self, bytes: u64) {
        self.change(-(bytes as i64));
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed).max(0) as u64
    }

    /// Whether a grid at this level may be launched.
    pub fn has_room(&self, depth: u64) -> bool {
        let bytes = self.bytes.load(Relaxed);
        bytes < self.most_bytes
            && depth <= Self::DEEPEST
            && (depth < Self::DEEP || bytes < Self::MOST_BYTES_WHEN_DEEP)
    }

    fn change(&self, bytes: i64) {
        UNSETTLED.with(|unsettled| {
            unsettled.set(unsettled.get() + bytes);
            if unsettled.get().abs() >= Self::SETTLE_FROM {
                self.bytes.fetch_add(unsettled.take(), Relaxed);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_tree_has_less_room_than_a_wide_one() {
        let storage = Storage::new(16 << 30);
        assert!(storage.has_room(50_000_000) && !storage.has_room(200_000_000));
        storage.charge(5 << 30);
        assert!(storage.has_room(2) && !storage.has_room(5000));
        storage.charge(12 << 30);
        assert!(!storage.has_room(2));
        storage.refund(17 << 30);
        assert!(storage.has_room(5000));
    }
}
