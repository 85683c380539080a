//! Events.

use super::graph::Work;
use super::progress::Point;
use super::waiting::Patience;
use super::{Failure, Outcome, Runtime, StreamHandle, check_flags};
use crate::{Command, Error, Event, Stream, Target};

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// A flag of recording and of waiting, during capture: the event gets a node of its own.
const EXTERNAL: u32 = 1;

pub(super) struct EventState {
    timing: bool,
    recorded: Option<Point>,
}

impl Runtime {
    pub fn create_event(&self, flags: u32) -> Outcome<Event> {
        check_flags(flags, BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS)?;
        let timing = flags & DISABLE_TIMING == 0;
        if timing && flags & INTERPROCESS != 0 {
            return Err(Failure::invalid("`cudaEventInterprocess` needs `cudaEventDisableTiming`"));
        }
        let event = self.engine.create_event(timing)?;
        self.queues.lock().events.insert(event.0, EventState { timing, recorded: None });
        Ok(event)
    }

    pub fn destroy_event(&self, event: Event) -> Outcome {
        self.queues.lock().events.remove(event.0)?;
        self.forget_captured(event);
        self.engine.destroy_event(event);
        Ok(())
    }

    pub fn record_event(&self, event: Event, handle: StreamHandle, flags: u32) -> Outcome {
        check_flags(flags, EXTERNAL)?;
        self.queues.lock().events.get(event.0)?;
        let stream = self.resolve(handle)?;
        if flags == EXTERNAL {
            self.capture(stream, Work::Record(event))
        } else if self.capture_record(stream, event)? {
            Ok(())
        } else {
            self.record_in(stream, event)
        }
    }

    pub(super) fn record_in(&self, stream: Stream, event: Event) -> Outcome {
        self.queues.lock().events.get(event.0)?;
        let point = self.enqueue(stream, Command::Record(event))?;
        self.queues.lock().events.get_mut(event.0)?.recorded = Some(point);
        Ok(())
    }

    pub fn wait_for_event(&self, handle: StreamHandle, event: Event, flags: u32) -> Outcome {
        check_flags(flags, EXTERNAL)?;
        let was_recorded = self.queues.lock().events.get(event.0)?.recorded.is_some();
        let stream = self.resolve(handle)?;
        if flags == EXTERNAL {
            self.capture(stream, Work::Wait(event))
        } else if self.capture_wait(stream, event, was_recorded)? {
            Ok(())
        } else {
            self.wait_in(stream, event)
        }
    }

    pub(super) fn wait_in(&self, stream: Stream, event: Event) -> Outcome {
        let recorded = self.queues.lock().events.get(event.0)?.recorded;
        let point = self.enqueue(stream, Command::Wait(event))?;
        if let Some(recorded) = recorded {
            self.queues.lock().progress.follow(point.stream, recorded);
        }
        Ok(())
    }

    pub fn synchronize_event(&self, event: Event) -> Outcome {
        self.await_event(event, Patience::Wait)
    }

    pub fn query_event(&self, event: Event) -> Outcome {
        self.await_event(event, Patience::Ask)
    }

    fn await_event(&self, event: Event, patience: Patience) -> Outcome {
        let recorded = self.queues.lock().events.get(event.0)?.recorded;
        self.refuse_captured_event(event)?;
        self.await_point(Target::Event(event), recorded, patience)
    }

    /// In milliseconds.
    pub fn elapsed_time(&self, start: Event, end: Event) -> Outcome<f32> {
        for (event, which) in [(start, "first"), (end, "second")] {
            let lack = match self.queues.lock().events.get(event.0)? {
                EventState { timing: false, .. } => "was created with `cudaEventDisableTiming`",
                EventState { recorded: None, .. } => "was never recorded",
                _ => continue,
            };
            let reason = format!("the {which} event {lack}");
            return Err(Failure::misuse(Error::INVALID_RESOURCE_HANDLE, reason));
        }
        self.query_event(start)?;
        self.query_event(end)?;
        Ok(if start == end { 0.0 } else { self.engine.elapsed(start, end)? })
    }
}
