//! Streams, the legacy stream's implicit order, and waiting.
//!
//! Work in the legacy stream follows earlier work in blocking streams, and precedes their later
//! work. Engines know nothing of that: the edges are spelled out here with two events, and only
//! where the program changes between the two kinds of stream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::events::EventState;
use super::graph::Work;
use super::handles::Handles;
use super::order::{Point, Progress, Unawaited};
use super::thread::OwnStream;
use super::{Failure, Outcome, Runtime, check_flags, thread};
use crate::{Command, Engine, Error, Event, Launch, Stream, Target};

/// `cudaStream_t`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct StreamHandle(pub u64);

impl StreamHandle {
    pub const NULL: Self = Self(0);
    pub const LEGACY: Self = Self(1);
    pub const PER_THREAD: Self = Self(2);
    pub const NON_BLOCKING: u32 = 1;
    /// The least and the greatest.
    pub const PRIORITIES: [i32; 2] = [0, -5];

    /// What the handle means in a file built with a per-thread default stream.
    pub fn or_per_thread(self) -> Self {
        if self == Self::NULL { Self::PER_THREAD } else { self }
    }
}

/// A function of the program's, with its argument.
#[derive(Clone, Copy)]
pub struct HostCall {
    pub function: extern "C" fn(u64),
    pub data: u64,
}

pub struct StreamState {
    pub id: u64,
    pub flags: u32,
    pub priority: i32,
    /// Hints that change no result, by `cudaLaunchAttributeID`.
    pub attributes: BTreeMap<u32, [u64; 8]>,
    /// The legacy stream's ticket that this stream already follows.
    follows_legacy: u64,
}

pub(super) struct Queues {
    pub streams: Handles<StreamState>,
    pub events: Handles<EventState>,
    pub progress: Progress,
    pub ticket: u64,
    /// Blocking streams with work that the legacy stream does not follow yet.
    ahead_of_legacy: rustc_hash::FxHashMap<Stream, Point>,
    /// The ticket of the legacy stream's last work, and of the last that `legacy_event` covers.
    legacy_ticket: u64,
    legacy_event_ticket: u64,
    legacy_event: Event,
    join_event: Event,
}

const LEGACY_ID: u64 = 0;

impl StreamState {
    fn new(id: u64, flags: u32, priority: i32) -> Self {
        Self { id, flags, priority, attributes: BTreeMap::new(), follows_legacy: 0 }
    }

    pub(super) fn is_blocking(&self) -> bool {
        self.flags & StreamHandle::NON_BLOCKING == 0
    }
}

impl Queues {
    pub fn new(engine: &dyn Engine) -> Result<Self, Error> {
        let mut streams = Handles::new("stream", Error::INVALID_RESOURCE_HANDLE);
        streams.insert(Stream::LEGACY.0, StreamState::new(LEGACY_ID, 0, 0));
        Ok(Self {
            streams,
            events: Handles::new("event", Error::INVALID_RESOURCE_HANDLE),
            progress: Progress::default(),
            ticket: 0,
            ahead_of_legacy: Default::default(),
            legacy_ticket: 0,
            legacy_event_ticket: 0,
            legacy_event: engine.create_event(false)?,
            join_event: engine.create_event(false)?,
        })
    }

    /// Makes what comes next in `stream` follow all that it implicitly must. Gives the stream's id.
    fn order(&mut self, engine: &dyn Engine, stream: Stream) -> Outcome<u64> {
        let state = self.streams.get_mut(stream.0)?;
        let id = state.id;
        if stream == Stream::LEGACY {
            if !self.ahead_of_legacy.is_empty() {
                for (ahead, point) in std::mem::take(&mut self.ahead_of_legacy) {
                    self.join_to_legacy(engine, ahead, point)?;
                }
            }
        } else if state.is_blocking() && state.follows_legacy < self.legacy_ticket {
            state.follows_legacy = self.legacy_ticket;
            self.mark_legacy(engine)?;
            engine.enqueue(stream, Command::Wait(self.legacy_event))?;
            self.progress.follow(id, Point { stream: LEGACY_ID, ticket: self.legacy_ticket });
        }
        Ok(id)
    }

    fn mark_legacy(&mut self, engine: &dyn Engine) -> Outcome {
        if self.legacy_event_ticket < self.legacy_ticket {
            self.legacy_event_ticket = self.legacy_ticket;
            engine.enqueue(Stream::LEGACY, Command::Record(self.legacy_event))?;
        }
        Ok(())
    }

