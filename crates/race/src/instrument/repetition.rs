//! Whether every block of a grid must use shared memory in the same way.
//!
//! That is so if no address in it, and no decision to access it or to synchronise, depends on the
//! block's index or on anything loaded. One block without a fault then vouches for the rest.

use std::collections::BTreeSet;

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use warpnest_ir::analysis::{Cfg, Dominators, Loops};
use warpnest_ir::{
    Block, Effects, Function, InstData, Location, Op, Order, Space, Special, Terminator, Value,
    WarpOp,
};

use crate::hook::Repetition;

/// With the positions of the optional loads, which no other load of shared memory has.
pub fn repetition(function: &Function) -> Option<(Repetition, Vec<Location>)> {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let variation = Variation::new(function, &cfg, &loops);
    let (mut writes_back, mut optional, mut certain) = (false, Vec::new(), Vec::new());
    for (block, inst) in function.instructions() {
        let inst = &function.insts[inst];
        let deciding = match (&inst.op, inst.op.access()) {
            (Op::ToGeneric(Space::Shared) | Op::Fence(..), _) => return None,
            (_, Some(access)) if is_fence(access.order) => return None,
            (_, Some(access)) if access.space == Space::Shared => &inst.args[..1],
            (Op::Barrier(_), _) => &inst.args[..2],
            (Op::Warp(WarpOp::Sync), _) => &inst.args[..1],
            _ => continue,
        };
        if deciding.iter().any(|&value| variation.values.contains(value)) {
            return None;
        }
        match (&inst.op, variation.blocks.contains(block)) {
            (Op::Load(_), false) => certain.push(&inst.location),
            (_, false) => {}
            (Op::Load(_), true) if loops.innermost(block).is_none() => {
                optional.push(inst.location.clone())
            }
            _ if variation.stores_where_it_loaded(block, inst) => writes_back = true,
            _ => return None,
        }
    }
    let repetition = Repetition { writes_back, optional_loads: optional.len().try_into().ok()? };
    (!optional.iter().any(|location| certain.contains(&location))).then_some((repetition, optional))
}

fn is_fence(order: Order) -> bool {
    !matches!(order, Order::Weak | Order::Volatile | Order::Relaxed)
}

/// What can differ between a thread and its namesake in another block.
struct Variation<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    /// An order in which a loop comes before all that follows it.
    ranks: FxHashMap<Block, usize>,
    values: EntitySet<Value>,
    /// Whether they run, or how often.
    blocks: EntitySet<Block>,
}

impl<'a> Variation<'a> {
    fn new(function: &'a Function, cfg: &'a Cfg, loops: &Loops) -> Self {
        let ranks = loops.compact_order(cfg).into_iter().zip(0..).collect();
        let mut this =
            Self { function, cfg, ranks, values: EntitySet::new(), blocks: EntitySet::new() };
        let mut forks = EntitySet::new();
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for &block in &cfg.order {
                let data = &function.blocks[block];
                for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                    if varies_by_itself(&inst.op)
                        || inst.args.iter().any(|&arg| this.values.contains(arg))
                    {
                        inst.results.iter().for_each(|&result| _ = this.values.insert(result));
                    }
                }
                for edge in data.terminator.edges() {
                    for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.to].params) {
                        has_grown |= this.values.contains(arg) && this.values.insert(param);
                    }
                }
                if let Terminator::Branch(condition, _) = data.terminator
                    && this.values.contains(condition)
                    && forks.insert(block)
                {
                    this.mark_until_join(block);
                    has_grown = true;
                }
            }
        }
        this
    }

    /// Marks the blocks between a branch and one that all its ways pass, and what they merge.
    fn mark_until_join(&mut self, fork: Block) {
        let (function, ranks) = (self.function, &self.ranks);
        let ranked = |block| function.successors(block).map(|next| (ranks[&next], next));
        let mut frontier: BTreeSet<_> = ranked(fork).collect();
        let (mut seen, mut has_exited) = (EntitySet::new(), false);
        while let Some((_, block)) = frontier.pop_first() {
            function.blocks[block].params.iter().for_each(|&param| _ = self.values.insert(param));
            if frontier.is_empty() && !has_exited {
                return;
            }
            seen.insert(block);
            self.blocks.insert(block);
            // A trap ends the whole grid.
            has_exited |= function.blocks[block].terminator == Terminator::Exit;
            frontier.extend(ranked(block).filter(|&(_, next)| !seen.contains(next)));
        }
    }

    /// Whether it is a store to what every such thread has loaded since its last synchronisation.
    fn stores_where_it_loaded(&self, block: Block, store: &InstData) -> bool {
        let Op::Store(stored) = &store.op else { return false };
        let only_predecessor = |&block: &Block| match self.cfg.predecessors(block) {
            &[only] => Some(only),
            _ => None,
        };
        for block in std::iter::successors(Some(block), only_predecessor) {
            for inst in self.function.blocks[block]
                .insts
                .iter()
                .rev()
                .map(|&inst| &self.function.insts[inst])
            {
                if inst.op.effects() == Effects::Convergent {
                    return false;
                }
                if matches!(&inst.op, Op::Load(loaded) if loaded == stored && loaded.order == Order::Weak)
                    && inst.args[0] == store.args[0]
                    && !self.blocks.contains(block)
                {
                    return true;
                }
            }
        }
        false
    }
}

fn varies_by_itself(op: &Op) -> bool {
    matches!(op, Op::Special(Special::BlockIdx(_))) || op.effects() != Effects::Pure
}
