//! A queue of tasks that run one at a time, on the host's side or the device's.

use std::collections::VecDeque;

use parking_lot::Mutex;
use warpnest_race::Clock;

use super::Task;

/// An idle stream keeps room for this many tasks.
const KEPT_CAPACITY: usize = 1024;

/// While a stream is busy exactly one party has its turn: a job, or the task that was taken last.
#[derive(Default)]
pub struct Stream(Mutex<State>);

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    busy: bool,
    /// The most launches that were pending under any one task.
    peak: u64,
    /// What happened before the end of the latest task.
    known: Clock,
}

/// What [`Stream::finish`] found.
pub struct Finished {
    /// If so, the caller keeps the turn.
    pub has_more: bool,
    /// By how much the stream's peak of pending launches rose.
    pub rise: u64,
}

impl Stream {
    /// A stream whose turn belongs to a task that is under way.
    pub fn behind_running_task() -> Self {
        Self(Mutex::new(State { busy: true, ..State::default() }))
    }

    /// True if the stream was idle, and the caller now has its turn.
    #[must_use]
    pub fn push(&self, task: Task) -> bool {
        let mut state = self.0.lock();
        if state.tasks.capacity() == 0 {
            // Many device streams only ever hold one launch.
            state.tasks.reserve_exact(1);
        }
        state.tasks.push_back(task);
        !std::mem::replace(&mut state.busy, true)
    }

    /// Puts tasks ahead of all others. The caller has the turn.
    pub fn push_front(&self, tasks: impl DoubleEndedIterator<Item = Task>) {
        let mut state = self.0.lock();
        tasks.rev().for_each(|task| state.tasks.push_front(task));
    }

    /// The caller has the turn, and passes it to the task.
    pub fn take(&self) -> Task {
        let mut state = self.0.lock();
        let mut task = state.tasks.pop_front().expect("a stream with a turn to give has a task");
        if let Some(notes) = &mut task.notes {
            notes.known.join(&state.known);
        }
        task
    }

    /// Ends the turn of a task under which `pending` launches were pending at worst.
    pub fn finish(&self, pending: u64, known: &Clock) -> Finished {
        let mut state = self.0.lock();
        state.known.join(known);
        let rise = pending.saturating_sub(state.peak);
        state.peak += rise;
        state.busy = !state.tasks.is_empty();
        if !state.busy {
            state.tasks.shrink_to(KEPT_CAPACITY);
        }
        Finished { has_more: state.busy, rise }
    }

    /// What happened before its end, if it is idle.
    pub fn if_idle(&self) -> Option<Clock> {
        let state = self.0.lock();
        (!state.busy).then(|| state.known.clone())
    }
}
