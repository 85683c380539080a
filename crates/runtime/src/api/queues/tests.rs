//! Random programs of streams and events, against a model of the order that CUDA promises.
//!
//! The engine here runs nothing. It works out, from the records and waits that it is given, which
//! pieces of work come before each other one.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;

use crate::api::graph::Work;
use crate::api::{HostCall, Runtime, StreamHandle};
use crate::{
    Command, Context, Engine, Error, Event, MemoryKind, Model, Result, Stream, Target, Textures,
};

/// A set of pieces of work, by their numbers.
type Set = u64;

#[derive(Default)]
struct Order {
    handles: u64,
    /// What comes before the end of each stream, and before each event.
    before: HashMap<u64, Set>,
    /// What comes before each piece of work.
    work: Vec<Set>,
}

struct Recorder(Arc<Mutex<Order>>);

impl Recorder {
    fn handle(&self) -> u64 {
        let mut order = self.0.lock();
        order.handles += 1;
        100 + order.handles
    }
}

impl Engine for Recorder {
    fn enqueue(&self, stream: Stream, command: Command) -> Result {
        let order = &mut *self.0.lock();
        let before = |handle| order.before.get(&handle).copied().unwrap_or(0);
        let (handle, set) = match command {
            Command::Record(event) => (event.0, before(stream.0)),
            Command::Wait(event) => (stream.0, before(stream.0) | before(event.0)),
            _ => {
                order.work.push(before(stream.0));
                (stream.0, before(stream.0) | 1 << (order.work.len() - 1))
            }
        };
        order.before.insert(handle, set);
        Ok(())
    }

    fn create_stream(&self, _: bool, _: i32) -> Result<Stream> {
        Ok(Stream(self.handle()))
    }
    fn create_event(&self, _: bool) -> Result<Event> {
        Ok(Event(self.handle()))
    }
    fn destroy_stream(&self, _: Stream) {}
    fn destroy_event(&self, _: Event) {}

    fn allocate(&self, _: MemoryKind, _: u64) -> Result<u64> {
        Err(Error::NOT_SUPPORTED)
    }
    fn free(&self, _: MemoryKind, _: u64, _: u64) {}
    fn register_host(&self, _: u64, _: u64) -> Result {
        Err(Error::NOT_SUPPORTED)
    }
    fn unregister_host(&self, _: u64) {}
    fn textures(&self) -> &dyn Textures {
        unreachable!("these programs have no textures")
    }
    fn synchronize(&self, _: Target) -> Result {
        Err(Error::NOT_SUPPORTED)
    }
    fn is_complete(&self, _: Target) -> Result<bool> {
        Err(Error::NOT_SUPPORTED)
    }
    fn elapsed(&self, _: Event, _: Event) -> Result<f32> {
        Err(Error::NOT_SUPPORTED)
    }
}

/// The legacy stream, two blocking streams and two others.
const FLAGS: [u32; 5] = [0, 0, 0, 1, 1];

#[derive(Clone, Copy, Debug)]
enum Call {
    Work,
    Record(usize),
    Wait(usize),
    /// Destroys the stream, and creates another like it.
    Replace,
}

/// What must come before each piece of work, by the rules as NVIDIA's guide words them.
fn promised(program: &[(usize, Call)]) -> Vec<Set> {
    let (mut streams, mut events, mut work) = ([0; FLAGS.len()], [0; 2], Vec::new());
    let mut all_blocking: Set = 0;
    for &(stream, call) in program {
        let implicit = match stream {
            0 => all_blocking,
            _ if FLAGS[stream] == 0 => streams[0],
            _ => 0,
        };
        let before = streams[stream] | implicit;
        streams[stream] = match call {
            Call::Work => {
                work.push(before);
                before | 1 << (work.len() - 1)
            }
            Call::Record(event) => {
                events[event] = before;
                before
            }
            Call::Wait(event) => before | events[event],
            Call::Replace if stream == 0 => streams[0],
            Call::Replace => 0,
        };
        if FLAGS[stream] == 0 {
            all_blocking |= streams[stream];
        }
    }
    work
}

fn spelled_out(program: &[(usize, Call)]) -> Vec<Set> {
    extern "C" fn nothing(_: u64) {}
    let order = Arc::new(Mutex::new(Order::default()));
    let model = Model::new(String::new(), 0, [0; 16], |_| None);
    let context = Context::new(Default::default(), model, Default::default());
    let runtime = Runtime::new(context, Box::new(Recorder(order.clone()))).unwrap();
    let mut streams = FLAGS.map(|flags| runtime.create_stream(flags, 0).unwrap());
    streams[0] = StreamHandle::NULL;
    let events = [0; 2].map(|flags| runtime.create_event(flags).unwrap());
    for &(index, call) in program {
        let stream = streams[index];
        match call {
            Call::Work => {
                runtime.submit(stream, Work::Host(HostCall { function: nothing, data: 0 }))
            }
            Call::Record(event) => runtime.record_event(events[event], stream, 0),
            Call::Wait(event) => runtime.wait_for_event(stream, events[event], 0),
            Call::Replace if index == 0 => Ok(()),
            Call::Replace => {
                streams[index] = runtime.create_stream(FLAGS[index], 0).unwrap();
                runtime.destroy_stream(stream)
            }
        }
        .unwrap();
    }
    std::mem::take(&mut order.lock().work)
}

fn any_call() -> impl Strategy<Value = Call> {
    prop_oneof![
        4 => Just(Call::Work),
        1 => (0..2usize).prop_map(Call::Record),
        1 => (0..2usize).prop_map(Call::Wait),
        1 => Just(Call::Replace),
    ]
}

proptest! {
    #![proptest_config(crate::testing::seeded())]
    /// Too little order gives wrong results; too much hides races, and can deadlock.
    #[test]
    fn engines_get_exactly_the_promised_order(program in prop::collection::vec((0..FLAGS.len(), any_call()), 0..64)) {
        prop_assert_eq!(spelled_out(&program), promised(&program));
    }
}
