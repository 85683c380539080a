//! Which values and branches differ within a group of threads, and where its threads may be waiting.
//!
//! A group runs blocks in an order where loops are compact, always the earliest block at which a
//! thread waits. So threads meet again as early as they can, in any reducible graph. A block's
//! *frontier* is the set of later blocks where others may wait while it runs (Diamos and others,
//! "SIMD re-convergence at thread frontiers"). A block parameter is varying if threads can arrive
//! while others already wait there.
//!
//! The function must be in the form that `close_loops` gives.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use warpnest_ir::analysis::{Cfg, Dominators, Loops};
use warpnest_ir::{
    Block, Effects, Function, InstData, Op, Order, Slot, Space, Special, Terminator, Value,
    ValueDef, WarpOp,
};

use super::shape::{Form, Lanes, Shape, transfer};
use super::stop::RESUME_TOGETHER;
use crate::prepare::FIRST_LANE;

/// The threads that the analysis compares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// Those of one vector, which run at the same time.
    Vector(Lanes),
    /// Those of a block, which do not. With `race_free`, they read the same from one address.
    Block { race_free: bool },
}

/// A block's place in the order. [`END`] is where threads are once they have stopped.
pub type Place = usize;
pub const END: Place = usize::MAX;
pub type Places = BTreeSet<Place>;

pub struct Divergence {
    pub order: Vec<Block>,
    pub loops: Loops,
    places: SecondaryMap<Block, Place>,
    frontiers: SecondaryMap<Block, Places>,
    /// Blocks that may be reached with no thread waiting.
    guarded: SecondaryMap<Block, bool>,
    shapes: SecondaryMap<Value, Option<Shape>>,
    group: Group,
    changed: bool,
}

/// Where a group goes when it has finished a block.
pub struct Step {
    pub to: Place,
    /// Whether a thread is sure to be there.
    pub is_certain: bool,
    others: Places,
}

impl Divergence {
    pub fn new(
        function: &Function,
        group: Group,
        slots: &SecondaryMap<Slot, Option<Shape>>,
    ) -> Self {
        let cfg = Cfg::new(function);
        let loops = Loops::new(&cfg, &Dominators::new(&cfg));
        let only_exits = |block: Block| {
            let data = &function.blocks[block];
            data.insts.is_empty() && data.terminator == Terminator::Exit && block != function.entry
        };
        let mut order = loops.compact_order(&cfg);
        order.retain(|&block| !only_exits(block));
        let mut places = SecondaryMap::with_default(END);
        order.iter().enumerate().for_each(|(place, &block)| places[block] = place);

        let (frontiers, guarded, shapes) = Default::default();
        let mut this =
            Self { order, loops, places, frontiers, guarded, shapes, group, changed: true };
        while std::mem::take(&mut this.changed) {
            for block in this.order.clone() {
                for &inst in &function.blocks[block].insts {
                    let inst = &function.insts[inst];
                    for &result in &inst.results {
                        this.widen(result, this.result_shape(function, inst, slots));
                    }
                }
                this.pass_arguments(function, block);
                this.spread_frontier(function, block);
            }
        }
        this
    }

    pub fn shape(&self, function: &Function, value: Value) -> Shape {
        match function.as_constant(value) {
            Some(bits) => Shape::constant(bits),
            None => self.shapes[value].unwrap_or(Shape::UNIFORM),
        }
    }

    pub fn is_uniform(&self, function: &Function, value: Value) -> bool {
        self.shape(function, value).form == Form::Uniform
    }

    pub fn place(&self, block: Block) -> Place {
        self.places[block]
    }

    pub fn frontier(&self, block: Block) -> &Places {
        &self.frontiers[block]
    }

    /// The blocks at which other threads may wait while `block` runs.
    pub fn waiting_elsewhere(&self, block: Block) -> impl Iterator<Item = Block> {
        self.frontiers[block].range(..END).map(|&place| self.order[place])
    }

    pub fn is_guarded(&self, block: Block) -> bool {
        self.guarded[block]
    }

    /// Whether threads may already wait at the end of this edge of `from`.
    pub fn merges(&self, function: &Function, from: Block, edge: usize) -> bool {
        let edges = function.blocks[from].terminator.edges();
        let is_second_way = edge == 1 && edges[0].to == edges[1].to && self.splits(function, from);
        is_second_way || self.frontiers[from].contains(&self.places[edges[edge].to])
    }

    /// Whether the block ends in a branch that the threads may disagree on.
    pub fn splits(&self, function: &Function, block: Block) -> bool {
        matches!(function.blocks[block].terminator,
            Terminator::Branch(condition, _) if !self.is_uniform(function, condition))
    }

    /// The step after `from`, whose threads have gone to `targets`: none if it had no threads.
    pub fn step(&self, from: Block, targets: &[Place]) -> Step {
        let mut others = self.frontiers[from].clone();
        others.extend(targets);
        let to = others.pop_first().unwrap_or(END);
        Step { to, is_certain: others.is_empty() || targets == [to], others }
    }

