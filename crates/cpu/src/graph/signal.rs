//! One record of an event: it fires once, when its stream gets there.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use warpnest_race::Clock;

use super::Ticket;
use crate::pool::spin;

#[derive(Default)]
pub struct Signal {
    fired: OnceLock<(Instant, Clock)>,
    waiting: Mutex<Vec<Ticket>>,
    bell: Condvar,
}

impl Signal {
    /// Gives the waits that are now complete.
    pub fn fire(&self, known: Clock) -> Vec<Ticket> {
        let mut waiting = self.waiting.lock();
        self.fired.get_or_init(|| (Instant::now(), known));
        self.bell.notify_all();
        std::mem::take(&mut waiting)
    }

    pub fn fired(&self) -> Option<Instant> {
        self.fired.get().map(|&(time, _)| time)
    }

    /// What happened before it fired.
    pub fn known(&self) -> Clock {
        self.fired.get().map(|(_, known)| known.clone()).unwrap_or_default()
    }

    /// Keeps a wait's ticket for [`Self::fire`], or hands it back if that has happened.
    pub fn hold(&self, ticket: Ticket) -> Option<Ticket> {
        let mut waiting = self.waiting.lock();
        if self.fired().is_some() {
            return Some(ticket);
        }
        waiting.push(ticket);
        None
    }

    /// Blocks a host thread. False if the time ran out.
    pub fn wait(&self, timeout: Duration) -> bool {
        if spin(|| self.fired()).is_none() {
            self.bell.wait_while_for(&mut self.waiting.lock(), |_| self.fired().is_none(), timeout);
        }
        self.fired().is_some()
    }
}
