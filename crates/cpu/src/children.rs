//! What one block queues, and the streams that are its own.
//!
//! No stream starts moving while the block that woke it runs: the block hands its jobs to the pool
//! when it ends, waits or polls. CUDA promises no concurrency between a parent and its children.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpnest_runtime::Dim3;

use crate::Cpu;
use crate::graph::{Family, Grid, Job, Origin, Parent, Pending, Stream, Task, Work};

/// Fire-and-forget tasks go to workers in batches of at most this many.
const LARGEST_BATCH: usize = 256;

/// Where device code queues a task.
pub enum Destination {
    /// The block's stream.
    Implicit,
    /// The stream of the thread with this rank.
    PerThread(u32),
    Named(Arc<Stream>),
    FireAndForget,
    Tail,
}

#[derive(Default)]
pub struct Children {
    parent: Option<Arc<Parent>>,
    family: Option<Arc<Family>>,
    implicit: Option<Arc<Stream>>,
    per_thread: FxHashMap<u32, Arc<Stream>>,
    unordered: VecDeque<Task>,
    ready: Vec<Job>,
    /// In this family.
    launches: Pending,
    /// The most that was pending in an earlier one.
    earlier: Pending,
}

impl Children {
    pub fn clear(&mut self) {
        self.parent = None;
    }

    pub fn is_used(&self) -> bool {
        self.parent.is_some()
    }

    /// The origin of what a thread of this block queues.
    pub fn origin(&mut self, grid: &Grid, block: Dim3, rank: u32, site: usize) -> Origin {
        let parent = self.parent.get_or_insert_with(|| Parent::new(grid, block).into()).clone();
        Origin::Thread { parent, rank: rank as u16, site: site as u32 }
    }

    pub fn queue(&mut self, cpu: &Cpu, grid: &Arc<Grid>, to: Destination, mut task: Task) {
        let is_launch = matches!(task.work, Work::Launch(_));
        if let Destination::Tail = to {
            let mut shared = grid.shared();
            shared.held_slots += u64::from(is_launch);
            return shared.tails.push(task);
        }
        if is_launch {
            self.launches.count += 1;
            self.launches.example.get_or_insert_with(|| task.origin.clone());
        }
        task.family =
            Some(self.family.get_or_insert_with(|| Family::new(cpu, grid.clone())).clone());
        let stream = match &to {
            Destination::Implicit => self.implicit.get_or_insert_default(),
            Destination::PerThread(rank) => self.per_thread.entry(*rank).or_default(),
            Destination::Named(stream) => stream,
            Destination::FireAndForget | Destination::Tail => return self.forget(task),
        };
        if stream.push(task) {
            self.ready.push(Job::Stream(stream.clone()));
        }
    }

    fn forget(&mut self, task: Task) {
        self.unordered.push_back(task);
        if self.unordered.len() == LARGEST_BATCH {
            let full =
                std::mem::replace(&mut self.unordered, VecDeque::with_capacity(LARGEST_BATCH));
            self.ready.push(Job::Unordered(full));
        }
    }

    /// Hands over what can run, the latest first. If the block has ended, its grid may hold it back.
    pub fn release(&mut self, grid: &Grid, has_ended: bool, schedule: impl FnMut(Job)) {
        if !self.unordered.is_empty() {
            self.ready.push(Job::Unordered(std::mem::take(&mut self.unordered)));
        }
        if has_ended {
            grid.hold(&mut self.ready, self.launches.count);
        }
        self.ready.drain(..).rev().for_each(schedule);
    }

    /// The block's claim on its family, the launches in it, and the peak of those before it.
    pub fn take_family(&mut self, cpu: &Cpu, grid: &Arc<Grid>) -> (Arc<Family>, Pending, Pending) {
        self.implicit = None;
        self.per_thread.clear();
        let family = self.family.take().unwrap_or_else(|| Family::new(cpu, grid.clone()));
        (family, std::mem::take(&mut self.launches), std::mem::take(&mut self.earlier))
    }

    pub fn note_peak(&mut self, peak: Pending) {
        self.earlier = peak;
    }
}
