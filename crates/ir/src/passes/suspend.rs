//! Cuts a function at given points, so that a thread can stop there and resume later.
//!
//! What is live across a point is saved before it and restored after it, except for cheap pure
//! values, which are computed again. The caller decides what stopping means and where slots are
//! kept: the CPU engine cuts at barriers, the GPU engine at waits, and `flatten` at calls.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::demote_values;
use crate::analysis::{Cfg, Liveness};
use crate::{Block, Builder, Effects, Function, Inst, IntOp, Op, Slot, Terminator, Type, Value};

/// The most instructions that are repeated to spare one slot.
const RECOMPUTE_LIMIT: u32 = 24;

pub struct Suspension {
    /// In the order given; `Terminator::Suspend` holds an index into this.
    pub points: Vec<SuspensionPoint>,
    /// The value that each slot keeps, at every point where it is live.
    pub slots: PrimaryMap<Slot, (Value, Type)>,
}

pub struct SuspensionPoint {
    /// Ends with the `Save`s and `Terminator::Suspend`.
    pub stop: Block,
    /// Has the `Restore`s, and then the instruction that was named. No edge leads here.
    pub resume: Block,
    pub slots: Vec<Slot>,
}

/// Cuts before each of the reachable instructions `before`.
///
/// The function is left with variables. The caller adds edges to the `resume` blocks or extracts
/// them, replaces `Save` and `Restore`, and calls `promote_variables`. Variables that the function
/// already has are not saved.
pub fn suspend(function: &mut Function, before: &[Inst]) -> Suspension {
    let named: FxHashSet<Inst> = before.iter().copied().collect();
    let mut rests = FxHashMap::default();
    for block in function.reverse_postorder() {
        for index in (0..function.blocks[block].insts.len()).rev() {
            let inst = function.blocks[block].insts[index];
            if named.contains(&inst) {
                rests.insert(inst, function.split_block(block, index));
            }
        }
    }
    let cfg = Cfg::new(function);
    let liveness = Liveness::new(function, &cfg);
    let recomputable = recomputable(function);
    // Demotion changes arguments, so the recipes are read from the function as it is now.
    let original = function.clone();
    let live = before.iter().flat_map(|inst| liveness.live_in(rests[inst])).copied();
    let variables = demote_values(function, live);

    let mut suspension = Suspension { points: Vec::new(), slots: PrimaryMap::new() };
    let mut slot_of = FxHashMap::default();
    for (index, inst) in before.iter().enumerate() {
        let rest = rests[inst];
        let mut point = SuspensionPoint {
            stop: cfg.predecessors(rest)[0],
            resume: function.add_block(),
            slots: Vec::new(),
        };
        let mut builder = Builder::new(function, point.resume);
        builder.location = original.insts[*inst].location.clone();
        let mut recomputed = FxHashMap::default();
        for &value in liveness.live_in(rest) {
            let (ty, variable) = (builder.ty(value), variables[&value]);
            let restored = if recomputable[value].is_some() {
                recompute(&mut builder, &original, value, &mut recomputed)
            } else {
                let slot =
                    *slot_of.entry(value).or_insert_with(|| suspension.slots.push((value, ty)));
                point.slots.push(slot);
                builder.block = point.stop;
                let current = builder.get(variable);
                builder.inst(Op::Save(slot), &[current], &[]);
                builder.block = point.resume;
                builder.value(Op::Restore(slot), &[], ty)
            };
            builder.set(variable, restored);
        }
        builder.jump(rest, &[]);
        builder.block = point.stop;
        builder.terminate(Terminator::Suspend(index));
        suspension.points.push(point);
    }
    suspension
}

/// For each value that follows cheaply from the thread's identity and parameters, what that costs.
fn recomputable(function: &Function) -> SecondaryMap<Value, Option<u32>> {
    let mut costs = SecondaryMap::<Value, Option<u32>>::new();
    for (_, inst) in function.instructions() {
        let inst = &function.insts[inst];
        let is_cheap = match inst.op {
            Op::Int(IntOp::DivS | IntOp::DivU | IntOp::RemS | IntOp::RemU) => {
                function.as_constant(inst.args[1]).is_some()
            }
            Op::Float(_) | Op::Native(_) | Op::Runtime(_) => false,
            _ => inst.op.effects() == Effects::Pure,
        };
        let of = |&arg: &Value| function.as_constant(arg).map_or(costs[arg], |_| Some(0));
        let cost = inst.args.iter().map(of).sum::<Option<u32>>().map(|cost| cost + 1);
        for &result in &inst.results {
            costs[result] = cost.filter(|&cost| is_cheap && cost <= RECOMPUTE_LIMIT);
        }
    }
    costs
}

fn recompute(
    builder: &mut Builder,
    original: &Function,
    value: Value,
    done: &mut FxHashMap<Value, Value>,
) -> Value {
    let Some(inst) = original.producer(value) else { return value };
    if !done.contains_key(&value) {
        let args: Vec<_> =
            inst.args.iter().map(|&arg| recompute(builder, original, arg, done)).collect();
        let results = builder.inst(inst.op.clone(), &args, &original.types(&inst.results));
        done.extend(inst.results.iter().copied().zip(results));
    }
    done[&value]
}
