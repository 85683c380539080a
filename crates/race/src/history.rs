//! Hands out ticks, and remembers whose the latest ones are, for reports.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use warpnest_runtime::{Ancestry, Kernel, LaunchConfig, Site, Stream};

use crate::cell::TICKS;
use crate::{Lines, TICKS_PER_BLOCK};

const MOST_ENTRIES: usize = 1 << 17;

/// Something that accesses memory.
pub enum Actor {
    Grid(GridActor),
    /// `what` is "copy" or "fill". The stream is the host's, also for one that device code queued.
    Transfer {
        what: &'static str,
        site: Site,
        stream: Stream,
    },
}

pub struct GridActor {
    pub kernel: &'static Kernel,
    pub config: LaunchConfig,
    pub lines: &'static Lines,
    /// The host's stream that its launch tree is in.
    pub stream: Stream,
    pub ancestry: Box<dyn Fn() -> Ancestry + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct History(Mutex<State>);

#[derive(Default)]
struct State {
    /// Tick 0 is that of an empty cell.
    last_tick: u64,
    entries: VecDeque<Entry>,
}

struct Entry {
    first_tick: u64,
    actor: Arc<Actor>,
    /// Unless the ticks are shared out among all the grid's blocks.
    block: Option<u64>,
}

impl History {
    /// Once ticks have run out, the range is one that others have too.
    pub fn reserve(&self, count: u64, actor: &Arc<Actor>, block: Option<u64>) -> Range<u64> {
        let mut state = self.0.lock();
        let first_tick = state.last_tick + 1;
        state.last_tick = state.last_tick.saturating_add(count).min(TICKS);
        if state.last_tick == TICKS {
            return TICKS - TICKS_PER_BLOCK..TICKS;
        }
        if state.entries.len() == MOST_ENTRIES {
            state.entries.pop_front();
        }
        state.entries.push_back(Entry { first_tick, actor: actor.clone(), block });
        first_tick..first_tick + count
    }

    pub fn has_run_out(&self) -> bool {
        self.0.lock().last_tick == TICKS
    }

    /// The actor and the index of the block, unless they have been forgotten.
    pub fn find(&self, tick: u64) -> Option<(Arc<Actor>, u64)> {
        let state = self.0.lock();
        let later = state.entries.partition_point(|entry| entry.first_tick <= tick);
        let entry = &state.entries[later.checked_sub(1)?];
        let block = entry.block.unwrap_or((tick - entry.first_tick) / TICKS_PER_BLOCK);
        Some((entry.actor.clone(), block))
    }
}
