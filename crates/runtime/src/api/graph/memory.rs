//! Memory that a graph's nodes allocate and free.
//!
//! A node's address is fixed when the node is made, so the memory exists from then until no graph
//! refers to it and the program has freed it. Launches only change whether it counts as live.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Work;
use crate::api::{Failure, Outcome, Runtime};
use crate::{HostSite, MemoryKind};

pub struct GraphAllocation {
    pub address: u64,
    pub bytes: u64,
    live: AtomicBool,
}

#[derive(Default)]
pub(super) struct GraphMemory {
    by_address: HashMap<u64, Arc<GraphAllocation>>,
    peak: u64,
}

impl GraphAllocation {
    pub(super) fn is_live(&self) -> bool {
        self.live.load(Ordering::Relaxed)
    }

    pub(super) fn come_to_life(&self) {
        self.live.store(true, Ordering::Relaxed);
    }
}

impl GraphMemory {
    fn bytes(&self) -> u64 {
        self.by_address.values().map(|allocation| allocation.bytes).sum()
    }
}

impl Runtime {
    pub fn allocate_for_graph(&self, bytes: u64) -> Outcome<Arc<GraphAllocation>> {
        let address = self.create_allocation(MemoryKind::Device, bytes.max(1), 0)?;
        let allocation = Arc::new(GraphAllocation { address, bytes, live: AtomicBool::new(false) });
        let memory = &mut self.graphs().memory;
        memory.by_address.insert(address, allocation.clone());
        memory.peak = memory.peak.max(memory.bytes());
        Ok(allocation)
    }

    /// The work of a node that frees `address`.
    pub fn plan_graph_free(&self, address: u64) -> Outcome<Work> {
        match self.graphs().memory.by_address.contains_key(&address) {
            true => Ok(Work::Free(address)),
            false => Err(Failure::invalid("a graph can free only what a graph has allocated")),
        }
    }

    /// False if the address is not a graph's.
    pub(in crate::api) fn free_graph_memory(&self, address: u64) -> Outcome<bool> {
        let Some(allocation) = self.graphs().memory.by_address.get(&address).cloned() else {
            return Ok(false);
        };
        match allocation.live.swap(false, Ordering::Relaxed) {
            true => Ok(true),
            false => Err(Failure::invalid("no launch of the graph has left this memory allocated")),
        }
    }

    /// The bytes that graphs hold, and the most that they have held.
    pub fn graph_memory_bytes(&self) -> (u64, u64) {
        let memory = &self.graphs().memory;
        (memory.bytes(), memory.peak)
    }

    pub fn reset_graph_memory_peak(&self) {
        let memory = &mut self.graphs().memory;
        memory.peak = memory.bytes();
    }

    /// Takes out of the table what the program does not hold as live: all of it, or only what no
    /// graph refers to. The caller retires it once the device is idle.
    pub(in crate::api) fn take_idle_graph_memory(&self, from_all_graphs: bool) -> Vec<u64> {
        let is_idle = |_: &u64, allocation: &mut Arc<GraphAllocation>| {
            !allocation.is_live() && (from_all_graphs || Arc::strong_count(allocation) == 1)
        };
        self.graphs().memory.by_address.extract_if(is_idle).map(|(address, _)| address).collect()
    }

    pub(in crate::api) fn retire_all(&self, addresses: Vec<u64>) {
        addresses.into_iter().for_each(|address| self.retire(address, HostSite::UNKNOWN));
    }
}
