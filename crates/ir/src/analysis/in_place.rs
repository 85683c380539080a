//! Whether running a kernel twice with the same arguments would differ from running it once.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashSet;

use super::Cfg;
use crate::{Function, InstData, Module, Op, Space, Value};

/// Whether the kernel stores to global memory something that it computed from a load of the same
/// address. Atomics do not count: a program that uses them means its launches to add up.
pub fn updates_in_place(module: &Module) -> bool {
    module.functions.values().any(|function| {
        let cfg = Cfg::new(function);
        let insts = || function.instructions().map(|(_, inst)| &function.insts[inst]);
        let loaded: FxHashSet<Value> = insts().filter_map(global_load).collect();
        insts().any(|inst| {
            matches!(&inst.op, Op::Store(access) if is_global(access.space))
                && loaded.contains(&inst.args[0])
                && depends_on_load(function, &cfg, &inst.args[1..], inst.args[0])
        })
    })
}

fn is_global(space: Space) -> bool {
    matches!(space, Space::Global | Space::Generic)
}

fn global_load(inst: &InstData) -> Option<Value> {
    matches!(&inst.op, Op::Load(access) if is_global(access.space)).then(|| inst.args[0])
}

fn depends_on_load(function: &Function, cfg: &Cfg, values: &[Value], address: Value) -> bool {
    let (mut pending, mut seen) = (values.to_vec(), EntitySet::new());
    while let Some(value) = pending.pop() {
        if !seen.insert(value) {
            continue;
        }
        match function.producer(value) {
            Some(inst) if global_load(inst) == Some(address) => return true,
            Some(inst) => pending.extend(&inst.args),
            None => pending.extend(cfg.incoming(function, value)),
        }
    }
    false
}
