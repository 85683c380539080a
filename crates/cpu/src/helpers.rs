//! Threads for what would hold a worker up: host functions, and generating code.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::worker::spawn;

/// A helper with nothing to do ends after this long.
const LINGER: Duration = Duration::from_secs(1);

type Errand = Box<dyn FnOnce() + Send>;

pub struct Helpers {
    name: &'static str,
    most: usize,
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    errands: VecDeque<Errand>,
    threads: usize,
    idle: usize,
}

impl Helpers {
    pub fn new(name: &'static str, most: usize) -> Self {
        Self { name, most, state: Mutex::default(), arrived: Condvar::new() }
    }

    pub fn run(&'static self, errand: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        state.errands.push_back(Box::new(errand));
        if state.errands.len() <= state.idle {
            self.arrived.notify_one();
        } else if state.threads < self.most {
            state.threads += 1;
            drop(state);
            if spawn(self.name, || self.serve(LINGER)).is_err() {
                self.serve(Duration::ZERO);
            }
        }
    }

    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.errands.is_empty() && state.idle == state.threads
    }

    fn serve(&self, linger: Duration) {
        let mut state = self.state.lock();
        while let Some(errand) = state.errands.pop_front() {
            MutexGuard::unlocked(&mut state, errand);
            state.idle += 1;
            self.arrived.wait_while_for(&mut state, |state| state.errands.is_empty(), linger);
            state.idle -= 1;
        }
        state.threads -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn an_errand_that_blocks_does_not_hold_up_the_next() {
        let helpers = Box::leak(Box::new(Helpers::new("test", 2)));
        let (release, released) = channel();
        let (finish, finished) = channel();
        helpers.run(move || finish.send(released.recv()).unwrap());
        helpers.run(move || release.send(7).unwrap());
        assert_eq!(finished.recv(), Ok(Ok(7)));
    }
}
