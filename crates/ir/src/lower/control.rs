//! Branches, exits and barriers.

use warpnest_ptx::{Instruction, Operand};

use super::scope::Binding;
use super::{Lowered, Lowering, Result};
use crate::{Barrier, Block, IntCompare, Op, Terminator, Type, Value};

impl<'a> Lowering<'a> {
    pub(super) fn control(&mut self, instruction: &'a Instruction<'a>) -> Result<Lowered> {
        match (instruction.opcode, instruction.operands.as_slice()) {
            ("activemask", [to]) => {
                let mask = self.b.value(Op::ActiveMask, &[], Type::I32);
                return self.write(to, mask).map(|()| Lowered::Core);
            }
            ("bra", [Operand::Name(name)]) => {
                let target = self.label(name)?;
                self.b.jump(target, &[]);
            }
            ("brx", [index, Operand::Name(list)]) => {
                let Some(Binding::Targets(names @ [_, ..])) = self.find(list) else {
                    return Err(self.wrong_operands(instruction));
                };
                let targets = names.iter().map(|name| self.label(name));
                let targets = targets.collect::<Result<Vec<_>>>()?;
                let index = self.read_as(index, Type::I32)?;
                self.branch_by_index(index, 0, &targets);
            }
            ("ret", []) => self.leave()?,
            ("exit", []) => self.b.terminate(Terminator::Exit),
            ("trap", []) => self.b.terminate(Terminator::Trap),
            _ => return Err(self.wrong_operands(instruction)),
        }
        self.b.block = self.b.function.add_block();
        Ok(Lowered::Core)
    }

    pub(super) fn conditional_branch(&mut self, condition: Value, bra: &'a Instruction) -> Result {
        let [Operand::Name(name)] = bra.operands.as_slice() else {
            return Err(self.wrong_operands(bra));
        };
        let (target, next) = (self.label(name)?, self.b.function.add_block());
        self.b.branch(condition, target, next);
        self.b.block = next;
        Ok(())
    }

    /// A binary search among `targets`, of which the first has the index `first`.
    fn branch_by_index(&mut self, index: Value, first: usize, targets: &[Block]) {
        if targets.iter().all(|&target| target == targets[0]) {
            return self.b.jump(targets[0], &[]);
        }
        let (low, high) = targets.split_at(targets.len() / 2);
        let middle = first + low.len();
        let is_low = self.b.compare_const(IntCompare::LtU, index, middle as u64);
        let [below, above] = [(); 2].map(|()| self.b.function.add_block());
        self.b.branch(is_low, below, above);
        for (block, first, targets) in [(below, first, low), (above, middle, high)] {
            self.b.block = block;
            self.branch_by_index(index, first, targets);
        }
    }

    pub(super) fn barrier(&mut self, instruction: &'a Instruction<'a>) -> Result<Lowered> {
        let mut modifiers = instruction.modifiers.clone();
        modifiers.retain(|name| !matches!(*name, "cta" | "aligned"));
        let (barrier, result) = match modifiers.as_slice() {
            ["sync"] => (Barrier::Sync, None),
            ["arrive"] => (Barrier::Arrive, None),
            ["red", "popc", "u32"] => (Barrier::Count, Some(Type::I32)),
            ["red", "and", "pred"] => (Barrier::All, Some(Type::Pred)),
            ["red", "or", "pred"] => (Barrier::Any, Some(Type::Pred)),
            _ => return Ok(Lowered::Declined),
        };
        let (reduction, selection) = match (result, instruction.operands.as_slice()) {
            (Some(_), [to, selection @ .., vote]) => (Some((to, vote)), selection),
            (Some(_), _) => return Err(self.wrong_operands(instruction)),
            (None, selection) => (None, selection),
        };
        let mut args = match selection {
            [id] => vec![self.read_as(id, Type::I32)?, self.b.i32(0)],
            [id, threads] => vec![self.read_as(id, Type::I32)?, self.read_as(threads, Type::I32)?],
            _ => return Err(self.wrong_operands(instruction)),
        };
        if let Some((_, vote)) = reduction {
            args.push(self.read_as(vote, Type::Pred)?);
        }
        let results = self.b.inst(Op::Barrier(barrier), &args, result.as_slice());
        if let Some((to, _)) = reduction {
            self.write(to, results[0])?;
        }
        Ok(Lowered::Core)
    }
}
