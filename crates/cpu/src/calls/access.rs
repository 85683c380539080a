//! Follows the pointers that device code passes to the runtime. A bad one is a fault of the kernel.

use std::ops::Range;

use warpnest_runtime::{HardwareFault, Incident};

use super::{Caller, Refusal, Result};

impl Caller<'_, '_, '_> {
    /// How many bytes from `address` on belong to the same piece of memory that device code may use.
    fn bytes_at(&self, address: u64) -> Option<u64> {
        let params = self.host.grid.launch.params.as_ptr_range();
        let own = [
            self.call.local_memory(),
            self.call.shared_memory(),
            params.start as u64..params.end as u64,
        ];
        let rest = |range: Range<u64>| range.contains(&address).then(|| range.end - address);
        own.into_iter().find_map(rest).or_else(|| {
            let allocation = self.host.cpu.context.allocations.find(address)?;
            allocation.freed.is_none().then(|| allocation.end() - address)
        })
    }

    fn has_bytes(&self, address: u64, bytes: usize) -> bool {
        self.bytes_at(address).is_some_and(|left| left >= bytes as u64)
    }

    pub(super) fn try_read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        // SAFETY: the range has just been found valid, and the pages of device memory stay mapped.
        self.has_bytes(address, into.len())
            .then(|| unsafe { self.host.cpu.memory.read(address, into) })
    }

    pub(super) fn try_read_string(&self, address: u64, limit: usize) -> Option<Vec<u8>> {
        let limit = limit.min(self.bytes_at(address)? as usize);
        // SAFETY: as in `try_read`.
        Some(unsafe { self.host.cpu.memory.read_string(address, limit) })
    }

    pub(super) fn write(&mut self, address: u64, bytes: &[u8]) -> Result {
        if !self.has_bytes(address, bytes.len()) {
            return Err(self.illegal(address));
        }
        // SAFETY: as in `try_read`.
        unsafe { self.host.cpu.memory.write(address, bytes) };
        let cpu = self.host.cpu;
        if let Some((detector, races)) = cpu.detector.as_ref().zip(self.host.races.as_mut()) {
            races.define(detector, cpu.pages(address, bytes.len() as u64));
        }
        Ok(())
    }

    pub(super) fn illegal(&mut self, address: u64) -> Refusal {
        self.fatal(Incident::Fault { fault: HardwareFault::IllegalAddress, address: Some(address) })
    }
}
