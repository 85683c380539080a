//! Keeps indices affine through a loop that the compiler has unrolled.
//!
//! nvcc puts a *remainder loop* of `count & 3` iterations before the unrolled one. Lanes may differ
//! in that number, so afterwards no index is known to be affine, although mostly they all agree.
//! This pass takes the lanes through both loops in groups that have the same number: usually one,
//! and never more than the number has values. Each thread does exactly what it did before.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use warpnest_ir::analysis::{Cfg, Dominators, Liveness, Loops};
use warpnest_ir::passes::{demote_values, promote_variables};
use warpnest_ir::{
    Block, Builder, Edge, Effects, Function, Inst, IntCompare, IntOp, Op, Terminator, Type, Value,
};

use crate::plan::close_loops::close_loops;
use crate::plan::divergence::{Divergence, Group};
use crate::plan::shape::{Form, Lanes};

/// What the first of the lanes that are running passes.
pub const FIRST_LANE: &str = "simd.first_lane";

/// Each attempt analyses the whole kernel.
const MOST_ATTEMPTS: usize = 12;

pub fn group_by_remainder(kernel: &mut Function, lanes: Lanes) {
    let candidates =
        kernel.reverse_postorder().into_iter().filter(|&block| remainder(kernel, block).is_some());
    let candidates: Vec<Block> = candidates.take(MOST_ATTEMPTS).collect();
    let mut irregular = None;
    for start in candidates {
        let Some(count) = remainder(kernel, start) else { continue };
        let mut grouped = kernel.clone();
        if both_loops(kernel, start)
            .is_some_and(|(blocks, after)| group(&mut grouped, start, count, &blocks, after))
        {
            let (before, after) = (
                irregular.get_or_insert_with(|| irregular_accesses(kernel, lanes)),
                irregular_accesses(&grouped, lanes),
            );
            if after < *before {
                (*kernel, *before) = (grouped, after);
            }
        }
    }
}

/// The `count & 3`, or the like, whose being zero decides the block's branch.
fn remainder(kernel: &Function, block: Block) -> Option<Value> {
    let Terminator::Branch(condition, _) = kernel.blocks[block].terminator else { return None };
    let test = kernel
        .producer(condition)
        .filter(|test| matches!(test.op, Op::Compare(IntCompare::Eq | IntCompare::Ne)))?;
    let and = kernel.producer(test.args[0]).filter(|and| and.op == Op::Int(IntOp::And))?;
    let is_remainder = matches!(kernel.as_constant(and.args[1]), Some(1 | 3 | 7))
        && kernel.as_constant(test.args[1]).is_some();
    is_remainder.then_some(test.args[0])
}

/// The fewest blocks after `start` that hold a loop which no `#pragma` keeps rolled, have no other
/// way in, and have one way out; and where that leads. No thread waits for another in them.
fn both_loops(kernel: &Function, start: Block) -> Option<(FxHashSet<Block>, Block)> {
    let cfg = Cfg::new(kernel);
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(&cfg, &dominators);
    let order = loops.compact_order(&cfg);
    let (mut inside, mut has_loop) = (FxHashSet::default(), false);
    let mut targets: FxHashSet<Block> = kernel.successors(start).collect();
    for &block in order.iter().skip_while(|&&block| block != start).skip(1) {
        let is_alone = |inst: &Inst| {
            let op = &kernel.insts[*inst].op;
            op.effects() < Effects::Convergent && !matches!(op, Op::ActiveMask | Op::Fence(..))
        };
        if !targets.contains(&block) {
            continue;
        }
        if has_loop && targets.len() == 1 && loops.innermost(block) == loops.innermost(start) {
            return loops.irreducible.is_empty().then_some((inside, block));
        }
        if !dominators.dominates(start, block) || !kernel.blocks[block].insts.iter().all(is_alone) {
            return None;
        }
        inside.insert(block);
        targets.extend(kernel.successors(block));
        targets.retain(|target| !inside.contains(target));
        let is_header = loops.innermost(block).is_some_and(|id| loops.all[id].header == block);
        has_loop |= is_header && !kernel.blocks[block].no_unroll;
    }
    None
}

/// Wraps `inside` in a loop, in which lanes take their turn when the first lane's count is theirs.
fn group(
    kernel: &mut Function,
    start: Block,
    count: Value,
    inside: &FxHashSet<Block>,
    after: Block,
) -> bool {
    let cfg = Cfg::new(kernel);
    let is_inside = |value: &Value| {
        cfg.defining_block(kernel, *value).is_some_and(|block| inside.contains(&block))
    };
    let results: Vec<Value> =
        Liveness::new(kernel, &cfg).live_in(after).iter().copied().filter(is_inside).collect();
    let Terminator::Branch(condition, edges) = kernel.blocks[start].terminator.clone() else {
        return false;
    };
    let Some(test) = kernel.producer(condition).cloned() else { return false };

    let [header, turn, latch] = [(); 3].map(|()| kernel.add_block());
    let types = kernel.types(&kernel.blocks[after].params);
    let onward: Vec<Value> = types.iter().map(|&ty| kernel.add_param(latch, ty)).collect();
    let is_done = kernel.add_param(latch, Type::Pred);
    let mut builder = Builder::new(kernel, start);
    builder.jump(header, &[]);
    builder.block = header;
    let first = builder.runtime(FIRST_LANE, Effects::Reads, &[count], &[builder.ty(count)])[0];
    let has_turn = builder.compare(IntCompare::Eq, count, first);
    let mut waiting: Vec<Value> = types.iter().map(|&ty| builder.function.undef(ty)).collect();
    waiting.push(builder.constant(Type::Pred, 0));
    builder.branch(has_turn, turn, Edge { to: latch, args: waiting });
    builder.block = turn;
    let condition = builder.value(test.op, &test.args, Type::Pred);
    builder.terminate(Terminator::Branch(condition, edges));
    builder.block = latch;
    builder.branch(is_done, Edge { to: after, args: onward }, header);

    let done = kernel.constant(Type::Pred, 1);
    for &block in inside.iter().chain([&turn]) {
        kernel.map_uses_in(block, |value| if value == count { first } else { value });
        for edge in
            kernel.blocks[block].terminator.edges_mut().iter_mut().filter(|edge| edge.to == after)
        {
            edge.to = latch;
            edge.args.push(done);
        }
    }
    demote_values(kernel, results);
    promote_variables(kernel);
    true
}

fn irregular_accesses(kernel: &Function, lanes: Lanes) -> usize {
    let mut kernel = kernel.clone();
    close_loops(&mut kernel);
    let divergence = Divergence::new(&kernel, Group::Vector(lanes), &SecondaryMap::new());
    let accesses = kernel
        .instructions()
        .map(|(_, inst)| &kernel.insts[inst])
        .filter(|inst| inst.op.access().is_some());
    accesses
        .filter(|access| divergence.shape(&kernel, access.args[0]).form == Form::Varying)
        .count()
}
