//! Finds loops that may wait for another thread by reading memory again and again.

use cranelift_entity::EntitySet;

use super::{Cfg, Dominators, LoopId, Loops};
use crate::{AtomicOp, Block, Effects, Function, InstData, Op, Order, Terminator, Value};

/// The latches of such loops. A loop polls if it decides whether to go on by an atomic or volatile
/// read of an address that it does not move forward, unless it is a compare-and-swap that retries
/// with the value that it found, which waits for nobody.
pub fn polling_latches(function: &Function) -> Vec<Block> {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    let polls =
        |&(id, _): &(LoopId, _)| Candidate { function, cfg: &cfg, loops: &loops, id }.polls();
    loops.all.iter().filter(polls).flat_map(|(_, data)| data.latches.clone()).collect()
}

struct Candidate<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    loops: &'a Loops,
    id: LoopId,
}

impl Candidate<'_> {
    fn polls(&self) -> bool {
        let Self { function, loops, id, .. } = *self;
        let blocks = &loops.all[id].blocks;
        let insts =
            || blocks.iter().flat_map(|&b| &function.blocks[b].insts).map(|&i| &function.insts[i]);
        // A fence makes plain loads read afresh, and old code relies on that.
        let is_fenced = insts().any(|inst| matches!(inst.op, Op::Fence(..)));
        let mut reads = insts().filter(|inst| self.may_poll(inst, is_fenced)).peekable();
        if reads.peek().is_none() {
            return false;
        }
        let leaves =
            |&&block: &&Block| function.successors(block).any(|to| !loops.contains(id, to));
        let deciding =
            self.sources(blocks.iter().filter(leaves).filter_map(|&b| self.condition(b)));
        reads.any(|read| read.results.iter().any(|&result| deciding.contains(result)))
    }

    fn may_poll(&self, inst: &InstData, is_fenced: bool) -> bool {
        let sees_others = match &inst.op {
            Op::Load(access) => {
                inst.op.effects() != Effects::Pure
                    && (is_fenced || access.order != Order::Weak || access.hints.is_some())
            }
            Op::Atomic(AtomicOp::CompareAndSwap, _) => !self.retries(inst),
            Op::Atomic(..) => true,
            _ => false,
        };
        sees_others && !self.advances(inst.args[0])
    }

    /// Whether what the swap expects is simply what it last found.
    fn retries(&self, swap: &InstData) -> bool {
        let unwrap = |value| match self.function.producer(value) {
            Some(cast) if matches!(cast.op, Op::Cast(_)) => cast.args[0],
            _ => value,
        };
        let incoming = self.cfg.incoming(self.function, unwrap(swap.args[1]));
        incoming.into_iter().any(|value| unwrap(value) == swap.results[0])
    }

    /// Whether the address is a fixed base plus a counter that every iteration steps.
    fn advances(&self, address: Value) -> bool {
        use crate::IntOp::{Add, Mul, Shl, Sub};
        let is_fixed = |value| !self.loops.defines(self.id, self.function, self.cfg, value);
        let step_from = |value| {
            let inst = self.function.producer(value)?;
            match (&inst.op, &inst.args[..]) {
                (Op::Cast(_) | Op::FromGeneric(_) | Op::ToGeneric(_), &[a]) => Some(a),
                (Op::Int(Add | Sub | Mul | Shl), &[a, b]) if is_fixed(b) => Some(a),
                (Op::Int(Add), &[a, b]) if is_fixed(a) => Some(b),
                _ => None,
            }
        };
        let root = |value| std::iter::successors(Some(value), |&v| step_from(v)).last();
        let Some(counter) = root(address) else { return false };
        let header = &self.function.blocks[self.loops.all[self.id].header];
        let mut updates =
            self.cfg.incoming(self.function, counter).into_iter().filter(|&v| !is_fixed(v));
        header.params.contains(&counter)
            && updates.all(|next| next != counter && root(next) == Some(counter))
    }

    fn condition(&self, block: Block) -> Option<Value> {
        match self.function.blocks[block].terminator {
            Terminator::Branch(condition, _) => Some(condition),
            _ => None,
        }
    }

    /// All values of the loop that `roots` depend on. Where ways join, or memory that the loop
    /// may have written is read, any of its branches may matter.
    fn sources(&self, roots: impl Iterator<Item = Value>) -> EntitySet<Value> {
        let Self { function, cfg, loops, id } = *self;
        let mut branches = Some(loops.all[id].blocks.iter().filter_map(|&b| self.condition(b)));
        let mut pending: Vec<Value> = roots.collect();
        let mut seen = EntitySet::new();
        while let Some(value) = pending.pop() {
            if !loops.defines(id, function, cfg, value) || !seen.insert(value) {
                continue;
            }
            let producer = function.producer(value);
            pending.extend(producer.iter().flat_map(|inst| &inst.args));
            pending.extend(cfg.incoming(function, value));
            let is_carried = function.blocks[loops.all[id].header].params.contains(&value);
            if producer.map_or(!is_carried, |inst| {
                matches!(inst.op, Op::Load(_)) && inst.op.effects() != Effects::Pure
            }) {
                pending.extend(branches.take().into_iter().flatten());
            }
        }
        seen
    }
}
