//! Launching a graph.
//!
//! Its nodes go into the stream one after another, which CUDA allows since it promises no
//! concurrency. With `--check all` each has a stream of its own, so that a missing edge is a race.

use smallvec::SmallVec;

use super::executable::Executable;
use super::{ExecutableHandle, Work};
use crate::api::{Failure, Outcome, Runtime, StreamHandle};
use crate::{Check, Command, Error, Stream};

/// `cudaGraphInstantiateFlagAutoFreeOnLaunch`
const AUTO_FREE_ON_LAUNCH: u64 = 1;

/// A node as a launch finds it. In a list, each comes after its dependencies.
pub(super) struct Item {
    pub index: usize,
    pub dependencies: SmallVec<[usize; 2]>,
    pub work: Work,
    pub bodies: Vec<Vec<Item>>,
}

impl Runtime {
    pub fn launch_graph(&self, handle: ExecutableHandle, stream: StreamHandle) -> Outcome {
        let stream = self.resolve(stream)?;
        self.refuse_during_capture(stream, "a graph cannot be launched")?;
        let graphs = self.graphs();
        let &Executable { ref plan, flags, finished } = graphs.executables.get(handle.0)?;
        let items = plan.items();
        drop(graphs);
        let is_held =
            |item: &Item| matches!(&item.work, Work::Allocate(memory) if memory.is_live());
        if flags & AUTO_FREE_ON_LAUNCH == 0 && items.iter().any(is_held) {
            return Err(Failure::misuse(
                Error::INVALID_VALUE,
                "what its last launch allocated is not freed",
            ));
        }
        self.enqueue(stream, Command::Wait(finished))?;
        self.reset_conditions(stream, &items)?;
        self.perform_all(stream, &items)?;
        self.enqueue(stream, Command::Record(finished)).map(drop)
    }

    pub(super) fn perform_all(&self, stream: Stream, items: &[Item]) -> Outcome {
        if self.context.settings.check == Check::All {
            return self.perform_side_by_side(stream, items);
        }
        items.iter().try_for_each(|item| self.perform_item(stream, item))
    }

    fn perform_side_by_side(&self, stream: Stream, items: &[Item]) -> Outcome {
        // The event at an item's index follows that item; the last is the start.
        let events =
            (0..=items.len()).map(|_| self.create_event(0)).collect::<Outcome<Vec<_>>>()?;
        let start = events[items.len()];
        self.record_in(stream, start)?;
        for item in items {
            let own = Stream(self.create_stream(StreamHandle::NON_BLOCKING, 0)?.0);
            self.wait_in(own, start)?;
            item.dependencies.iter().try_for_each(|&earlier| self.wait_in(own, events[earlier]))?;
            self.perform_item(own, item)?;
            self.record_in(own, events[item.index])?;
            self.destroy_stream(StreamHandle(own.0))?;
        }
        events.into_iter().try_for_each(|event| {
            self.wait_in(stream, event)?;
            self.destroy_event(event)
        })
    }

    fn perform_item(&self, stream: Stream, item: &Item) -> Outcome {
        match &item.work {
            Work::Conditional(node) => self.decide(stream, node, &item.bodies),
            Work::Child(_) => self.perform_all(stream, &item.bodies[0]),
            other => self.perform(stream, other.clone()),
        }
    }

    /// Queues the work in a stream that is not being captured.
    pub(in crate::api) fn perform(&self, stream: Stream, work: Work) -> Outcome {
        let command = match work {
            Work::Kernel(node) => Command::Launch(node.launch.clone()),
            Work::Fill(fill) => Command::Fill(fill),
            Work::Host(call) => self.host_function(move || (call.function)(call.data)),
            Work::Copy(transfer) => return self.start_copy(stream, transfer),
            Work::Wait(event) => return self.wait_in(stream, event),
            Work::Record(event) => return self.record_in(stream, event),
            Work::Free(address) => return self.free_graph_memory(address).map(drop),
            Work::Allocate(memory) => {
                memory.come_to_life();
                return Ok(());
            }
            Work::Child(_) | Work::Conditional(_) | Work::Empty => {
                return self.queues.lock().streams.get(stream.0).map(drop);
            }
        };
        self.enqueue(stream, command).map(drop)
    }
}
