//! Keeps the variants' private copies of `__constant__` variables equal to the variables.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use warpnest_runtime::{Event, Result, Stream, Target};

use crate::driver::{memory, stream};

/// By the address of the variable.
#[derive(Default)]
pub struct Constants(Mutex<BTreeMap<u64, Constant>>);

#[derive(Default)]
struct Constant {
    bytes: u64,
    mirrors: Vec<u64>,
    last_write: Option<Event>,
}

impl Constants {
    /// Fills a new copy, with the help of a private stream.
    pub fn add_mirror(&self, helper: Stream, address: u64, bytes: u64, mirror: u64) -> Result {
        let mut constants = self.0.lock();
        let constant = constants.entry(address).or_default();
        constant.bytes = bytes;
        constant.mirrors.push(mirror);
        if let Some(written) = constant.last_write {
            stream::wait(helper, written)?;
        }
        memory::copy_on_device(helper, mirror, address, bytes)?;
        stream::synchronize(Target::Stream(helper))
    }

    /// Passes on what the stream's last command wrote to the variable at `address`.
    pub fn refresh(&self, writer: Stream, address: u64) -> Result {
        let mut constants = self.0.lock();
        let constant = constants.entry(address).or_default();
        for &mirror in &constant.mirrors {
            memory::copy_on_device(writer, mirror, address, constant.bytes)?;
        }
        let written = constant.last_write.map_or_else(|| stream::create_event(false), Ok)?;
        constant.last_write = Some(written);
        stream::record(writer, written)
    }

    /// The copied variables that a kernel's parameters point into, so that it may write them.
    pub fn named_in(&self, params: &[u8]) -> Vec<u64> {
        let constants = self.0.lock();
        let holder = |&word: &[u8; 8]| {
            let pointer = u64::from_ne_bytes(word);
            let (&start, constant) = constants.range(..=pointer).next_back()?;
            (pointer - start < constant.bytes).then_some(start)
        };
        params.as_chunks().0.iter().filter_map(holder).collect()
    }
}
