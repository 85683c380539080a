//! How device code came to run: the chain of launches from a thread up to the host's line.

use std::fmt;

use warpnest_ir::Location;
use warpnest_report::{Finding, Kind, Place, grouped};

use crate::{Dim3, HostSite, Kernel, LaunchConfig, Site};

/// A thread of a grid at a position in its code.
#[derive(Clone)]
pub struct Frame {
    pub kernel: &'static Kernel,
    pub config: LaunchConfig,
    pub location: Location,
    /// `None` if the engine cannot tell.
    pub thread: Option<ThreadIndex>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ThreadIndex {
    pub block: Dim3,
    pub thread: Dim3,
}

/// Who launched a grid.
#[derive(Clone, Default)]
pub struct Ancestry {
    /// The thread that launched the grid, the one that launched that thread's grid, and so on.
    /// Empty if the host launched it.
    pub parents: Vec<Frame>,
    /// Generations between the last of `parents` and the host that are not known any more.
    pub omitted: u64,
    pub host: HostSite,
}

#[derive(Clone)]
pub struct Trace {
    pub frame: Frame,
    pub ancestry: Ancestry,
}

impl fmt::Display for ThreadIndex {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "thread {} of block {}", self.thread, self.block)
    }
}

impl Frame {
    /// "thread (1,0,0) of block (0,0,0)", or "a thread".
    pub fn who(&self) -> String {
        self.thread.map_or("a thread".into(), |thread| thread.to_string())
    }
}

impl Trace {
    /// "by thread (1,0,0) of block (0,0,0), and 23 more", for something that happened `count` times.
    pub fn by(&self, count: u64) -> String {
        match count {
            ..=1 => format!("by {}", self.frame.who()),
            _ => format!("by {}, and {} more", self.frame.who(), grouped(count - 1)),
        }
    }

    /// A finding with the thread's line under `label`, and then the launches that led there.
    pub fn finding(&self, kind: Kind, message: impl Into<String>, label: &str) -> Finding {
        Finding::new(kind, message).in_kernel(&self.frame.kernel.name).at(self.places(label))
    }

    /// The thread's line, or its kernel's if that is not known; then [`Self::launches`].
    pub fn places(&self, label: &str) -> Vec<Place> {
        let mut places = Site::Device(self.frame.location.clone()).places(label);
        if places.is_empty() {
            let kernel = Site::Device(self.frame.kernel.declaration().location.clone());
            places.extend(kernel.place("somewhere in this kernel"));
        }
        places.extend(self.launches());
        places
    }

    /// The launches, the latest first. A run of them from one line is shown once.
    pub fn launches(&self) -> Vec<Place> {
        const MOST_RUNS: usize = 6;
        let mut places = Vec::new();
        let mut child = &self.frame;
        let mut omitted = self.ancestry.omitted;
        for (index, run) in
            self.ancestry.parents.chunk_by(|a, b| a.location == b.location).enumerate()
        {
            if index < MOST_RUNS {
                let (config, parent) = (child.config, &run[0]);
                let mut label = format!(
                    "launched here as {config} by {} of `{}`",
                    parent.who(),
                    parent.kernel.name
                );
                if run.len() > 1 {
                    label += &format!(", {} levels deep", grouped(run.len() as u64));
                }
                places.extend(Site::Device(parent.location.clone()).place(label));
            } else {
                omitted += run.len() as u64;
            }
            child = &run[run.len() - 1];
        }
        let label = match (self.ancestry.parents.is_empty(), omitted) {
            (true, 0) => format!("launched here as {}", child.config),
            (false, 0) => format!("which the host launched here as {}", child.config),
            _ => format!("the host's launch, {} more levels up", grouped(omitted)),
        };
        places.extend(Site::Host(self.ancestry.host).place(label));
        places
    }
}
