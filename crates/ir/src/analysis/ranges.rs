//! The least and greatest value of an integer.
//!
//! A range is found on demand, from the operations that compute the value and the branches that
//! lead to its use. Each question gets a fixed budget, so the time is linear in the questions.

use rustc_hash::FxHashMap;

use super::{Cfg, Dominators};
use crate::{
    Axis, Block, Cast, Function, InstData, IntCompare, IntOp, Kernel, Op, Special, Terminator,
    Type, Value, ValueDef,
};

const STEPS_PER_QUESTION: u32 = 200;
const MOST_DOMINATORS: usize = 24;
const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];

/// Both ends are included. Values are read as signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub min: i128,
    pub max: i128,
}

impl Range {
    pub fn new(min: impl Into<i128>, max: impl Into<i128>) -> Self {
        Self { min: min.into(), max: max.into() }
    }

    fn all(ty: Type) -> Self {
        let half = 1i128 << (ty.bits().min(64) - 1);
        Self::new(-half, half - 1)
    }

    fn holds(self, other: Self) -> bool {
        self.min <= other.min && other.max <= self.max
    }

    fn union(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    fn plus(self, other: Self) -> Self {
        Self::new(self.min + other.min, self.max + other.max)
    }

    /// The range of `op`, if nothing wraps.
    pub fn apply(self, op: IntOp, other: Self) -> Option<Self> {
        use IntOp::*;
        let (a, b) = (self, other);
        let constant = (b.min == b.max).then_some(b.min);
        let are_natural = a.min >= 0 && b.min >= 0;
        Some(match (op, constant) {
            (Add, _) => a.plus(b),
            (Sub, _) => a.plus(Self::new(-b.max, -b.min)),
            (Mul, _) => [a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max]
                .map(|corner| Self::new(corner, corner))
                .into_iter()
                .reduce(Self::union)?,
            (Shl, Some(by @ 0..63)) => Self::new(a.min << by, a.max << by),
            (ShrS, Some(by @ 0..63)) => Self::new(a.min >> by, a.max >> by),
            (ShrS | ShrU, _) if are_natural => {
                Self::new(a.min >> b.max.min(64), a.max >> b.min.min(64))
            }
            (DivS | DivU, _) if a.min >= 0 && b.min > 0 => Self::new(a.min / b.max, a.max / b.min),
            (RemS, _) if a.min >= 0 && b.min > 0 => Self::new(0, b.max - 1),
            (RemU, _) if b.min > 0 => Self::new(0, b.max - 1),
            (And | MinU, _) => {
                let natural = [a, b].into_iter().filter(|range| range.min >= 0);
                Self::new(0, natural.map(|range| range.max).min()?)
            }
            (Or | Xor, _) if are_natural => {
                Self::new(0, ((a.max.max(b.max) as u128 + 1).next_power_of_two() - 1) as i128)
            }
            (MinS, _) => Self::new(a.min.min(b.min), a.max.min(b.max)),
            (MaxS, _) => Self::new(a.min.max(b.min), a.max.max(b.max)),
            _ => return None,
        })
    }

    /// What is left if a value of this range compares so with one of `other`.
    fn given(self, how: IntCompare, other: Self) -> Self {
        use IntCompare::*;
        let below = |max| Self::new(self.min, self.max.min(max));
        let above = |min| Self::new(self.min.max(min), self.max);
        match how {
            LtS => below(other.max - 1),
            LeS => below(other.max),
            GtS => above(other.min + 1),
            GeS => above(other.min),
            Eq => below(other.max).given(GeS, other),
            LtU if other.min >= 0 => above(0).given(LtS, other),
            LeU if other.min >= 0 => above(0).given(LeS, other),
            GtU if self.min >= 0 => self.given(GtS, other),
            GeU if self.min >= 0 => self.given(GeS, other),
            _ => self,
        }
    }
}

/// What is known of the launches that the code will serve.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub block: Option<[u32; 3]>,
    pub most_threads: u32,
    pub most_blocks: Option<[u32; 3]>,
}

impl Geometry {
    /// What the kernel's bounds say, and the block's shape if there is only one.
    pub fn new(kernel: &Kernel, block: Option<[u32; 3]>) -> Self {
        let most_threads = kernel
            .max_threads
            .map_or(u32::MAX, |shape| shape.into_iter().fold(1, u32::saturating_mul));
        Self { block: block.or(kernel.required_threads), most_threads, most_blocks: None }
    }
}

