//! Resolves known branches, and removes needless blocks and block parameters.

use rustc_hash::FxHashMap;

use crate::analysis::Cfg;
use crate::{Function, IntOp, Op, Terminator};

/// Returns whether a value was replaced or an edge removed, after which more may fold.
pub(super) fn simplify_branches(function: &mut Function) -> bool {
    let resolved = resolve_branches(function);
    let unified = replace_trivial_params(function);
    merge_blocks(function);
    resolved || unified
}

fn resolve_branches(function: &mut Function) -> bool {
    let mut changed = false;
    for block in function.reverse_postorder().into_iter().rev() {
        let mut terminator = function.blocks[block].terminator.clone();
        for edge in terminator.edges_mut() {
            let target = &function.blocks[edge.to];
            let is_bare = target.params.is_empty() && target.insts.is_empty() && !target.no_unroll;
            if let (true, Terminator::Jump(onward)) = (is_bare, &target.terminator) {
                *edge = onward.clone();
            }
        }
        if let Terminator::Branch(condition, edges) = &mut terminator {
            if let Some(not) = function.producer(*condition)
                && not.op == Op::Int(IntOp::Xor)
                && function.as_constant(not.args[1]) == Some(1)
            {
                *condition = not.args[0];
                edges.swap(0, 1);
            }
            let taken = function.as_constant(*condition).or((edges[0] == edges[1]).then_some(1));
            if let Some(taken) = taken {
                terminator = Terminator::Jump(edges[usize::from(taken == 0)].clone());
                changed = true;
            }
        }
        function.blocks[block].terminator = terminator;
    }
    changed
}

/// Replaces the uses of parameters that always get one value; they are then dead.
fn replace_trivial_params(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let mut replacements = FxHashMap::default();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &param in cfg.order.iter().flat_map(|&block| &function.blocks[block].params) {
            if replacements.contains_key(&param) {
                continue;
            }
            let resolve =
                |value| std::iter::successors(Some(value), |v| replacements.get(v).copied()).last();
            let mut incoming = cfg
                .incoming(function, param)
                .into_iter()
                .filter_map(resolve)
                .filter(|&value| value != param);
            if let Some(first) = incoming.next()
                && incoming.all(|value| value == first)
            {
                replacements.insert(param, first);
                changed = true;
            }
        }
    }
    function.replace_uses(&replacements);
    if !replacements.is_empty() {
        super::remove_dead_code(function);
    }
    !replacements.is_empty()
}

fn merge_blocks(function: &mut Function) {
    let cfg = Cfg::new(function);
    for &block in &cfg.order {
        while let Terminator::Jump(edge) = &function.blocks[block].terminator
            && edge.args.is_empty()
            && cfg.predecessors(edge.to).len() == 1
        {
            let next = edge.to;
            let next = &mut function.blocks[next];
            let insts = std::mem::take(&mut next.insts);
            let terminator = std::mem::replace(&mut next.terminator, Terminator::Exit);
            let (location, no_unroll) = (next.location.take(), next.no_unroll);
            let data = &mut function.blocks[block];
            data.insts.extend(insts);
            (data.terminator, data.location) = (terminator, location);
            data.no_unroll |= no_unroll;
        }
    }
}