    fn join_to_legacy(&mut self, engine: &dyn Engine, ahead: Stream, point: Point) -> Outcome {
        // Marked first, or other blocking streams would come to wait for `ahead` too.
        self.mark_legacy(engine)?;
        engine.enqueue(ahead, Command::Record(self.join_event))?;
        engine.enqueue(Stream::LEGACY, Command::Wait(self.join_event))?;
        self.progress.follow(LEGACY_ID, point);
        Ok(())
    }

    /// Notes a command that the engine has.
    fn advance(&mut self, stream: Stream, id: u64) -> Point {
        self.ticket += 1;
        let point = Point { stream: id, ticket: self.ticket };
        if stream == Stream::LEGACY {
            self.legacy_ticket = self.ticket;
        } else if self.streams.get(stream.0).is_ok_and(StreamState::is_blocking) {
            self.ahead_of_legacy.insert(stream, point);
        }
        point
    }

    /// Notes that the program has waited for the whole device, as it was at `ticket`.
    fn reach_everywhere(&mut self, ticket: u64) {
        self.progress.reach_everywhere(ticket);
        self.ahead_of_legacy.retain(|_, point| point.ticket > ticket);
        if self.legacy_ticket <= ticket {
            self.legacy_ticket = 0;
        }
    }
}

impl Runtime {
    pub fn create_stream(&self, flags: u32, priority: i32) -> Outcome<StreamHandle> {
        check_flags(flags, StreamHandle::NON_BLOCKING)?;
        let [least, greatest] = StreamHandle::PRIORITIES;
        let priority = priority.clamp(greatest, least);
        let stream = self.engine.create_stream(flags == 0, priority)?;
        let mut queues = self.queues.lock();
        queues.ticket += 1;
        let state = StreamState::new(queues.ticket, flags, priority);
        queues.streams.insert(stream.0, state);
        Ok(StreamHandle(stream.0))
    }

    pub fn destroy_stream(&self, handle: StreamHandle) -> Outcome {
        if handle.0 <= StreamHandle::PER_THREAD.0 {
            let reason = "a default stream cannot be destroyed";
            return Err(Failure::misuse(Error::INVALID_RESOURCE_HANDLE, reason));
        }
        let stream = Stream(handle.0);
        let mut queues = self.queues.lock();
        queues.streams.remove(stream.0)?;
        if let Some(point) = queues.ahead_of_legacy.remove(&stream) {
            queues.join_to_legacy(&*self.engine, stream, point)?;
        }
        drop(queues);
        self.engine.destroy_stream(stream);
        Ok(())
    }

    /// The engine's stream that a handle names. It may be dead.
    pub(super) fn resolve(&self, handle: StreamHandle) -> Outcome<Stream> {
        match handle {
            StreamHandle::NULL | StreamHandle::LEGACY => Ok(Stream::LEGACY),
            StreamHandle::PER_THREAD => self.own_stream(),
            StreamHandle(other) => Ok(Stream(other)),
        }
    }

    fn own_stream(&self) -> Outcome<Stream> {
        // A reset of the device destroys it, and its handle may then be given out again.
        let is_live = |own: &OwnStream| {
            self.queues.lock().streams.get(own.stream.0).is_ok_and(|state| state.id == own.id)
        };
        if let Some(own) = thread::own_stream().filter(is_live) {
            return Ok(own.stream);
        }
        for orphan in thread::take_orphaned_streams().into_iter().filter(is_live) {
            self.destroy_stream(StreamHandle(orphan.stream.0))?;
        }
        let handle = self.create_stream(0, 0)?;
        let (stream, id) = (Stream(handle.0), self.with_stream(handle, |state| state.id)?);
        thread::set_own_stream(OwnStream { stream, id });
        Ok(stream)
    }

    pub fn with_stream<T>(
        &self,
        handle: StreamHandle,
        use_state: impl FnOnce(&mut StreamState) -> T,
    ) -> Outcome<T> {
        let stream = self.resolve(handle)?;
        Ok(use_state(self.queues.lock().streams.get_mut(stream.0)?))
    }

    /// Queues a command, in the order that CUDA promises.
    pub(super) fn enqueue(&self, stream: Stream, command: Command) -> Outcome<Point> {
        let id = self.queues.lock().order(&*self.engine, stream)?;
        let launch = match &command {
            Command::Launch(launch) => Some((launch.kernel, launch.config, launch.site)),
            _ => None,
        };
        let tells_the_host = matches!(command, Command::HostFunction(_));
        self.engine.enqueue(stream, command)?;
        // Only now, so that another thread which sees the command here finds it in the engine.
        let mut queues = self.queues.lock();
        let point = queues.advance(stream, id);
        if let Some((kernel, config, site)) = launch {
            queues.progress.launched(id, Unawaited { kernel, config, site, ticket: point.ticket });
        } else if tells_the_host {
            queues.progress.reach(point);
        }
        Ok(point)
    }

