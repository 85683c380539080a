//! Runs one block of a compiled kernel.

mod barriers;
mod call;
mod exchange;
mod memory;
mod scheduler;
mod signals;

use std::ops::ControlFlow;
use std::ptr::{NonNull, null_mut};

use warpnest_ir::Location;

pub use self::call::{Call, Host};
use self::call::{Session, call_host};
use self::memory::Memory;
pub use self::memory::is_block_memory;
use self::scheduler::Scheduler;
use crate::Code;
use crate::abi::{Arrival, Context, FINISHED, FIRST_FAULT, FaultSite, STOPPED};
use crate::plan::shape::BASE_ALIGN;

/// One grid's launch.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// The parameter buffer, laid out as `Kernel::params` says.
    pub params: *const u8,
    /// The address of each global and constant variable, indexed by `GlobalId`.
    pub globals: *const u64,
}

#[derive(Debug)]
pub enum Outcome {
    Done,
    /// No thread can go on until the block's children are complete. The next run takes them to be.
    Waiting,
    /// The threads that can run only poll memory: let other blocks run, then come back.
    Polling,
    /// No thread can ever go on.
    Deadlock(Vec<Stuck>),
    Fault(Fault),
    /// [`Host::call`] broke off.
    Stopped,
}

/// Threads that wait at one place.
#[derive(Debug)]
pub struct Stuck {
    pub threads: Vec<u32>,
    /// Such as "a barrier".
    pub what: &'static str,
    pub location: Location,
}

#[derive(Debug)]
pub enum Fault {
    /// The processor refused an access.
    Illegal {
        address: u64,
    },
    Misaligned {
        address: u64,
        bytes: u32,
        thread: u32,
        location: Location,
    },
    Trap {
        thread: u32,
        location: Location,
    },
    /// The host has no room for the block's shared and local memory.
    OutOfMemory {
        bytes: u64,
    },
}

/// The state of one running block. Reuse it: it allocates only to grow, and clears nothing.
#[derive(Default)]
pub struct Block {
    started: Option<Started>,
    memory: Memory,
    scheduler: Scheduler,
}

struct Started {
    code: NonNull<Code>,
    launch: Launch,
    index: [u32; 3],
}

// SAFETY: the pointers are to data that is only read, and `start`'s caller keeps it alive.
unsafe impl Send for Started {}

impl Block {
    /// # Safety
    /// `code` and the launch's pointers outlive the block's runs, the block's shape fits `code`,
    /// and the kernel may touch whatever memory it does.
    pub unsafe fn start(&mut self, code: &Code, launch: &Launch, index: [u32; 3]) {
        self.started = Some(Started { code: code.into(), launch: *launch, index });
        if !code.metadata.is_lockstep {
            self.scheduler.start(launch.block.iter().product(), code.metadata.width);
        }
    }

    /// Runs the block that was started; call again after `Waiting` or `Polling`.
    pub fn run(&mut self, host: &mut dyn Host) -> Outcome {
        let Some(Started { code, launch, index }) = self.started else { return Outcome::Done };
        // SAFETY: the caller of `start` promised that it lives.
        let code = unsafe { code.as_ref() };
        let (metadata, threads) = (&code.metadata, launch.block.iter().product::<u32>());
        let sizes = [
            u64::from(metadata.memory.static_shared_bytes) + u64::from(launch.dynamic_shared_bytes),
            u64::from(metadata.memory.local_bytes_per_thread)
                * u64::from(threads.next_multiple_of(metadata.width)),
            u64::from(metadata.frame_bytes) * u64::from(threads.div_ceil(metadata.width)),
        ];
        let [shared, local, frames] = sizes.map(|bytes| bytes.next_multiple_of(BASE_ALIGN.into()));
        let slack = u64::from(metadata.slack_bytes.next_multiple_of(BASE_ALIGN));
        // Shared memory is the likeliest to be overrun, so nothing follows it.
        let local_offset = frames + slack;
        let shared_offset = local_offset + local + if local == 0 { 0 } else { slack };
        let bytes = shared_offset + shared + slack;
        let Some(start) = self.memory.reserve(bytes) else {
            return Outcome::Fault(Fault::OutOfMemory { bytes });
        };
        let (local_start, shared_start) = (start + local_offset, start + shared_offset);

        let mut session = Session {
            context: Context {
                launch,
                block_index: index,
                host_call: call_host,
                fault_address: 0,
                fault_thread: 0,
                arrival_count: 0,
                arrivals: null_mut(),
            },
            code,
            host,
            shared: shared_start..shared_start + sizes[0],
            local: local_start..local_start + sizes[1],
            panic: None,
        };
        if metadata.is_lockstep {
            return session.enter(start, 0, 0).break_value().unwrap_or(Outcome::Done);
        }
        self.scheduler.run(&mut session, start)
    }

