//! The heap behind `malloc` in device code.
//!
//! It holds as many live bytes as `cudaLimitMallocHeapSize` says. It has more addresses than that,
//! for gaps between blocks and for freed blocks that are held back, so that checks can tell them
//! from live ones. Every block is in the runtime's table of allocations.

use std::collections::VecDeque;
use std::ops::Range;

use parking_lot::Mutex;
use warpnest_ir::Location;
use warpnest_runtime::{Allocation, Check, Context, Limit, MemoryKind, Site};

use super::DeviceMemory;
use super::ranges::FreeRanges;

const ALIGNMENT: u64 = 16;
const GAP: u64 = 48;
const MOST_SPARE_BYTES: u64 = 1 << 30;
const MOST_HELD_BACK: usize = 1 << 16;

/// It takes its addresses when it is first used.
#[derive(Default)]
pub struct Heap(Mutex<Option<Arena>>);

struct Arena {
    addresses: Range<u64>,
    free: FreeRanges,
    /// Freed blocks, the oldest first.
    held_back: VecDeque<Range<u64>>,
    room: u64,
    gap: u64,
}

impl Heap {
    pub fn allocate(
        &self,
        context: &Context,
        memory: &DeviceMemory,
        bytes: u64,
        location: Location,
    ) -> Option<u64> {
        let mut arena = self.0.lock();
        if arena.is_none() {
            *arena = Arena::new(context, memory);
        }
        let arena = arena.as_mut()?;
        let charged = charged(bytes).filter(|&charged| charged <= arena.room)?;
        let address = loop {
            match arena.free.take(charged + arena.gap) {
                Some(address) => break address,
                None => arena.recycle_oldest(context)?,
            }
        };
        arena.room -= charged;
        let made = Site::Device(location);
        context.allocations.insert(Allocation::new(address, bytes, MemoryKind::Heap, made));
        Some(address)
    }

    /// False if no live block starts at `address`.
    pub fn free(&self, context: &Context, address: u64, location: Location) -> bool {
        let mut arena = self.0.lock();
        let Some(arena) = arena.as_mut().filter(|arena| arena.addresses.contains(&address)) else {
            return false;
        };
        let block = context.allocations.mark_freed(address, Site::Device(location));
        let Some(charged) = block.and_then(|block| charged(block.bytes)) else { return false };
        arena.room += charged;
        arena.held_back.push_back(address..address + charged + arena.gap);
        if arena.gap == 0 || arena.held_back.len() > MOST_HELD_BACK {
            arena.recycle_oldest(context);
        }
        true
    }

    /// Forgets every block, so that the next one comes from a heap of the size that then holds.
    pub fn reset(&self, context: &Context, memory: &DeviceMemory) {
        let Some(Arena { addresses, .. }) = self.0.lock().take() else { return };
        while let Some(block) = context.allocations.at_or_above(addresses.start)
            && addresses.contains(&block.address)
        {
            context.allocations.remove(block.address);
        }
        memory.free(addresses.start, addresses.end - addresses.start);
    }
}

impl Arena {
    fn new(context: &Context, memory: &DeviceMemory) -> Option<Self> {
        let room = context.limit(Limit::MallocHeapSize);
        let gap = if context.settings.check == Check::Off { 0 } else { GAP };
        let spare = room.saturating_mul(GAP / ALIGNMENT + 1).min(MOST_SPARE_BYTES);
        let bytes = room.checked_add(spare)?;
        let start = memory.allocate(bytes, false)?;
        let addresses = start..start + bytes;
        let free = FreeRanges::new(addresses.clone());
        Some(Self { addresses, free, held_back: VecDeque::new(), room, gap })
    }

    fn recycle_oldest(&mut self, context: &Context) -> Option<()> {
        let oldest = self.held_back.pop_front()?;
        context.allocations.remove(oldest.start);
        self.free.give_back(oldest);
        Some(())
    }
}

fn charged(bytes: u64) -> Option<u64> {
    bytes.max(1).checked_next_multiple_of(ALIGNMENT)
}
