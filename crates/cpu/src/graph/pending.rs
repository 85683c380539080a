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

/// What the launch graph takes up, so that a kernel that launches itself without end is stopped
/// before the machine is. Each thread settles its share only now and then.
pub struct Storage {
    launches: AtomicI64,
    bytes: AtomicI64,
    most_bytes: i64,
}

/// What one part of the graph takes up.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub launches: i64,
    pub bytes: i64,
}

thread_local! {
    static UNSETTLED: Cell<Footprint> = const { Cell::new(Footprint { launches: 0, bytes: 0 }) };
}

impl Storage {
    const SETTLE_FROM: i64 = 1 << 20;
    /// Trees are walked depth first, so an endless one passes this level early.
    const DEEP: u64 = 1000;
    const MOST_BYTES_WHEN_DEEP: i64 = 2 << 30;
    /// An endless chain of tail launches takes up no memory.
    const DEEPEST: u64 = 100_000_000;

    pub fn new(most_bytes: u64) -> Self {
        Self {
            launches: AtomicI64::new(0),
            bytes: AtomicI64::new(0),
            most_bytes: most_bytes as i64,
        }
    }

    pub fn charge(&self, more: Footprint) {
        UNSETTLED.with(|unsettled| {
            let Footprint { launches, bytes } = unsettled.take();
            let (launches, bytes) = (launches + more.launches, bytes + more.bytes);
            if bytes.abs() < Self::SETTLE_FROM {
                return unsettled.set(Footprint { launches, bytes });
            }
            self.launches.fetch_add(launches, Relaxed);
            self.bytes.fetch_add(bytes, Relaxed);
        });
    }

    pub fn refund(&self, less: Footprint) {
        self.charge(Footprint { launches: -less.launches, bytes: -less.bytes });
    }

    /// About how many launches are not complete.
    pub fn launches(&self) -> u64 {
        (self.launches.load(Relaxed) + UNSETTLED.get().launches).max(0) as u64
    }

    /// Whether a grid at this level may be launched.
    pub fn has_room(&self, depth: u64) -> bool {
        let bytes = self.bytes.load(Relaxed);
        bytes < self.most_bytes
            && depth <= Self::DEEPEST
            && (depth < Self::DEEP || bytes < Self::MOST_BYTES_WHEN_DEEP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_tree_has_less_room_than_a_wide_one() {
        let storage = Storage::new(16 << 30);
        let gibibytes = |count: i64| Footprint { launches: count, bytes: count << 30 };
        assert!(storage.has_room(50_000_000) && !storage.has_room(200_000_000));
        storage.charge(gibibytes(5));
        assert!(storage.has_room(2) && !storage.has_room(5000));
        storage.charge(gibibytes(12));
        assert!(!storage.has_room(2));
        storage.refund(gibibytes(16));
        assert!(storage.has_room(5000));
        assert_eq!(storage.launches(), 1);
    }
}
