//! The [`Engine`] over NVIDIA's driver.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use warpnest_runtime::{
    Command, Context, Engine, Event, Limit, MemoryKind, Result, Stream, Target, Textures,
};

use crate::attendant::Attendant;
use crate::driver::texture::ARRAYS;
use crate::driver::{self, memory, stream};
use crate::loader::Loader;
use crate::services::checked_heap_bytes;
use crate::streams::Streams;
use crate::{codegen, foreign};

/// How long work may go on after the program has ended.
const EXIT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct GpuEngine {
    context: &'static Context,
    streams: &'static Streams,
    attendant: &'static Attendant,
    /// A forked child has neither the context nor the attendant.
    process: u32,
}

static ENGINE: OnceLock<GpuEngine> = OnceLock::new();

impl GpuEngine {
    /// The driver's context is active.
    pub fn start(context: &'static Context) -> Result<Self, String> {
        let unusable = |error| format!("the GPU cannot be used: {error}");
        let loader = Loader::new(context).map_err(unusable)?;
        if loader.is_checked() {
            let heap_bytes = checked_heap_bytes(context.limit(Limit::MallocHeapSize));
            driver::set_limit(Limit::MallocHeapSize, heap_bytes).map_err(unusable)?;
        }
        let attendant = Attendant::start(Streams::new(Box::leak(Box::new(loader))))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        // Handlers run in reverse, so this one comes before the driver's own.
        // SAFETY: the handler is a function of this library, which is never unloaded.
        unsafe { libc::atexit(finish_before_the_driver_ends) };
        Ok(*ENGINE.get_or_init(|| Self {
            context,
            streams: &attendant.streams,
            attendant,
            process: std::process::id(),
        }))
    }

    /// Checked code must know an allocation before it can be given a pointer to it: by the launch of
    /// a tree, or by a copy to a kernel that is running. A direct launch sees to that by itself.
    fn tell_of_allocations(&self, command: &Command, is_tree: bool) -> Result {
        let loader = self.streams.loader;
        match (command, loader.services()) {
            _ if !loader.is_checked() => Ok(()),
            (Command::Launch(launch), _) if is_tree => {
                let services = loader.start_services()?;
                let words =
                    launch.params.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
                words.for_each(|word| _ = services.bounds_of(word));
                services.upload_allocations()
            }
            (Command::Copy(_), Some(services)) if services.lacks_allocations() => {
                let is_idle =
                    !self.streams.has_backlog() && self.streams.is_done(Target::Device)?;
                if is_idle { Ok(()) } else { services.upload_allocations() }
            }
            _ => Ok(()),
        }
    }

    fn drive(&self, target: Target) {
        if let Some(goal) = self.streams.goal(target) {
            self.attendant.drive_to(goal);
        }
    }
}

extern "C" fn finish_before_the_driver_ends() {
    let Some(engine) = ENGINE.get().filter(|engine| engine.process == std::process::id()) else {
        return;
    };
    let start = Instant::now();
    while engine.is_complete(Target::Device) == Ok(false) && start.elapsed() < EXIT_PATIENCE {
        std::thread::sleep(Duration::from_micros(200));
    }
    engine.attendant.retire();
}

/// Giving something back fails only after a fault or the driver's end, when it does not matter.
impl Engine for GpuEngine {
    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<u64> {
        if kind == MemoryKind::Array {
            return Ok(ARRAYS.reserve(bytes));
        }
        memory::allocate(kind, bytes).or_else(|_| {
            self.streams.shrink_queue()?;
            memory::allocate(kind, bytes)
        })
    }

    fn free(&self, kind: MemoryKind, address: u64, _bytes: u64) {
        match kind {
            MemoryKind::Array => ARRAYS.free(address),
            _ => _ = memory::free(kind, address),
        }
    }

    fn register_host(&self, address: u64, bytes: u64) -> Result {
        memory::register_host(address, bytes)
    }

    fn unregister_host(&self, address: u64) {
        _ = memory::unregister_host(address);
    }

    fn prefetch(&self, stream: Stream, range: std::ops::Range<u64>, to_device: bool) {
        _ = memory::prefetch(stream, range, to_device);
    }

    fn free_memory(&self) -> Option<u64> {
        self.streams.shrink_queue().and_then(|()| memory::free_bytes()).ok()
    }

    fn foreign_allocation(&self, address: u64) -> Option<(u64, u64)> {
        memory::allocation_around(address).ok()
    }

    fn textures(&self) -> &dyn Textures {
        &ARRAYS
    }

    fn create_stream(&self, blocking: bool, priority: i32) -> Result<Stream> {
        self.streams.create(blocking, priority)
    }

    fn destroy_stream(&self, stream: Stream) {
        _ = self.streams.destroy(stream);
    }

    fn create_event(&self, timing: bool) -> Result<Event> {
        stream::create_event(timing)
    }

    fn destroy_event(&self, event: Event) {
        _ = self.streams.destroy_event(event);
    }

    fn enqueue(&self, stream: Stream, command: Command) -> Result {
        if self.context.fault().is_some() {
            return Ok(());
        }
        // The driver would keep whichever thread issues such a copy waiting, so it had better be this.
        if matches!(&command, Command::Copy(copy) if copy.to.kind.is_none() || (copy.from.kind.is_none() && copy.staged.is_none()))
        {
            self.drive(Target::Stream(stream));
        }
        let is_tree =
            matches!(&command, Command::Launch(launch) if codegen::is_scheduled(launch.kernel));
        self.streams.absorb_fault(self.tell_of_allocations(&command, is_tree), ())?;
        self.streams.absorb_fault(self.streams.enqueue(stream, command), ())?;
        if is_tree && foreign::is_library_loaded() {
            self.drive(Target::Stream(stream));
        } else if is_tree {
            self.attendant.alert();
        }
        Ok(())
    }

    fn synchronize(&self, target: Target) -> Result {
        self.drive(target);
        self.streams.absorb_fault(stream::synchronize(target), ())?;
        self.streams.flush();
        Ok(())
    }

    fn is_complete(&self, target: Target) -> Result<bool> {
        self.streams.poll();
        let is_complete = self.streams.goal(target).is_none()
            && self.streams.absorb_fault(self.streams.is_done(target), true)?;
        if is_complete {
            self.streams.flush();
        }
        Ok(is_complete)
    }

    fn elapsed(&self, start: Event, end: Event) -> Result<f32> {
        stream::elapsed(start, end)
    }

    fn set_limit(&self, limit: Limit, value: u64) -> Result {
        let loader = self.streams.loader;
        if limit == Limit::MallocHeapSize && loader.is_checked() {
            driver::set_limit(limit, checked_heap_bytes(value))?;
            loader.services().map_or(Ok(()), |services| services.resize_heap(value))?;
        } else {
            driver::set_limit(limit, value)?;
        }
        let limits =
            Limit::ALL.map(|other| if other == limit { value } else { self.context.limit(other) });
        loader.services().map_or(Ok(()), |services| services.upload_limits(limits))
    }
}
