//! Who queued a task, kept for reports in memory that does not grow with the depth.

use std::sync::Arc;

use warpnest_runtime::{Ancestry, Dim3, Frame, HostSite, Kernel, LaunchConfig, ThreadIndex};

use super::Grid;
use crate::code::Variant;

/// The chain of parents is cut once in this many generations.
const LONGEST_CHAIN: u64 = 32;

#[derive(Clone)]
pub enum Origin {
    Host(HostSite),
    /// A thread of a block, at one of its kernel's call sites.
    Thread {
        parent: Arc<Parent>,
        rank: u16,
        site: u32,
    },
}

/// A block that has queued tasks. It is a description only, and keeps nothing from completing.
pub struct Parent {
    kernel: &'static Kernel,
    variant: &'static Variant,
    config: LaunchConfig,
    block: Dim3,
    depth: u64,
    /// That of the block's own grid; only the host's line, where the chain is cut.
    origin: Origin,
}

impl Parent {
    pub fn new(grid: &Grid, block: Dim3) -> Self {
        let depth = grid.origin.depth();
        let origin = match depth % LONGEST_CHAIN {
            0 => Origin::Host(grid.origin.host_site()),
            _ => grid.origin.clone(),
        };
        let (kernel, config) = (grid.launch.kernel, grid.launch.config);
        Self { kernel, variant: grid.variant, config, block, depth, origin }
    }
}

impl Origin {
    /// The level of a grid with this origin. The host launches level 1.
    pub fn depth(&self) -> u64 {
        match self {
            Self::Host(_) => 1,
            Self::Thread { parent, .. } => parent.depth + 1,
        }
    }

    pub fn host_site(&self) -> HostSite {
        match self {
            Self::Host(site) => *site,
            Self::Thread { parent, .. } => parent.origin.host_site(),
        }
    }

    /// The thread that queued the task, and the origin of that thread's grid.
    pub fn launcher(&self) -> Option<(Frame, &Self)> {
        let Self::Thread { parent, rank, site } = self else { return None };
        let thread = parent.config.block.coordinates((*rank).into());
        let frame = Frame {
            kernel: parent.kernel,
            config: parent.config,
            location: parent.variant.location(*site as usize),
            thread: Some(ThreadIndex { block: parent.block, thread }),
        };
        Some((frame, &parent.origin))
    }

    /// For a grid at level `depth`.
    pub fn ancestry(&self, depth: u64) -> Ancestry {
        let chain = std::iter::successors(self.launcher(), |(_, origin)| origin.launcher());
        let parents: Vec<_> = chain.map(|(frame, _)| frame).collect();
        Ancestry { omitted: depth - 1 - parents.len() as u64, parents, host: self.host_site() }
    }
}