    /// The memory that the block holds for its threads.
    pub fn reserved_bytes(&self) -> u64 {
        self.memory.capacity()
    }

    /// Who waits where, after `Waiting` or `Polling`.
    pub fn stuck(&self) -> Vec<Stuck> {
        // SAFETY: the caller of `start` promised that it lives.
        let code = self.started.as_ref().map(|started| unsafe { started.code.as_ref() });
        code.map_or_else(Vec::new, |code| self.scheduler.stuck(&code.metadata))
    }

    /// Changes if any thread's registers, local memory or place, or the shared memory, has.
    pub fn fingerprint(&self) -> u64 {
        std::hash::BuildHasher::hash_one(
            &rustc_hash::FxBuildHasher,
            (self.memory.bytes(), &self.scheduler),
        )
    }
}

impl Session<'_> {
    /// Runs one region for some lanes of a vector, and returns the stops that they reached.
    fn run_region<'a>(
        &mut self,
        frame: u64,
        (region, first_thread): (usize, u32),
        mask: u64,
        arrivals: &'a mut [Arrival; 64],
    ) -> ControlFlow<Outcome, &'a [Arrival]> {
        (self.context.arrivals, self.context.arrival_count) = (arrivals.as_mut_ptr(), 0);
        self.enter(frame, (region as u64) << 32 | u64::from(first_thread), mask)?;
        ControlFlow::Continue(&arrivals[..self.context.arrival_count as usize])
    }

    fn enter(&mut self, frames: u64, place: u64, mask: u64) -> ControlFlow<Outcome> {
        let (code, shared, local) = (self.code, self.shared.start, self.local.start);
        let arguments = [std::ptr::from_mut(self) as u64, shared, local, frames, place, mask];
        // SAFETY: a session starts with its context, the memory has the sizes that the code was
        // compiled for, and the caller of `Block::start` vouched for the rest.
        let status = unsafe { signals::call(code, arguments) };
        ControlFlow::Break(match status {
            Ok(FINISHED) => return ControlFlow::Continue(()),
            Ok(STOPPED) => {
                self.panic.take().map_or(Outcome::Stopped, |panic| std::panic::resume_unwind(panic))
            }
            Ok(fault) => self.describe(&code.metadata.faults[(fault - FIRST_FAULT) as usize]),
            Err(address) => Outcome::Fault(Fault::Illegal { address }),
        })
    }

    fn describe(&self, site: &FaultSite) -> Outcome {
        let Context { fault_address: address, fault_thread: thread, .. } = self.context;
        match site.clone() {
            FaultSite::Misaligned { bytes, location } => {
                Outcome::Fault(Fault::Misaligned { address, bytes, thread, location })
            }
            FaultSite::Trap(location) => Outcome::Fault(Fault::Trap { thread, location }),
            FaultSite::Disagreement(stop) => {
                let stops = &self.code.metadata.stops;
                let sides = [(address as usize, thread.saturating_sub(1)), (stop, thread)];
                Outcome::Deadlock(
                    sides.map(|(stop, thread)| Stuck::at(&stops[stop], vec![thread])).into(),
                )
            }
        }
    }
}