    /// The steps that may follow a block that ran: one for each edge of a uniform branch.
    pub fn steps(&self, function: &Function, block: Block) -> Vec<Step> {
        let targets: Vec<Place> = function.successors(block).map(|to| self.places[to]).collect();
        match targets.len() {
            0 if function.blocks[block].terminator == Terminator::Trap => Vec::new(),
            0 => vec![self.step(block, &[END])],
            _ if self.splits(function, block) => vec![self.step(block, &targets)],
            _ => targets.iter().map(|&target| self.step(block, &[target])).collect(),
        }
    }

    fn spread_frontier(&mut self, function: &Function, block: Block) {
        let mut steps = self.steps(function, block);
        steps.extend(self.guarded[block].then(|| self.step(block, &[])));
        for step in steps.into_iter().filter(|step| step.to != END) {
            let next = self.order[step.to];
            let before = (self.frontiers[next].len(), self.guarded[next]);
            self.frontiers[next].extend(step.others);
            self.guarded[next] |= !step.is_certain;
            self.changed |= before != (self.frontiers[next].len(), self.guarded[next]);
        }
    }

    fn pass_arguments(&mut self, function: &Function, block: Block) {
        for (index, edge) in function.blocks[block].terminator.edges().iter().enumerate() {
            let merges = self.merges(function, block, index);
            for (&param, &arg) in function.blocks[edge.to].params.iter().zip(&edge.args) {
                let is_undefined = function.def(arg) == ValueDef::Undef;
                if is_undefined && (!merges || self.shapes[param].is_none()) {
                    continue;
                }
                let shape = if is_undefined {
                    self.shape(function, param)
                } else {
                    self.shape(function, arg)
                };
                self.widen(param, if merges { shape.scattered() } else { shape });
            }
        }
    }

    fn widen(&mut self, value: Value, mut shape: Shape) {
        if matches!(self.group, Group::Vector(Lanes { width: 1, .. })) {
            shape.form = Form::Uniform;
        }
        let joined = Some(self.shapes[value].map_or(shape, |old| old.join(shape)));
        self.changed |= std::mem::replace(&mut self.shapes[value], joined) != joined;
    }

    fn result_shape(
        &self,
        function: &Function,
        inst: &InstData,
        slots: &SecondaryMap<Slot, Option<Shape>>,
    ) -> Shape {
        let uniform = |index: usize| self.is_uniform(function, inst.args[index]);
        let uniform_if = |holds| if holds { Shape::UNIFORM } else { Shape::VARYING };
        let vector = match self.group {
            Group::Vector(lanes) => Some(lanes),
            Group::Block { .. } => None,
        };
        match &inst.op {
            Op::Special(Special::ThreadRank) => vector.map_or(Shape::VARYING, |lanes| Shape {
                form: Form::Affine { stride: 1, jump: 0 },
                zeros: lanes.row.ilog2(),
            }),
            Op::Special(_) | Op::GlobalAddress(_) => Shape::UNIFORM,
            Op::Restore(slot) => slots[*slot].unwrap_or(Shape::VARYING),
            Op::Load(access) => {
                let is_constant =
                    access.read_only || matches!(access.space, Space::Param | Space::Const);
                let is_stable = match self.group {
                    Group::Vector(_) => true,
                    Group::Block { race_free } => {
                        is_constant || race_free && access.order == Order::Weak
                    }
                };
                let address = self.shape(function, inst.args[0]).form;
                match address {
                    Form::PER_ROW if !function.ty(inst.results[0]).is_float() => {
                        Shape { form: address, zeros: 0 }
                    }
                    _ => uniform_if(is_stable && address == Form::Uniform),
                }
            }
            Op::Runtime(call) if &*call.name == RESUME_TOGETHER => Shape::UNIFORM,
            Op::Runtime(call) if &*call.name == FIRST_LANE => {
                uniform_if(vector.is_some() || uniform(0))
            }
            Op::Runtime(call) => {
                let may_share = if vector.is_some() { Effects::Reads } else { Effects::Pure };
                uniform_if(call.effects <= may_share && (0..inst.args.len()).all(uniform))
            }
            Op::Barrier(_) => {
                uniform_if(vector.is_some() || function.as_constant(inst.args[1]) == Some(0))
            }
            Op::ActiveMask => uniform_if(vector.is_some()),
            Op::AnyNearby => uniform_if(vector.is_some() || uniform(0)),
            Op::Warp(WarpOp::Ballot | WarpOp::Reduce(_)) => {
                uniform_if(vector.is_some() && uniform(0))
            }
            Op::Warp(WarpOp::ReadLane) => uniform_if(vector.is_some() && uniform(2)),
            op if op.effects() == Effects::Pure => {
                let lanes = vector.unwrap_or(Lanes { width: 1, row: 1 });
                transfer(function, inst, lanes, |arg| self.shape(function, arg))
            }
            _ => Shape::VARYING,
        }
    }
}
