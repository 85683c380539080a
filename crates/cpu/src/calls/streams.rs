//! Streams and events in device code. Their handles belong to the grid that made them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use warpnest_ir::DeviceCall;
use warpnest_runtime::{Error, Incident};

use super::{BlockHost, Caller, Refusal, Result};
use crate::children::Destination;
use crate::graph::{Handle, Signal, Task, Work};

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const TAIL_LAUNCH: u64 = 3;
const FIRE_AND_FORGET: u64 = 4;

const NON_BLOCKING: u64 = 1;
const BLOCKING_SYNC: u64 = 1;
const DISABLE_TIMING: u64 = 2;

/// No handle is used twice, or is ever the host's.
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1 << 56);

impl Caller<'_, '_, '_> {
    pub(super) fn destination(&mut self, function: DeviceCall, stream: u64) -> Result<Destination> {
        Ok(match stream {
            0 | LEGACY => Destination::Implicit,
            PER_THREAD => Destination::PerThread(self.rank),
            TAIL_LAUNCH => Destination::Tail,
            FIRE_AND_FORGET => Destination::FireAndForget,
            _ => match self.handle(stream) {
                Some(Handle::Stream(stream)) => Destination::Named(stream),
                _ => return Err(self.unknown(function, "stream")),
            },
        })
    }

    pub(super) fn queue(&mut self, to: Destination, work: Work) {
        let BlockHost { cpu, grid, block, children, races, .. } = self.host;
        let origin = children.origin(grid, *block, self.rank, self.call.site());
        let notes = grid.notes.as_ref().map(|notes| {
            let detector = cpu.detector.as_ref().zip(races.as_mut());
            let known = detector.map(|(detector, races)| races.before_launch(detector, self.rank));
            cpu.child_notes(notes, known.unwrap_or_default())
        });
        children.queue(cpu, grid, to, Task { work, origin, family: None, notes });
    }

    pub(super) fn create_stream(&mut self) -> Result {
        if self.arg(1) > NON_BLOCKING {
            let incident = Incident::bad_flags(DeviceCall::StreamCreateWithFlags);
            return Err(self.refuse(incident, Error::INVALID_VALUE));
        }
        self.create(Handle::Stream(Arc::default()))
    }

    pub(super) fn create_event(&mut self) -> Result {
        if self.arg(1) & !BLOCKING_SYNC != DISABLE_TIMING {
            let incident = Incident::bad_flags(DeviceCall::EventCreateWithFlags);
            return Err(self.refuse(incident, Error::INVALID_VALUE));
        }
        self.create(Handle::Event(None))
    }

    fn create(&mut self, what: Handle) -> Result {
        let handle = NEXT_HANDLE.fetch_add(1, Relaxed);
        self.host.grid.shared().handles.insert(handle, what);
        self.write(self.arg(0), &handle.to_le_bytes())
    }

    pub(super) fn destroy_handle(&mut self, function: DeviceCall) -> Result {
        let handle = self.arg(0);
        match (function, self.handle(handle)) {
            (DeviceCall::StreamDestroy, Some(Handle::Stream(_)))
            | (DeviceCall::EventDestroy, Some(Handle::Event(_))) => {
                self.host.grid.shared().handles.remove(&handle);
                Ok(())
            }
            (DeviceCall::StreamDestroy, _) => Err(self.unknown(function, "stream")),
            _ => Err(self.unknown(function, "event")),
        }
    }

    pub(super) fn record_event(&mut self) -> Result {
        let (function, event) = (DeviceCall::EventRecord, self.arg(0));
        self.latest_record(function, event)?;
        let stream = self.ordered_destination(function, self.arg(1))?;
        let signal = Arc::<Signal>::default();
        self.queue(stream, Work::Record(signal.clone()));
        self.host.grid.shared().handles.insert(event, Handle::Event(Some(signal)));
        Ok(())
    }

    pub(super) fn wait_for_event(&mut self) -> Result {
        let function = DeviceCall::StreamWaitEvent;
        let stream = self.ordered_destination(function, self.arg(0))?;
        if let Some(signal) = self.latest_record(function, self.arg(1))? {
            self.queue(stream, Work::Wait(signal));
        }
        Ok(())
    }

    fn latest_record(&mut self, function: DeviceCall, event: u64) -> Result<Option<Arc<Signal>>> {
        match self.handle(event) {
            Some(Handle::Event(record)) => Ok(record),
            _ => Err(self.unknown(function, "event")),
        }
    }

    fn ordered_destination(&mut self, function: DeviceCall, stream: u64) -> Result<Destination> {
        if let TAIL_LAUNCH | FIRE_AND_FORGET = stream {
            return Err(
                self.misuse(function, "the tail and fire-and-forget streams take no events")
            );
        }
        self.destination(function, stream)
    }

    fn handle(&self, handle: u64) -> Option<Handle> {
        self.host.grid.shared().handles.get(&handle).cloned()
    }

    fn unknown(&mut self, function: DeviceCall, what: &str) -> Refusal {
        self.misuse(function, format!("this grid did not create the {what}, or has destroyed it"))
    }
}
