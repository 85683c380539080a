//! Declarations of module variables.

use std::collections::BTreeSet;

use super::commas;
use crate::{Global, GlobalId, Space, Symbol, Symbols};

/// The name that a variable is printed with, by which the driver finds it.
pub fn variable_name(id: GlobalId) -> String {
    format!("warpnest_{id}")
}

/// Declares `used`, each after the variables that its initial value points to.
pub fn declare(symbols: &Symbols, used: &BTreeSet<GlobalId>) -> String {
    let mut text = String::new();
    let mut seen = BTreeSet::new();
    let mut pending: Vec<_> = used.iter().rev().map(|&id| (id, false)).collect();
    while let Some((id, is_ready)) = pending.pop() {
        let global = &symbols.globals[id];
        if is_ready {
            text += &declaration(id, global);
        } else if seen.insert(id) {
            pending.push((id, true));
            for relocation in &global.relocations {
                if let Symbol::Global(target) = relocation.symbol {
                    pending.push((target, false));
                }
            }
        }
    }
    text
}

fn declaration(id: GlobalId, global: &Global) -> String {
    let (space, align, name) = (global.space.ptx_name(), global.align, variable_name(id));
    if global.dynamic {
        return format!(".extern .shared .align {align} .b8 {name}[];\n");
    }
    let linkage = if global.space == Space::Shared { "" } else { ".visible " };
    let initial = match initial_bytes(global).as_slice() {
        [] => String::new(),
        bytes => format!(" = {{{}}}", commas(bytes)),
    };
    format!("{linkage}.{space} .align {align} .b8 {name}[{}]{initial};\n", global.bytes.max(1))
}

fn initial_bytes(global: &Global) -> Vec<String> {
    let mut bytes: Vec<String> = global.initial.iter().map(u8::to_string).collect();
    for relocation in &global.relocations {
        let addend = relocation.addend;
        for (text, byte) in
            bytes[relocation.offset as usize..].iter_mut().zip(relocation.bytes.clone())
        {
            let shift = 8 * u32::from(byte);
            *text = match relocation.symbol {
                Symbol::Function(id) => {
                    (id.address().wrapping_add_signed(addend) >> shift & 0xff).to_string()
                }
                Symbol::Global(id) => {
                    format!("{:#X}(generic({})+{addend})", 0xffu64 << shift, variable_name(id))
                }
            };
        }
    }
    bytes
}
