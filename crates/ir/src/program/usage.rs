//! What a kernel may use, from the outlines of the functions that it reaches.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::{DeviceCall, FuncId, GlobalId, Program, Space, Symbol};

/// What a kernel and its callees may use. Child kernels are named, not entered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub static_shared_bytes: u64,
    /// The kernels that it names, itself or through the initial value of a variable. A pointer
    /// from elsewhere may lead to any kernel whose address is taken.
    pub children: BTreeSet<FuncId>,
    pub device_calls: BTreeSet<DeviceCall>,
    pub variables: BTreeSet<GlobalId>,
    /// Whether the threads of a warp may reach a barrier through different instructions.
    pub unaligned_barriers: bool,
}

impl Program {
    /// What `kernel` may use. Nothing is lowered for this.
    pub fn usage(&self, kernel: FuncId) -> Usage {
        let mut usage = Usage::default();
        let mut mentions = Vec::new();
        for id in self.reachable(kernel) {
            let function = &self.functions[id];
            usage.device_calls.extend(function.provided.map(|spelling| spelling.call));
            mentions.extend(&function.mentions);
            let body = function.syntax.body.as_ref();
            usage.unaligned_barriers |= body.is_some_and(|body| body.unaligned_barriers);
        }
        while let Some(symbol) = mentions.pop() {
            match symbol {
                Symbol::Function(id) if self.functions[id].syntax.is_kernel => {
                    usage.children.insert(id);
                }
                Symbol::Global(id) if usage.variables.insert(id) => {
                    let relocations = &self.symbols.globals[id].relocations;
                    mentions.extend(relocations.iter().map(|relocation| relocation.symbol));
                }
                _ => {}
            }
        }
        usage.static_shared_bytes = (usage.variables.iter())
            .map(|&id| &self.symbols.globals[id])
            .filter(|global| global.space == Space::Shared && !global.dynamic)
            .fold(0, |end: u64, global| {
                end.next_multiple_of(global.align.into()).saturating_add(global.bytes).min(1 << 62)
            });
        usage
    }

    fn reachable(&self, kernel: FuncId) -> FxHashSet<FuncId> {
        let mut reached = FxHashSet::default();
        let mut wanted = vec![kernel];
        let mut indirect_callees = self.indirect_callees();
        while let Some(id) = wanted.pop() {
            if reached.insert(id) {
                let function = &self.functions[id];
                wanted.extend(&function.callees);
                if function.syntax.body.as_ref().is_some_and(|body| body.calls_indirectly) {
                    wanted.extend(&mut indirect_callees);
                }
            }
        }
        reached
    }
}
