//! Memory on the wrong side: the host's in a kernel, and the device's in host code.

use std::fmt;

use warpnest_report::{Finding, Kind, grouped};

use crate::{Context, HostSite, MemoryKind, Site};

/// What part of the process an address lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostMemory {
    Stack,
    Variables,
    Heap,
}

impl HostMemory {
    /// `None` if host code could not read there either.
    pub fn around(address: u64) -> Option<Self> {
        let maps = std::fs::read("/proc/self/maps").ok()?;
        String::from_utf8_lossy(&maps).lines().find_map(|line| {
            let mut fields = line.split_whitespace();
            let (start, end) = fields.next()?.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            let is_readable = fields.next()?.starts_with('r');
            (range.contains(&address) && is_readable).then(|| match fields.nth(3) {
                Some("[stack]") => Self::Stack,
                Some(path) if path.starts_with('/') => Self::Variables,
                _ => Self::Heap,
            })
        })
    }
}

impl fmt::Display for HostMemory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Stack => "the host's stack",
            Self::Variables => "the host's static data",
            Self::Heap => "the host's own memory, as from `malloc`, `new` or `std::vector`",
        })
    }
}

impl Context {
    /// Reports that host code touched `address`, if that is the device's. The program must then end.
    pub fn observe_host_access(
        &self,
        address: u64,
        writes: bool,
        site: impl FnOnce() -> HostSite,
    ) -> bool {
        let allocation = self.allocations.find(address);
        let Some(allocation) = allocation.filter(|found| !found.kind.is_host_accessible()) else {
            return false;
        };
        let site = site();
        self.findings.report((Kind::DevicePointerOnHost, site), 1, || {
            let verb = if writes { "writes" } else { "reads" };
            let offset = grouped(address - allocation.address);
            let label = format!("at offset {offset} of the {}", allocation.describe());
            let help = match allocation.kind {
                MemoryKind::Variable | MemoryKind::Constant => {
                    "use `cudaMemcpyFromSymbol` and `cudaMemcpyToSymbol`, or make it `__managed__`"
                }
                _ => "copy with `cudaMemcpy`, or allocate with `cudaMallocManaged` to use it on both sides",
            };
            Finding::new(Kind::DevicePointerOnHost, format!("host code {verb} device memory"))
                .at(Site::Host(site).places(label))
                .at(allocation.made.place("allocated here").filter(|_| allocation.name.is_none()))
                .at(allocation.freed.as_ref().and_then(|freed| freed.place("freed here")))
                .note("the program ends here; with NVIDIA's runtime this is a segmentation fault")
                .help(help)
        });
        true
    }
}
