//! Which launches the program has not waited for, directly or through events.
//!
//! This follows the program's calls and not the engine's progress, so it is the same in every run.
//! It may count a launch as waited for when it is not, and never the reverse.

use rustc_hash::FxHashMap;

use crate::{HostSite, Kernel, LaunchConfig};

/// A moment in a stream. Tickets rise with each command, across all streams.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// Unlike a handle, a stream's id is never used again.
    pub stream: u64,
    pub ticket: u64,
}

#[derive(Clone, Copy)]
pub struct Unawaited {
    pub kernel: &'static Kernel,
    pub config: LaunchConfig,
    pub site: HostSite,
    pub ticket: u64,
}

#[derive(Default)]
pub struct Progress {
    streams: FxHashMap<u64, Outstanding>,
}

#[derive(Default)]
struct Outstanding {
    last_launch: Option<Unawaited>,
    /// The ticket up to which each other stream comes before this one's end.
    follows: FxHashMap<u64, u64>,
}

impl Progress {
    pub fn launched(&mut self, stream: u64, launch: Unawaited) {
        self.streams.entry(stream).or_default().last_launch = Some(launch);
    }

    pub fn follow(&mut self, stream: u64, earlier: Point) {
        if stream != earlier.stream && self.streams.contains_key(&earlier.stream) {
            let ticket = self.streams.entry(stream).or_default().follows.entry(earlier.stream);
            let ticket = ticket.or_default();
            *ticket = earlier.ticket.max(*ticket);
        }
    }

    /// The program has waited for `point`.
    pub fn reach(&mut self, point: Point) {
        let mut others = Vec::new();
        let mut next = Some(point);
        while let Some(Point { stream, ticket }) = next {
            if let Some(outstanding) = self.streams.get_mut(&stream) {
                let follows = outstanding.follows.drain();
                others.extend(follows.map(|(stream, ticket)| Point { stream, ticket }));
                if outstanding.last_launch.is_none_or(|launch| launch.ticket <= ticket) {
                    self.streams.remove(&stream);
                }
            }
            next = others.pop();
        }
    }

    /// The program has waited for the whole device.
    pub fn reach_everywhere(&mut self, ticket: u64) {
        let is_later = |launch: Unawaited| launch.ticket > ticket;
        self.streams.retain(|_, outstanding| outstanding.last_launch.is_some_and(is_later));
    }

    /// Each stream's last launch if it was not waited for, the oldest first.
    pub fn unawaited(&self) -> Vec<Unawaited> {
        let mut launches: Vec<_> = self.streams.values().filter_map(|s| s.last_launch).collect();
        launches.sort_by_key(|launch| launch.ticket);
        launches
    }
}
