//! Texture and surface instructions.

use std::ops::ControlFlow;
use std::sync::Arc;

use warpnest_isa::calls::{Boundary, TextureCall, TextureProperty};
use warpnest_runtime::{Check, Incident, TextureFault};
use warpnest_simd::Call;

use super::Caller;
use crate::texture::{Request, Sampler};

/// A block remembers so many objects, which spares it the lock of their table.
const MOST_REMEMBERED: usize = 16;

pub type RecentObjects = Vec<(u64, Arc<Sampler>)>;

impl Caller<'_, '_, '_> {
    pub(super) fn serve_textures(mut self, what: TextureCall) -> ControlFlow<()> {
        for rank in self.call.threads() {
            self.rank = rank;
            let answered = self.object().and_then(|index| {
                answer(what, &self.host.threads.objects[index].1, self.call, rank)
            });
            if answered.is_err_and(|fault| self.suffer(what, *fault)) {
                self.report();
                return ControlFlow::Break(());
            }
        }
        self.report();
        ControlFlow::Continue(())
    }

    /// Gives whether the fault ends the kernel.
    #[cold]
    fn suffer(&mut self, what: TextureCall, fault: TextureFault) -> bool {
        let is_fatal = fault.error().is_some();
        if is_fatal || self.host.cpu.context.settings.check != Check::Off {
            self.notice(Incident::Texture(fault));
        }
        let results =
            if matches!(what, TextureCall::Query | TextureCall::SurfaceAddress) { 1 } else { 4 };
        (0..results).for_each(|index| self.call.set_result(self.rank, index, 0));
        is_fatal
    }

    /// The place among the recent objects of the one that the thread names.
    #[inline]
    fn object(&mut self) -> Result<usize, Box<TextureFault>> {
        let handle = self.arg(0);
        let known = self.host.threads.objects.iter().position(|&(own, _)| own == handle);
        known.map_or_else(|| self.look_up(handle), Ok)
    }

    #[cold]
    fn look_up(&mut self, handle: u64) -> Result<usize, Box<TextureFault>> {
        let cpu = self.host.cpu;
        let sampler = cpu.objects.get(handle).ok_or(TextureFault::NoObject { handle })?;
        let allocation = cpu.context.allocations.find(sampler.address);
        if allocation.as_ref().is_none_or(|found| found.freed.is_some()) {
            return Err(TextureFault::Freed(allocation).into());
        }
        let recent = &mut self.host.threads.objects;
        recent.truncate(MOST_REMEMBERED - 1);
        recent.push((handle, sampler));
        Ok(recent.len() - 1)
    }
}

#[inline]
fn answer(
    what: TextureCall,
    sampler: &Sampler,
    call: &mut Call,
    rank: u32,
) -> Result<(), Box<TextureFault>> {
    let word = |index| call.arg(rank, index) as u32;
    if what == TextureCall::Query {
        let value = query(sampler, word(1), word(2) as i32);
        call.set_result(rank, 0, value as u64);
        return Ok(());
    }
    let (layer, point, detail) = (word(1), [word(2), word(3), word(4)], word(5));
    let offsets = word(6);
    let by_index = &Request { layer, point: point.map(|own| own as i32), offsets };
    let by_position = &Request { layer, point: point.map(f32::from_bits), offsets };
    let channels = match what {
        TextureCall::Sample => sampler.sample(by_position, f32::from_bits(detail)),
        TextureCall::Fetch => sampler.fetch(by_index, detail as i32),
        TextureCall::Gather => sampler.gather(by_position, detail as usize),
        _ => {
            let address = surface_address(sampler, by_index, detail as i32, word(6));
            call.set_result(rank, 0, address?);
            return Ok(());
        }
    };
    for (index, channel) in channels.into_iter().enumerate() {
        call.set_result(rank, index, channel.into());
    }
    Ok(())
}

fn query(sampler: &Sampler, property: u32, level: i32) -> i32 {
    let counts = sampler.level(level).counts;
    match property {
        code if code == TextureProperty::Levels as u32 => sampler.levels.len() as i32,
        code if code == TextureProperty::Layers as u32 => counts[2],
        axis => counts[axis as usize],
    }
}

fn surface_address(
    sampler: &Sampler,
    request: &Request<i32>,
    bytes: i32,
    boundary: u32,
) -> Result<u64, TextureFault> {
    let level = &sampler.levels[0];
    let [x, y, z] = request.point;
    if x % bytes != 0 {
        return Err(TextureFault::Misaligned { x, bytes });
    }
    let asked = [x, y, if sampler.axes == 3 { z } else { request.layer as i32 }];
    let room = [level.counts[0] * level.format.bytes() as i32, level.counts[1], level.counts[2]];
    let last = [room[0] / bytes * bytes - bytes, room[1] - 1, room[2] - 1];
    let [x, y, z] = [0, 1, 2].map(|axis| asked[axis].min(last[axis]).max(0));
    let is_allowed = last[0] >= 0 && ([x, y, z] == asked || boundary == Boundary::Clamp as u32);
    match level.address([0, y, z]) {
        Some(row) if is_allowed => Ok(row + x as u64),
        _ if boundary == Boundary::Trap as u32 => Err(TextureFault::Outside { asked, room }),
        _ => Ok(0),
    }
}
