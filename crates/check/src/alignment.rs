//! How many low bits of each number, and of each pointer's offset from its root, are zero.

use rustc_hash::FxHashMap;
use warpnest_ir::analysis::Cfg;
use warpnest_ir::{Cast, Function, InstData, IntOp, Op, Value, ValueDef};

use crate::provenance::Provenance;

/// No access needs more.
const MOST_ZEROS: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Zeros {
    of_value: u32,
    of_offset: u32,
}

pub struct Alignment(FxHashMap<Value, Zeros>);

impl Alignment {
    pub fn new(function: &Function, cfg: &Cfg, provenance: &Provenance) -> Self {
        let mut this = Self(FxHashMap::default());
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &cfg.order {
                let data = &function.blocks[block];
                for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                    if let [result] = inst.results[..] {
                        let of_value = this.of_value(function, inst).min(MOST_ZEROS);
                        let of_offset = this.of_offset(function, provenance, inst);
                        this.0.insert(result, Zeros { of_value, of_offset });
                    }
                }
                for edge in data.terminator.edges() {
                    for (&param, &arg) in function.blocks[edge.to].params.iter().zip(&edge.args) {
                        let (new, old) = (this.zeros(function, arg), this.0.get(&param).copied());
                        let least = old.map_or(new, |old| Zeros {
                            of_value: old.of_value.min(new.of_value),
                            of_offset: old.of_offset.min(new.of_offset),
                        });
                        changed |= this.0.insert(param, least) != Some(least);
                    }
                }
            }
        }
        this
    }

    /// Whether `address` is a multiple of `bytes` whenever the base of its root's bounds is.
    pub fn follows_root(&self, function: &Function, address: Value, bytes: u32) -> bool {
        self.zeros(function, address).of_offset >= bytes.ilog2()
    }

    fn zeros(&self, function: &Function, value: Value) -> Zeros {
        let of_value = match function.def(value) {
            ValueDef::Const(bits) => bits.trailing_zeros().min(MOST_ZEROS),
            ValueDef::Undef => MOST_ZEROS,
            _ => 0,
        };
        self.0.get(&value).copied().unwrap_or(Zeros { of_value, of_offset: MOST_ZEROS })
    }

    fn of_value(&self, function: &Function, inst: &InstData) -> u32 {
        use IntOp::*;
        let arg = |index: usize| self.zeros(function, inst.args[index]).of_value;
        match inst.op {
            Op::Int(Add | Sub | Or | Xor | MinS | MinU | MaxS | MaxU) => arg(0).min(arg(1)),
            Op::Int(Mul) => arg(0) + arg(1),
            Op::Int(And) => arg(0).max(arg(1)),
            Op::Int(Shl) => {
                arg(0) + function.as_constant(inst.args[1]).map_or(0, |by| by.min(64) as u32)
            }
            Op::Cast(Cast::ZeroExtend | Cast::SignExtend | Cast::Truncate) | Op::Low => arg(0),
            Op::Select => arg(1).min(arg(2)),
            _ => 0,
        }
    }

    fn of_offset(&self, function: &Function, provenance: &Provenance, inst: &InstData) -> u32 {
        let zeros = |value| self.zeros(function, value);
        if inst.op == Op::Select {
            return zeros(inst.args[1]).of_offset.min(zeros(inst.args[2]).of_offset);
        }
        let result = inst.results[0];
        match provenance.pointer_and_other(inst) {
            _ if provenance.root_of(function, result) == result => MOST_ZEROS,
            Some((pointer, None)) => zeros(pointer).of_offset,
            Some((pointer, Some(other))) if inst.op != Op::Int(IntOp::And) => {
                zeros(pointer).of_offset.min(zeros(other).of_value)
            }
            _ => 0,
        }
    }
}