/// The first value compares so with the second.
type Fact = (Value, IntCompare, Value);

pub struct Ranges<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    dominators: Dominators,
    geometry: Geometry,
    /// What is being proved of the variables of loops.
    assumed: FxHashMap<Value, Range>,
    steps_left: u32,
}

impl<'a> Ranges<'a> {
    pub fn new(function: &'a Function, cfg: &'a Cfg, geometry: Geometry) -> Self {
        let (dominators, assumed) = (Dominators::new(cfg), FxHashMap::default());
        Self { function, cfg, dominators, geometry, assumed, steps_left: 0 }
    }

    /// What `value` may be when `block` runs.
    pub fn at(&mut self, value: Value, block: Block) -> Range {
        self.steps_left = STEPS_PER_QUESTION;
        let facts = self.facts_at(block);
        self.range(value, &facts)
    }

    fn facts_at(&self, block: Block) -> Vec<Fact> {
        let mut facts = Vec::new();
        let chain = std::iter::successors(Some(block), |&block| self.dominators.parent(block));
        for block in chain.take(MOST_DOMINATORS) {
            if let [from] = *self.cfg.predecessors(block) {
                self.add_edge_facts(from, block, &mut facts);
            }
        }
        facts
    }

    fn add_edge_facts(&self, from: Block, to: Block, facts: &mut Vec<Fact>) {
        let Terminator::Branch(condition, [yes, no]) = &self.function.blocks[from].terminator
        else {
            return;
        };
        let holds = yes.to == to;
        let mut conditions = if yes.to == no.to { Vec::new() } else { vec![*condition] };
        for _ in 0..MOST_DOMINATORS {
            let Some(inst) = conditions.pop().and_then(|part| self.function.producer(part)) else {
                break;
            };
            match (&inst.op, holds) {
                (Op::Int(IntOp::And), true) | (Op::Int(IntOp::Or), false) => {
                    conditions.extend(&inst.args)
                }
                (Op::Compare(how), _) => {
                    let (a, b, how) =
                        (inst.args[0], inst.args[1], if holds { *how } else { how.negated() });
                    facts.extend([(a, how, b), (b, how.mirrored(), a)]);
                }
                _ => {}
            }
        }
    }

    fn range(&mut self, value: Value, facts: &[Fact]) -> Range {
        let function = self.function;
        let all = Range::all(function.ty(value));
        if let Some(bits) = function.as_constant(value) {
            let constant = function.ty(value).signed(bits);
            return Range::new(constant, constant);
        }
        let Some(steps_left) = self.steps_left.checked_sub(1) else { return all };
        self.steps_left = steps_left;
        let computed = match function.def(value) {
            _ if self.assumed.contains_key(&value) => self.assumed.get(&value).copied(),
            ValueDef::Result(inst) => self.result(&function.insts[inst], facts),
            ValueDef::Param(block) => {
                self.counter(value, block).or_else(|| self.parameter(value, block))
            }
            ValueDef::Const(_) | ValueDef::Undef => None,
        };
        let computed = computed.filter(|&range| all.holds(range)).unwrap_or(all);
        let known = facts.iter().filter(|fact| fact.0 == value);
        let narrowed = known
            .fold(computed, |range, &(_, how, other)| range.given(how, self.range(other, &[])));
        // Facts that contradict each other lead to code that never runs.
        if narrowed.min <= narrowed.max { narrowed } else { computed }
    }

    fn result(&mut self, inst: &InstData, facts: &[Fact]) -> Option<Range> {
        let unsigned = |bits: u32| Range::new(0, (1i128 << bits) - 1);
        match (&inst.op, inst.args.as_slice()) {
            (Op::Special(register), _) => self.special(*register),
            (Op::Int(op), &[a, b]) => {
                let (a, b) = (self.range(a, facts), self.range(b, facts));
                let bits = self.function.ty(inst.args[0]).bits();
                a.apply(*op, b).or_else(|| {
                    (*op == IntOp::ShrU && b.min > 0)
                        .then(|| unsigned(bits.saturating_sub(b.min.min(64) as u32)))
                })
            }
            (Op::Int(IntOp::CountOnes | IntOp::LeadingZeros), _) => Some(Range::new(0, 64)),
            (Op::Select, &[_, a, b]) => Some(self.range(a, facts).union(self.range(b, facts))),
            (Op::Cast(Cast::SignExtend | Cast::Truncate) | Op::Low, &[a]) => {
                Some(self.range(a, facts))
            }
            (Op::Cast(Cast::ZeroExtend), &[a]) => {
                let all = unsigned(self.function.ty(a).bits());
                Some(self.range(a, facts)).filter(|range| range.min >= 0).or(Some(all))
            }
            (Op::Load(access), _) if !access.signed && access.element_bytes <= 2 => {
                Some(unsigned(8 * u32::from(access.element_bytes)))
            }
            _ => None,
        }
    }

