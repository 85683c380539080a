//! A launch that has started.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use warpnest_ir::Location;
use warpnest_runtime::{Ancestry, Attribute, Dim3, Frame, ThreadIndex};

use super::{Launch, Origin, Pending, Signal, Stream, Task, Ticket};
use crate::code::Variant;

/// A worker claims this share of its part of what is left, so that chunks shrink towards the end.
const CHUNKS_PER_WORKER: u64 = 8;
const LARGEST_CHUNK: u64 = 1024;

pub struct Grid {
    pub launch: Launch,
    pub origin: Origin,
    pub variant: &'static Variant,
    pub ticket: Ticket,
    /// The address of a cooperative grid's barrier, or zero.
    pub workspace: u64,
    pub shared: Mutex<Shared>,
    next_block: AtomicU64,
    recruited: AtomicUsize,
    /// Blocks whose latest stop was to poll.
    lingering: AtomicU64,
}

/// What the blocks of a grid that launches have in common.
#[derive(Default)]
pub struct Shared {
    pub tails: Vec<Task>,
    pub handles: FxHashMap<u64, Handle>,
    pub pending: Pending,
    /// Launches that keep their slots until this grid's other work is done.
    pub held_slots: u64,
}

/// What a `cudaStream_t` or `cudaEvent_t` made in device code stands for.
#[derive(Clone)]
pub enum Handle {
    Stream(Arc<Stream>),
    /// With its latest record.
    Event(Option<Arc<Signal>>),
}

impl Grid {
    /// The caller has claimed block 0.
    pub fn new(
        launch: Launch,
        origin: Origin,
        variant: &'static Variant,
        ticket: Ticket,
        workspace: u64,
    ) -> Self {
        Self {
            launch,
            origin,
            variant,
            ticket,
            workspace,
            shared: Mutex::default(),
            next_block: AtomicU64::new(1),
            recruited: AtomicUsize::new(1),
            lingering: AtomicU64::new(0),
        }
    }

    pub fn unclaimed_blocks(&self) -> u64 {
        self.launch.config.grid.volume().saturating_sub(self.next_block.load(Relaxed))
    }

    /// The next blocks in order; one, if blocks may wait for each other.
    pub fn claim(&self, workers: usize) -> Range<u64> {
        let chunk = match self.unclaimed_blocks() {
            0 => return 0..0,
            _ if self.variant.code.may_poll() => 1,
            left => (left / (workers as u64 * CHUNKS_PER_WORKER)).clamp(1, LARGEST_CHUNK),
        };
        let first = self.next_block.fetch_add(chunk, Relaxed);
        first..(first + chunk).min(self.launch.config.grid.volume())
    }

    pub fn start_lingering(&self) {
        self.lingering.fetch_add(1, Relaxed);
    }

    pub fn stop_lingering(&self) {
        self.lingering.fetch_sub(1, Relaxed);
    }

    /// Whether a GPU would have no room for another block until one of these ends.
    pub fn is_crowded(&self) -> bool {
        let Launch { kernel, config, .. } = self.launch;
        let room = || {
            let each =
                kernel.resident_blocks(config.block.volume() as i32, config.shared_bytes.into());
            each.unwrap_or(0).max(1)
                * kernel.image.context.model.get(Attribute::MULTIPROCESSOR_COUNT)
        };
        let lingering = self.lingering.load(Relaxed);
        lingering > 0 && self.unclaimed_blocks() > 0 && lingering >= room().into()
    }

    /// Whether to invite one more worker.
    pub fn recruit(&self, workers: usize) -> bool {
        let wanted = workers.min(self.launch.config.grid.volume().try_into().unwrap_or(usize::MAX));
        let one_more = |recruited| (recruited < wanted).then_some(recruited + 1);
        self.recruited.fetch_update(Relaxed, Relaxed, one_more).is_ok()
    }

    pub fn frame(&self, block: Dim3, rank: Option<u32>, location: Location) -> Frame {
        let Launch { kernel, config, .. } = self.launch;
        let index =
            |rank: u32| ThreadIndex { block, thread: config.block.coordinates(rank.into()) };
        Frame { kernel, config, location, thread: rank.map(index) }
    }

    pub fn ancestry(&self) -> Ancestry {
        self.origin.ancestry(self.origin.depth())
    }
}
