//! Moves the look-ups of memory checks down to where their results are needed.
//!
//! A child's parameters are looked up by its own threads, and often only one of them uses a pointer.

use cranelift_entity::{EntitySet, SecondaryMap};
use warpnest_check::protocol::LOOK_UP;
use warpnest_ir::analysis::{Cfg, Dominators, Loops};
use warpnest_ir::{Block, Effects, Function, Inst, Op, Value};

/// The function frees no memory, so a later look-up finds the same.
pub fn sink_look_ups(function: &mut Function) {
    let cfg = Cfg::new(function);
    let dominators = Dominators::new(&cfg);
    let loops = Loops::new(&cfg, &dominators);
    let movable = look_ups_and_derived(function);
    let ancestors = |block| std::iter::successors(Some(block), |&block| dominators.parent(block));

    // The nearest block that dominates all uses. They are visited before their definitions.
    let mut needed = SecondaryMap::<Value, Option<Block>>::new();
    let join = |known: Option<Block>, block: Block| match known {
        Some(known) => ancestors(known).find(|&above| dominators.dominates(above, block)),
        None => Some(block),
    };
    for &block in cfg.order.iter().rev() {
        for value in function.blocks[block].terminator.uses() {
            needed[value] = join(needed[value], block);
        }
        for index in (0..function.blocks[block].insts.len()).rev() {
            let inst = function.blocks[block].insts[index];
            let uses = function.insts[inst].results.iter().filter_map(|&result| needed[result]);
            let lowest = movable.contains(inst).then(|| uses.fold(None, join)).flatten();
            let runs_no_more_often =
                |&place: &Block| loops.innermost(place) == loops.innermost(block);
            let place = lowest
                .and_then(|lowest| ancestors(lowest).find(runs_no_more_often))
                .unwrap_or(block);
            if place != block {
                function.blocks[block].insts.remove(index);
                function.blocks[place].insts.insert(0, inst);
            }
            for &arg in &function.insts[inst].args {
                needed[arg] = join(needed[arg], place);
            }
        }
    }
}

fn look_ups_and_derived(function: &Function) -> EntitySet<Inst> {
    let (mut insts, mut values) = (EntitySet::new(), EntitySet::<Value>::new());
    for (_, inst) in function.instructions() {
        let data = &function.insts[inst];
        let is_derived = data.args.iter().any(|&arg| values.contains(arg));
        let is_look_up = matches!(&data.op, Op::Runtime(call) if *call.name == *LOOK_UP);
        if is_look_up || (is_derived && data.op.effects() == Effects::Pure) {
            insts.insert(inst);
            values.extend(data.results.iter().copied());
        }
    }
    insts
}
