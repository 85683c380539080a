//! What ran and when, for the page's launch tree and for `--trace`.
//!
//! It exists only if one of them is asked for. Memory is bounded: the tree folds siblings, the
//! pending count is sampled, and the trace keeps its first spans.

mod pending;
mod trace;
mod tree;

use std::time::Instant;

use parking_lot::Mutex;
use warpnest_ir::Location;
use warpnest_report::Launches;

use crate::{HostSite, Kernel, LaunchConfig, Settings, Stream};

pub struct Timeline {
    origin: Instant,
    state: Mutex<State>,
}

struct State {
    tree: tree::Tree,
    pending: pending::Pending,
    worst_case: Option<u64>,
    trace: Option<trace::Trace>,
}

/// Something that has run. Times are those of [`Timeline::now`].
#[derive(Clone)]
pub struct Span {
    pub work: Work,
    /// The host's stream, also for the descendants of what was launched into it.
    pub stream: Stream,
    /// The host's call that it comes from.
    pub site: HostSite,
    pub start: u64,
    /// For a grid, when its own threads have ended.
    pub end: u64,
}

#[derive(Clone)]
pub enum Work {
    /// `id` is unique in the run.
    Grid {
        id: u64,
        kernel: &'static Kernel,
        config: LaunchConfig,
        parent: Option<Parent>,
    },
    Copy {
        bytes: u64,
    },
    Fill {
        bytes: u64,
    },
}

/// The grid that launched another.
#[derive(Clone)]
pub struct Parent {
    pub id: u64,
    pub kernel: &'static Kernel,
    /// 1 if the host launched the parent.
    pub depth: u32,
    /// Where and when it launched.
    pub location: Location,
    pub time: u64,
}

impl Timeline {
    pub(crate) fn if_wanted(settings: &Settings) -> Option<Self> {
        let ending = settings.report.as_deref().and_then(|path| path.extension());
        let wanted =
            settings.trace.is_some() || ending.is_some_and(|e| e.eq_ignore_ascii_case("html"));
        let trace = settings.trace.clone().map(trace::Trace::new);
        let state = State {
            tree: Default::default(),
            pending: Default::default(),
            worst_case: None,
            trace,
        };
        wanted.then(|| Self { origin: Instant::now(), state: Mutex::new(state) })
    }

    /// Nanoseconds since the runtime started.
    pub fn now(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    /// Spans may come in any order.
    pub fn record(&self, span: Span) {
        let mut state = self.state.lock();
        if let Work::Grid { kernel, config, parent, .. } = &span.work {
            state.tree.add(&span, kernel, *config, parent.as_ref());
            match parent {
                Some(parent) => state.pending.add(parent.time, span.end),
                None => state.pending.cover(span.start, span.end),
            }
        } else if span.site == HostSite::UNKNOWN {
            // The runtime's own work, such as giving variables their first values.
            return;
        }
        if let Some(trace) = &mut state.trace {
            trace.add(span);
        }
    }

    pub(crate) fn note_worst_case(&self, pending: u64) {
        let mut state = self.state.lock();
        state.worst_case = state.worst_case.max(Some(pending));
    }

    pub(crate) fn launches(&self, pending_limit: u64) -> Launches {
        let state = self.state.lock();
        let (pending, step_nanoseconds) = state.pending.samples();
        let (roots, worst_case) = (state.tree.roots(), state.worst_case);
        Launches { roots, pending, step_nanoseconds, pending_limit, worst_case }
    }

    /// Does nothing unless a trace was asked for.
    pub(crate) fn write_trace(&self) -> Result<(), String> {
        self.state.lock().trace.as_mut().map_or(Ok(()), trace::Trace::write)
    }
}
