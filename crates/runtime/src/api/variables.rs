//! Module variables. Each is allocated once, and every variant of a kernel uses that address.

use std::collections::HashMap;

use warpnest_ir::{Global, Space, Symbol};

use super::{Outcome, Runtime};
use crate::{
    Allocation, Command, Error, Extent, Fill, HostSite, Image, MemoryKind, Pitched, Site, Target,
    Transfer, demangle,
};

/// An image whose variables exist.
pub(super) struct Loaded {
    pub image: &'static Image,
    /// One piece of memory for each kind of variable, since programs have many small ones.
    slabs: Vec<(Pitched, u64)>,
}

fn kind_of(global: &Global) -> Option<MemoryKind> {
    match global.space {
        Space::Global if global.managed => Some(MemoryKind::Managed),
        Space::Global => Some(MemoryKind::Variable),
        Space::Const => Some(MemoryKind::Constant),
        _ => None,
    }
}

impl Runtime {
    pub(super) fn create_variables(&self, image: &'static Image) -> Outcome {
        let globals = &image.program.symbols().globals;
        let mut addresses = HashMap::new();
        let mut slabs = Vec::new();
        for kind in [MemoryKind::Variable, MemoryKind::Constant, MemoryKind::Managed] {
            let members = || globals.iter().filter(|(_, global)| kind_of(global) == Some(kind));
            let room = |global: &Global| {
                self.footprint(global.bytes.clamp(1, 1 << 48)) + u64::from(global.align)
            };
            let bytes = members().fold(0, |sum: u64, (_, global)| sum.saturating_add(room(global)));
            if bytes == 0 {
                continue;
            }
            let mut next = self.obtain(kind, bytes)?;
            slabs.push((Pitched::linear(next, Some(kind)), bytes));
            for (id, global) in members() {
                let address = next.next_multiple_of(global.align.max(1).into());
                next = address + self.footprint(global.bytes.max(1));
                addresses.insert(id, address);
                let name = Some(demangle(&global.name).into());
                let allocation = Allocation::new(address, global.bytes, kind, Site::Device(None));
                self.context.allocations.insert(Allocation { name, ..allocation });
            }
        }
        image.place_variables(addresses);
        let loaded = Loaded { image, slabs };
        self.initialize_variables(&loaded)?;
        self.variables.lock().push(loaded);
        Ok(())
    }

    /// Uses a stream of its own, so that it waits for none of the program's work.
    pub(super) fn initialize_variables(&self, loaded: &Loaded) -> Result<(), Error> {
        if loaded.slabs.is_empty() {
            return Ok(());
        }
        let site = HostSite::UNKNOWN;
        let zeros = loaded.slabs.iter().map(|&(to, bytes)| {
            let extent = Extent::linear(bytes);
            Command::Fill(Box::new(Fill { to, extent, value: 0, element_bytes: 1, site }))
        });
        let values = loaded.image.program.symbols().globals.iter().filter_map(|(id, global)| {
            let to = Pitched::linear(loaded.image.address(id)?, kind_of(global));
            let value =
                Some(initial_value(loaded.image, global)).filter(|value| !value.is_empty())?;
            let (from, extent) = (Pitched::linear(0, None), Extent::linear(value.len() as u64));
            let mut transfer = Transfer { to, from, extent, staged: None, site };
            transfer.stage(value.into());
            Some(Command::Copy(Box::new(transfer)))
        });
        let stream = self.engine.create_stream(false, 0)?;
        let done = zeros
            .chain(values)
            .try_for_each(|command| self.engine.enqueue(stream, command))
            .and_then(|()| self.engine.synchronize(Target::Stream(stream)));
        self.engine.destroy_stream(stream);
        done
    }
}

/// The bytes up to the last that is not known to be zero.
fn initial_value(image: &Image, global: &Global) -> Vec<u8> {
    let mut value = global.initial.clone();
    for relocation in &global.relocations {
        let target = match relocation.symbol {
            Symbol::Global(id) => image.address(id).unwrap_or(0),
            Symbol::Function(id) => id.address(),
        };
        let address = target.wrapping_add_signed(relocation.addend).to_le_bytes();
        let part = &address[relocation.bytes.start.into()..relocation.bytes.end.into()];
        let (start, end) = (relocation.offset as usize, relocation.offset as usize + part.len());
        value.resize(value.len().max(end), 0);
        value[start..end].copy_from_slice(part);
    }
    value.truncate(global.bytes as usize);
    value
}
