//! Times the commands that go straight to the driver, if a timeline is wanted.

use std::collections::VecDeque;

use parking_lot::Mutex;
use warpnest_runtime::timeline::{Span, Timeline, Work};
use warpnest_runtime::{Command, Event, Result, Stream, Target};

use crate::driver::stream;

pub struct Stopwatch {
    timeline: &'static Timeline,
    /// An event, and its time on the timeline.
    origin: (Event, u64),
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    grids: u64,
    /// Each with the events before and after it.
    running: VecDeque<(Span, [Event; 2])>,
}

impl Stopwatch {
    pub fn new(timeline: &'static Timeline, helper: Stream) -> Result<Self> {
        let event = mark(helper)?;
        stream::synchronize(Target::Event(event))?;
        Ok(Self { timeline, origin: (event, timeline.now()), state: Mutex::default() })
    }

    /// A number for a grid that the host launches. The device's own are far higher.
    pub fn new_grid(&self) -> u64 {
        let mut state = self.state.lock();
        state.grids += 1;
        state.grids
    }

    pub fn time(
        &self,
        on: Stream,
        command: Command,
        issue: impl FnOnce(Command) -> Result,
    ) -> Result {
        let (work, site) = match &command {
            Command::Launch(launch) => {
                let (kernel, config) = (launch.kernel, launch.config);
                (Work::Grid { id: self.new_grid(), kernel, config, parent: None }, launch.site)
            }
            Command::Copy(copy) => (Work::Copy { bytes: copy.extent.bytes() }, copy.site),
            Command::Fill(fill) => (Work::Fill { bytes: fill.extent.bytes() }, fill.site),
            _ => return issue(command),
        };
        let start = mark(on)?;
        issue(command)?;
        let span = Span { work, stream: on, site, start: 0, end: 0 };
        let end = mark(on)?;
        self.state.lock().running.push_back((span, [start, end]));
        self.collect()
    }

    /// Records the oldest commands, as far as they are complete.
    pub fn collect(&self) -> Result {
        let (mut state, (origin, origin_time)) = (self.state.lock(), self.origin);
        while let Some(&(ref span, events)) = state.running.front() {
            if !stream::is_reached(events[1])? {
                break;
            }
            let time = |event| {
                stream::elapsed(origin, event).map(|ms| origin_time + (f64::from(ms) * 1e6) as u64)
            };
            self.timeline.record(Span {
                start: time(events[0])?,
                end: time(events[1])?,
                ..span.clone()
            });
            state.running.pop_front();
            events.into_iter().try_for_each(stream::destroy_event)?;
        }
        Ok(())
    }
}

fn mark(on: Stream) -> Result<Event> {
    let event = stream::create_event(true)?;
    stream::record(on, event).map(|()| event)
}
