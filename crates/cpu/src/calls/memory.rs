//! The heap, copies and fills in device code.

use warpnest_ir::DeviceCall;
use warpnest_runtime::{Error, Extent, Fill, Incident, Pitched, Transfer};

use super::{Caller, Result};
use crate::graph::Work;

const DEVICE_TO_DEVICE: u64 = 3;
const INFERRED_DIRECTION: u64 = 4;

/// A copy's arguments, in whichever form they came.
struct CopyRequest {
    to: Pitched,
    from: Pitched,
    extent: Extent,
    direction: u64,
    stream: u64,
}

impl Caller<'_, '_, '_> {
    pub(super) fn malloc(&self, bytes: u64) -> Option<u64> {
        let cpu = self.host.cpu;
        let address = cpu.heap.allocate(cpu.context, &cpu.memory, bytes, self.location())?;
        cpu.note_allocation(address, bytes, true);
        Some(address)
    }

    /// False if the pointer was bad.
    pub(super) fn free(&mut self, function: DeviceCall) -> bool {
        let (cpu, address) = (self.host.cpu, self.arg(0));
        if address == 0 || cpu.heap.free(cpu.context, address, self.location()) {
            return true;
        }
        let is_freed =
            cpu.context.allocations.find(address).is_some_and(|block| block.freed.is_some());
        self.notice(Incident::bad_free(function.name(), is_freed));
        false
    }

    pub(super) fn copy(&mut self, function: DeviceCall) -> Result {
        let CopyRequest { to, from, extent, direction, stream } = self.copy_request(function)?;
        let destination = self.destination(function, stream)?;
        if !matches!(direction, DEVICE_TO_DEVICE | INFERRED_DIRECTION) {
            self.misuse(function, "device code can only copy from device to device");
            return Err(Error::INVALID_MEMCPY_DIRECTION.into());
        }
        if extent.bytes() > 0 {
            let to = self.checked(function, to, extent, "destination")?;
            let from = self.checked(function, from, extent, "source")?;
            let site = self.host.grid.origin.host_site();
            let copy = Transfer { to, from, extent, staged: None, site };
            self.queue(destination, Work::Copy(copy.into()));
        }
        Ok(())
    }

    fn copy_request(&mut self, function: DeviceCall) -> Result<CopyRequest> {
        let arg = |index| self.arg(index);
        let (to, from, extent, rest) = match function {
            DeviceCall::MemcpyAsync => {
                (rows(arg(0), 0), rows(arg(1), 0), Extent::linear(arg(2)), 3)
            }
            DeviceCall::Memcpy2DAsync => {
                (rows(arg(0), arg(1)), rows(arg(2), arg(3)), plane(arg(4), arg(5)), 6)
            }
            _ => return self.copy_3d_request(),
        };
        Ok(CopyRequest { to, from, extent, direction: arg(rest), stream: arg(rest + 1) })
    }

    /// From a `cudaMemcpy3DParms`: two ends of eight words, the extent, and the direction.
    fn copy_3d_request(&mut self) -> Result<CopyRequest> {
        let (address, mut words) = (self.arg(0), [0u64; 20]);
        self.try_read(address, bytemuck::cast_slice_mut(&mut words))
            .ok_or_else(|| self.illegal(address))?;
        let end = |first: usize| {
            let [array, x, y, z, pointer, pitch, _, height] =
                std::array::from_fn(|i| words[first + i]);
            let start = slices(pointer, pitch, height);
            let offset = span(
                start,
                Extent { width: x, height: y.checked_add(1)?, depth: z.checked_add(1)? },
            )?;
            (array == 0).then_some(Pitched { address: pointer.checked_add(offset)?, ..start })
        };
        let Some((from, to)) = end(0).zip(end(8)) else {
            return Err(
                self.misuse(DeviceCall::Memcpy3DAsync, "both ends must be pitched pointers")
            );
        };
        let [.., width, height, depth, direction] = words;
        let (extent, direction) = (Extent { width, height, depth }, (direction as u32).into());
        Ok(CopyRequest { to, from, extent, direction, stream: self.arg(1) })
    }

    pub(super) fn fill(&mut self, function: DeviceCall) -> Result {
        let arg = |index| self.arg(index);
        let pair = |index| arg(index) | arg(index + 1) << 32;
        let (to, value, extent, stream) = match function {
            DeviceCall::MemsetAsync => (rows(arg(0), 0), arg(1), Extent::linear(arg(2)), arg(3)),
            DeviceCall::Memset2DAsync => {
                (rows(arg(0), arg(1)), arg(2), plane(arg(3), arg(4)), arg(5))
            }
            _ => {
                let extent = Extent { width: pair(9), height: pair(11), depth: pair(13) };
                (slices(pair(0), pair(2), pair(6)), arg(8), extent, arg(15))
            }
        };
        let destination = self.destination(function, stream)?;
        if extent.bytes() > 0 {
            let to = self.checked(function, to, extent, "destination")?;
            let site = self.host.grid.origin.host_site();
            let fill = Fill { to, extent, value: value as u32, element_bytes: 1, site };
            self.queue(destination, Work::Fill(fill.into()));
        }
        Ok(())
    }

    /// Shared and local memory are in no allocation, and so are refused.
    fn checked(
        &mut self,
        function: DeviceCall,
        place: Pitched,
        extent: Extent,
        role: &str,
    ) -> Result<Pitched> {
        let allocation = self.host.cpu.context.allocations.find(place.address);
        let reason = match allocation.filter(|found| found.freed.is_none()) {
            None => format!("the {role} is not in a live allocation in global memory"),
            Some(_) if extent.height > 1 && place.row_pitch < extent.width => {
                format!("the {role}'s pitch is less than the width")
            }
            Some(found)
                if span(place, extent).is_none_or(|bytes| bytes > found.end() - place.address) =>
            {
                format!("the {role} runs past the end of its {}-byte allocation", found.bytes)
            }
            Some(found) => return Ok(Pitched { kind: Some(found.kind), ..place }),
        };
        Err(self.misuse(function, reason))
    }
}

fn rows(address: u64, row_pitch: u64) -> Pitched {
    Pitched { row_pitch, ..Pitched::linear(address, None) }
}

fn slices(address: u64, row_pitch: u64, height: u64) -> Pitched {
    Pitched { slice_pitch: row_pitch.saturating_mul(height), ..rows(address, row_pitch) }
}

fn plane(width: u64, height: u64) -> Extent {
    Extent { width, height, depth: 1 }
}

/// From the box's first byte to just past its last.
fn span(place: Pitched, extent: Extent) -> Option<u64> {
    let slices = place.slice_pitch.checked_mul(extent.depth - 1)?;
    let rows = place.row_pitch.checked_mul(extent.height - 1)?;
    slices.checked_add(rows)?.checked_add(extent.width)
}