    fn special(&self, register: Special) -> Option<Range> {
        let Geometry { block, most_threads, most_blocks } = self.geometry;
        let extent = |axis: Axis| match block {
            Some(block) => Range::new(block[axis as usize], block[axis as usize]),
            None => Range::new(1, LARGEST_BLOCK[axis as usize].min(most_threads).max(1)),
        };
        match register {
            Special::BlockDim(axis) => Some(extent(axis)),
            Special::ThreadIdx(axis) => Some(Range::new(0, extent(axis).max - 1)),
            Special::BlockIdx(axis) => Some(Range::new(0, most_blocks?[axis as usize] - 1)),
            Special::Lane => Some(Range::new(0, 31)),
            _ => None,
        }
    }

    /// The range of a counter that goes from one constant, in equal steps, until it equals another.
    fn counter(&self, param: Value, block: Block) -> Option<Range> {
        let function = self.function;
        let constant =
            |value| Some(i128::from(function.ty(value).signed(function.as_constant(value)?)));
        let ([first, next], &[_, latch]) =
            (&self.cfg.incoming(function, param)[..], self.cfg.predecessors(block))
        else {
            return None;
        };
        let (counted, step) = function.split_offset(*next);
        let mut facts = Vec::new();
        self.add_edge_facts(latch, block, &mut facts);
        let is_end = |&(value, how, end): &Fact| {
            (value == *next && how == IntCompare::Ne).then(|| constant(end))?
        };
        let (first, end, step) =
            (constant(*first)?, facts.iter().find_map(is_end)?, i128::from(step));
        let arrives =
            counted == param && step != 0 && (end - first) % step == 0 && (end - first) / step > 0;
        arrives.then(|| Range::new(first.min(end - step), first.max(end - step)))
    }

    /// Guesses a range from the edges, and tests by induction that every edge keeps to it.
    fn parameter(&mut self, param: Value, block: Block) -> Option<Range> {
        const GUESSES: usize = 3;
        let mut guess = self.incoming(param, block, false)?;
        for attempt in 0..GUESSES {
            self.assumed.insert(param, guess);
            let reached = self.incoming(param, block, true);
            self.assumed.remove(&param);
            let reached = reached?;
            if guess.holds(reached) {
                return Some(reached);
            }
            // A bound that still moves is first pushed to zero, or far out for a loop's test to limit.
            let far = i128::from(i32::MAX / 4);
            let min = if reached.min < guess.min {
                if attempt == 0 { reached.min.min(0) } else { -far }
            } else {
                guess.min
            };
            guess = Range::new(
                min,
                if reached.max > guess.max { reached.max.max(far) } else { guess.max },
            );
        }
        None
    }

    /// What the forward edges, or all the edges, pass for a parameter.
    fn incoming(&mut self, param: Value, block: Block, all_edges: bool) -> Option<Range> {
        let (function, cfg) = (self.function, self.cfg);
        let index = function.blocks[block].params.iter().position(|&other| other == param)?;
        let mut union: Option<Range> = None;
        for &from in cfg.predecessors(block) {
            self.steps_left = self.steps_left.checked_sub(1)?;
            if all_edges || cfg.rank(from) < cfg.rank(block) {
                let mut facts = self.facts_at(from);
                self.add_edge_facts(from, block, &mut facts);
                for edge in
                    function.blocks[from].terminator.edges().iter().filter(|edge| edge.to == block)
                {
                    let range = self.range(edge.args[index], &facts);
                    union = Some(union.map_or(range, |union| union.union(range)));
                }
            }
        }
        union
    }
}