    /// Carries out what an asynchronous call of the program asks for.
    pub fn submit(&self, handle: StreamHandle, work: Work) -> Outcome {
        let stream = self.resolve(handle)?;
        if self.is_captured(stream)? {
            self.capture(stream, work)
        } else {
            self.perform(stream, work)
        }
    }

    /// As [`Self::submit`], without making a node that is not needed.
    pub fn launch(&self, handle: StreamHandle, launch: Launch) -> Outcome {
        let stream = self.resolve(handle)?;
        match self.is_captured(stream)? {
            true => self.capture(stream, Work::kernel(launch)),
            false => self.enqueue(stream, Command::Launch(launch)).map(drop),
        }
    }

    /// A command that calls the program's `function`, after printing what earlier kernels printed.
    pub(super) fn host_function(&self, function: impl Fn() + Send + Sync + 'static) -> Command {
        let context = self.context;
        Command::HostFunction(Arc::new(move || {
            context.output.flush();
            thread::run_host_function(&function);
        }))
    }

    /// Unlike a host function, a callback also runs after a fault, and is told of it.
    pub fn add_callback(
        &self,
        handle: StreamHandle,
        callback: impl Fn(Error) + Send + Sync + 'static,
    ) -> Outcome {
        let stream = self.resolve(handle)?;
        self.refuse_during_capture(stream, "a callback cannot be added")?;
        let callback = Callback { context: self.context, function: Some(callback).into() };
        self.enqueue(stream, self.host_function(move || callback.run(Error::SUCCESS))).map(drop)
    }

    pub fn synchronize_device(&self) -> Outcome {
        self.refuse_during_any_capture("the whole device cannot be waited for")?;
        self.await_device()
    }

    pub(super) fn await_device(&self) -> Outcome {
        let unused = self.take_idle_graph_memory(false);
        let ticket = self.queues.lock().ticket;
        self.engine.synchronize(Target::Device)?;
        self.release_ordered_frees();
        self.retire_all(unused);
        let verdict = self.after_waiting();
        self.queues.lock().reach_everywhere(ticket);
        verdict
    }

    pub fn synchronize_stream(&self, handle: StreamHandle) -> Outcome {
        self.await_stream(self.resolve(handle)?, Patience::Wait)
    }

    pub fn query_stream(&self, handle: StreamHandle) -> Outcome {
        self.await_stream(self.resolve(handle)?, Patience::Ask)
    }

    pub(super) fn await_stream(&self, stream: Stream, patience: Patience) -> Outcome {
        self.refuse_during_capture(stream, "the host cannot wait for it")?;
        let mut queues = self.queues.lock();
        let point = Point { stream: queues.order(&*self.engine, stream)?, ticket: queues.ticket };
        drop(queues);
        self.await_point(Target::Stream(stream), Some(point), patience)
    }

    pub(super) fn await_point(
        &self,
        target: Target,
        point: Option<Point>,
        patience: Patience,
    ) -> Outcome {
        match patience {
            Patience::Wait => self.engine.synchronize(target)?,
            Patience::Ask if self.engine.is_complete(target)? => {}
            Patience::Ask => return Err(Error::NOT_READY.into()),
        }
        let verdict = self.after_waiting();
        point.into_iter().for_each(|point| self.queues.lock().progress.reach(point));
        verdict
    }

    /// Shows the program what the device has printed, and how it has failed.
    fn after_waiting(&self) -> Outcome {
        self.flush_output();
        if let Some(error) = self.context.fault() {
            self.fault_is_visible.store(true, Ordering::Release);
            return Err(error.into());
        }
        self.context.take_deferred().map_or(Ok(()), |error| Err(error.into()))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Patience {
    Wait,
    Ask,
}

/// Runs once: when its turn comes, or when the engine drops it because of a fault.
struct Callback<F: Fn(Error)> {
    context: &'static crate::Context,
    function: parking_lot::Mutex<Option<F>>,
}

impl<F: Fn(Error)> Callback<F> {
    fn run(&self, status: Error) {
        if let Some(function) = self.function.lock().take() {
            thread::run_host_function(|| function(status));
        }
    }
}

impl<F: Fn(Error)> Drop for Callback<F> {
    fn drop(&mut self) {
        if let Some(error) = self.context.fault() {
            self.run(error);
        }
    }
}
