//! The clean-up that follows lowering and every pass that leaves litter.

use rustc_hash::FxHashMap;

use super::fold::fold;
use super::remove_dead_code;
use super::simplify_branches::simplify_branches;
use crate::analysis::{Cfg, Dominators};
use crate::{Block, Effects, Function, Inst, Op, Values};

/// Each round may expose more, but what is left after these is not worth the time.
const ROUNDS: usize = 6;

/// Folds constants, merges equal pure instructions, straightens branches and removes dead code.
/// Floating-point arithmetic is never evaluated or reordered.
pub fn simplify(function: &mut Function) {
    for _ in 0..ROUNDS {
        number_values(function);
        if !simplify_branches(function) {
            break;
        }
    }
    remove_dead_code(function);
}

fn number_values(function: &mut Function) {
    let dominators = Dominators::new(&Cfg::new(function));
    let mut replacements = FxHashMap::default();
    let mut known = FxHashMap::<(Op, Values, _), (Block, Inst)>::default();
    for &block in &dominators.preorder {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            for arg in &mut function.insts[inst].args {
                *arg = replacements.get(arg).copied().unwrap_or(*arg);
            }
            if function.insts[inst].op.effects() == Effects::Pure {
                if let Some(value) = fold(function, inst) {
                    replacements.insert(function.insts[inst].results[0], value);
                    continue;
                }
                let data = &function.insts[inst];
                let key = (data.op.clone(), data.args.clone(), function.types(&data.results));
                let twin = known.entry(key).or_insert((block, inst));
                if !dominators.dominates(twin.0, block) {
                    *twin = (block, inst);
                } else if twin.1 != inst {
                    let results = function.insts[twin.1].results.iter().copied();
                    replacements.extend(data.results.iter().copied().zip(results));
                    continue;
                }
            }
            function.blocks[block].insts.push(inst);
        }
    }
    function.replace_uses(&replacements);
}
