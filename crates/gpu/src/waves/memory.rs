//! The scheduler's memory. The arena and the ready list grow together, while kernels run.

use std::sync::atomic::Ordering::{Relaxed, Release};

use warpnest_runtime::{MemoryKind, Result, Stream};

use crate::driver::memory::{self, Reservation};
use crate::layout::{Environment, MOST_PAGES, Mailbox, PAGE_BYTES, SCHEDULER_BYTES};

const FIRST_PAGES: u32 = 64;
const MOST_GROWTH_PAGES: u32 = 256;
/// A record that can be ready has at least 48 bytes, and its place in the list has 4.
const ARENA_BYTES_PER_READY_BYTE: u64 = 12;

pub struct QueueMemory {
    pub mailbox: &'static Mailbox,
    scheduler: u64,
    arena: Reservation,
    ready: Reservation,
}

impl QueueMemory {
    pub fn new(stream: Stream) -> Result<Self> {
        let scheduler = memory::allocate(MemoryKind::Device, SCHEDULER_BYTES)?;
        memory::clear(stream, scheduler, SCHEDULER_BYTES)?;
        let most_bytes = u64::from(MOST_PAGES) * PAGE_BYTES;
        let mut queue = Self {
            // SAFETY: a mailbox is atomics and cells of integers.
            mailbox: unsafe { memory::map_host() }?,
            scheduler,
            arena: Reservation::new(most_bytes)?,
            ready: Reservation::new(most_bytes / ARENA_BYTES_PER_READY_BYTE + PAGE_BYTES)?,
        };
        queue.back(FIRST_PAGES)?;
        Ok(queue)
    }

    pub fn environment(&self) -> Environment {
        Environment {
            scheduler: self.scheduler,
            mailbox: std::ptr::from_ref(self.mailbox).expose_provenance() as u64,
            arena: self.arena.address - PAGE_BYTES,
            ready: self.ready.address,
            ..Environment::default()
        }
    }

    pub fn backed_pages(&self) -> u32 {
        self.mailbox.backed_pages.load(Relaxed)
    }

    /// Answers a kernel that waits for memory, if there is one.
    pub fn grow_on_request(&mut self) {
        let (backed, wanted) = (self.backed_pages(), self.mailbox.wanted_pages.load(Relaxed));
        if wanted <= backed {
            return;
        }
        let generous =
            (backed + backed.min(MOST_GROWTH_PAGES)).clamp(wanted.min(MOST_PAGES), MOST_PAGES);
        if wanted > MOST_PAGES || self.back(generous).or_else(|_| self.back(wanted)).is_err() {
            self.mailbox.exhausted.store(1, Release);
        }
    }

    /// Gives back what has been added. No launch is pending.
    pub fn shrink(&mut self) -> Result {
        self.arena.shrink()?;
        self.ready.shrink()?;
        self.mailbox.wanted_pages.store(0, Relaxed);
        self.back(FIRST_PAGES)
    }

    fn back(&mut self, pages: u32) -> Result {
        let bytes = u64::from(pages) * PAGE_BYTES;
        self.ready.grow_to(bytes.div_ceil(ARENA_BYTES_PER_READY_BYTE))?;
        self.arena.grow_to(bytes)?;
        self.mailbox.backed_pages.store(pages, Release);
        Ok(())
    }
}
