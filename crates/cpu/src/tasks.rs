//! The tasks that are not launches. Any thread can carry them out.

use std::sync::Arc;

use warpnest_runtime::{Allocation, MemoryKind, Site};

use crate::Cpu;
use crate::graph::{Claim, Job, Pending, Ticket, Work};

const WORKSPACE_BYTES: u64 = 8;

impl Cpu {
    pub fn carry_out(&'static self, work: Work, ticket: Ticket, schedule: &mut impl FnMut(Job)) {
        let is_sound = self.context.fault().is_none();
        let mut complete = |ticket| self.give_up(Claim::Task(ticket, Pending::default()), schedule);
        match work {
            // SAFETY: whoever queued it has checked the ranges, and nothing is freed while queued
            // work may use it.
            Work::Copy(copy) if is_sound => unsafe { self.memory.copy(&copy) },
            // SAFETY: as for a copy.
            Work::Fill(fill) if is_sound => unsafe { self.memory.fill(&fill) },
            Work::HostFunction(function) if is_sound => return self.call_host(function, ticket),
            Work::Wait(signal) => return signal.hold(ticket).map_or((), complete),
            Work::Record(signal) => {
                // Whoever sees the signal must find the stream idle, if nothing follows.
                complete(ticket);
                return signal.fire().into_iter().for_each(complete);
            }
            _ => {}
        }
        complete(ticket);
    }

    fn call_host(&'static self, function: Arc<dyn Fn() + Send + Sync>, ticket: Ticket) {
        self.host_functions.run(move || {
            function();
            self.give_up(Claim::Task(ticket, Pending::default()), &mut |job| self.pool.submit(job));
        });
    }

    /// Device memory that the engine itself gives to device code.
    pub fn allocate_internal(&self, name: &str, content: &[u8]) -> Option<u64> {
        let bytes = content.len() as u64;
        let address = self.memory.allocate(bytes, false)?;
        // SAFETY: nobody else knows of the allocation yet.
        unsafe { self.memory.write(address, content) };
        let allocation = Allocation::new(address, bytes, MemoryKind::Variable, Site::Device(None));
        self.context.allocations.insert(Allocation { name: Some(name.into()), ..allocation });
        Some(address)
    }

    /// Zero, which makes `grid.sync()` trap, if there is no memory.
    pub fn allocate_workspace(&self) -> u64 {
        self.allocate_internal("the grid's barrier", &[0; WORKSPACE_BYTES as usize]).unwrap_or(0)
    }

    pub fn free_workspace(&self, address: u64) {
        self.context.allocations.remove(address);
        self.memory.free(address, WORKSPACE_BYTES);
    }
}
