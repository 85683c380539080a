//! Turns what `device/trace.cuh` sends into spans of the timeline.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use parking_lot::RwLock;
use warpnest_ir::FuncId;
use warpnest_runtime::timeline::{Parent, Span, Work};
use warpnest_runtime::{HostSite, Image, Stream};

use super::Services;
use crate::layout::Shape;

#[derive(Default)]
pub struct Spans {
    /// By the index of their first kernel on the device.
    pub images: RwLock<BTreeMap<u32, &'static Image>>,
    /// What turns the GPU's clock into the timeline's. It is set before any grid has run.
    pub clock_offset: OnceLock<u64>,
}

pub fn record(services: &Services, words: &[[u8; 8]]) -> Option<()> {
    let words: [[u8; 8]; 10] = words.try_into().ok()?;
    let [id, parent, launched, stream, start, end, packed @ ..] = words.map(u64::from_le_bytes);
    let [[kernel, grid_x], [grid_yz, block], [shared_bytes, site], [depth, origin]] =
        packed.map(|word| [word as u32, (word >> 32) as u32]);
    let shape =
        Shape { kernel, grid_x, grid_y: grid_yz as u16, grid_z: (grid_yz >> 16) as u16, block };

    let Spans { images, clock_offset } = &services.spans;
    let (&first, &image) = images.read().range(..=kernel).next_back()?;
    let kernel = image.kernel(FuncId::from_u32(kernel - first))?;
    let offset = *clock_offset.get()?;
    let [launched, start, end] = [launched, start, end].map(|time| time.wrapping_add(offset));
    let parent = services.site(site).filter(|_| depth > 1).map(|site| Parent {
        id: parent,
        kernel: site.kernel,
        depth: depth - 1,
        location: site.location,
        time: launched,
    });
    let work = Work::Grid { id, kernel, config: shape.config(shared_bytes), parent };
    let span = Span { work, stream: Stream(stream), site: HostSite(origin), start, end };
    services.context.timeline.as_ref().map(|timeline| timeline.record(span))
}
