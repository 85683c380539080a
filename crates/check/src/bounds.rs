//! Computes the bounds of each root, once.

use rustc_hash::{FxHashMap, FxHashSet};
use warpnest_ir::analysis::Cfg;
use warpnest_ir::{
    Builder, Effects, Function, IntOp, Kernel, Op, Space, Special, Terminator, Type, Value,
};

use crate::Options;
use crate::protocol::{Base, Bounds, LOOK_UP, Reach};
use crate::provenance::{Provenance, Root, Variable};

/// [`Bounds`] and a [`Base`], as values.
#[derive(Clone, Copy)]
pub struct Known {
    pub base: Value,
    pub low: Value,
    pub size: Value,
    pub distance: Value,
}

impl Known {
    pub fn values(self) -> [Value; 4] {
        [self.base, self.low, self.size, self.distance]
    }

    fn of([base, low, size, distance]: [Value; 4]) -> Self {
        Self { base, low, size, distance }
    }
}

/// The pointer parameters whose bounds the engine passes in one more parameter.
pub struct Slots {
    param_index: usize,
    capacity: usize,
    offsets: Vec<u32>,
}

impl Slots {
    pub fn new(kernel: &Kernel, options: &Options) -> Self {
        /// What any GPU takes.
        const MOST_PARAM_BYTES: u32 = 4096;
        let room = MOST_PARAM_BYTES.saturating_sub(kernel.param_bytes().next_multiple_of(8));
        let capacity = if options.bounds_at_launch { (room / Bounds::BYTES) as usize } else { 0 };
        Self { param_index: kernel.params.len(), capacity, offsets: Vec::new() }
    }

    pub fn into_offsets(self) -> Vec<u32> {
        self.offsets
    }

    fn of(&mut self, offset: u32) -> Option<usize> {
        self.offsets.iter().position(|&known| known == offset).or_else(|| {
            (self.offsets.len() < self.capacity).then(|| {
                self.offsets.push(offset);
                self.offsets.len() - 1
            })
        })
    }
}

pub struct Roots<'a> {
    provenance: Provenance<'a>,
    reach: Reach,
    pub hidden_distance: u64,
    slots: &'a mut Slots,
    /// Those that cannot be computed afresh wherever they are wanted.
    known: FxHashMap<Value, Known>,
}

impl<'a> Roots<'a> {
    pub fn new(
        provenance: Provenance<'a>,
        reach: Reach,
        hidden_distance: u64,
        slots: &'a mut Slots,
    ) -> Self {
        Self { provenance, reach, hidden_distance, slots, known: FxHashMap::default() }
    }

    /// Adds code that finds the bounds of `roots` just after each is defined.
    pub fn look_up(
        &mut self,
        function: &mut Function,
        cfg: &Cfg,
        roots: impl Iterator<Item = Value>,
    ) {
        let wanted = self.with_alternatives(function, cfg, roots);
        let mut choices = FxHashMap::default();
        for &block in &cfg.order[1..] {
            let params = function.blocks[block].params.clone().into_iter().enumerate();
            let is_choice =
                |param: &Value| self.provenance.describe(function, *param) == Root::Choice;
            let own: Vec<_> =
                params.filter(|(_, param)| wanted.contains(param) && is_choice(param)).collect();
            for &(_, param) in &own {
                self.known.insert(
                    param,
                    Known::of([(); 4].map(|()| function.add_param(block, Type::I64))),
                );
            }
            choices.insert(block, own);
        }
        for &block in &cfg.order {
            let data = &mut function.blocks[block];
            let (params, insts) = (data.params.clone(), std::mem::take(&mut data.insts));
            let mut terminator = std::mem::replace(&mut data.terminator, Terminator::Exit);
            let mut b = Builder::new(function, block);
            params
                .iter()
                .filter(|param| wanted.contains(param))
                .for_each(|&root| self.define(&mut b, root));
            for inst in insts {
                b.place(inst);
                b.location = b.function.insts[inst].location.clone();
                let results = b.function.insts[inst].results.clone();
                results
                    .iter()
                    .filter(|own| wanted.contains(own))
                    .for_each(|&root| self.define(&mut b, root));
            }
            for edge in terminator.edges_mut() {
                for &(index, _) in &choices[&edge.to] {
                    edge.args.extend(self.of_pointer(&mut b, edge.args[index]).values());
                }
            }
            function.blocks[block].terminator = terminator;
        }
    }

    /// `roots`, and those that the choices among them choose from.
    fn with_alternatives(
        &self,
        function: &Function,
        cfg: &Cfg,
        roots: impl Iterator<Item = Value>,
    ) -> FxHashSet<Value> {
        let (mut wanted, mut pending) = (FxHashSet::default(), Vec::from_iter(roots));
        while let Some(root) = pending.pop() {
            if wanted.insert(root) && self.provenance.describe(function, root) == Root::Choice {
                let selected = function.producer(root).map(|select| select.args[1..].to_vec());
                let pointers = selected.unwrap_or_else(|| cfg.incoming(function, root));
                pending.extend(
                    pointers.iter().map(|&pointer| self.provenance.root_of(function, pointer)),
                );
            }
        }
        wanted
    }

    fn define(&mut self, b: &mut Builder, root: Value) {
        let known = match self.provenance.describe(b.function, root) {
            Root::Variable(_) | Root::Unbounded { .. } => return,
            Root::Parameter { offset, .. } if self.slots.of(offset).is_some() => return,
            Root::Choice => {
                let Some(select) = b.function.producer(root).cloned() else { return };
                let [yes, no] = [1, 2].map(|arm| self.of_pointer(b, select.args[arm]).values());
                Known::of([0, 1, 2, 3].map(|part| b.select(select.args[0], yes[part], no[part])))
            }
            Root::Parameter { .. } | Root::Given(_) => {
                self.ask(b, root, self.reach(b.function, root))
            }
            Root::Computed => {
                // Only addresses in shared memory are short.
                let is_short = b.ty(root) == Type::I32;
                let space =
                    if is_short { Space::Shared } else { self.space_after(b.function, root) };
                let pointer = to_generic(b, space, root);
                let known = self.ask(b, pointer, self.reach.with(space));
                Known { base: b.int_const(IntOp::Or, pointer, Base::GUESS), ..known }
            }
        };
        self.known.insert(root, known);
    }

    fn space_after(&self, function: &Function, root: Value) -> Space {
        match function.producer(root).map(|inst| &inst.op) {
            Some(Op::FromGeneric(space)) => *space,
            _ => Space::Generic,
        }
    }

    /// Where a pointer with this root may rightly lead. No parent may pass its own memory on.
    pub fn reach(&self, function: &Function, root: Value) -> Reach {
        match self.provenance.describe(function, root) {
            Root::Parameter { .. } => Reach::NONE,
            _ => self.reach,
        }
    }

    fn ask(&self, b: &mut Builder, pointer: Value, reach: Reach) -> Known {
        let (args, zero) = ([pointer, b.i32(reach.0.into())], b.i64(0));
        let types = &[Type::I64; 3][..if self.hidden_distance == 0 { 2 } else { 3 }];
        let answer = b.runtime(LOOK_UP, Effects::Reads, &args, types);
        Known::of([pointer, answer[0], answer[1], answer.get(2).copied().unwrap_or(zero)])
    }

    /// Looks a root up again, since its allocation may have been freed.
    pub fn refresh(&self, b: &mut Builder, root: Value, old: Known) -> Known {
        let pointer = b.int_const(IntOp::And, old.base, !Base::GUESS);
        let new = self.ask(b, pointer, self.reach(b.function, root));
        let is_same = b.compare(warpnest_ir::IntCompare::Eq, new.low, old.low);
        Known { size: b.select(is_same, new.size, old.size), ..old }
    }

    fn of_pointer(&mut self, b: &mut Builder, pointer: Value) -> Known {
        self.of_root(b, self.provenance.root_of(b.function, pointer))
    }

    /// The values that [`Self::of_root`] needs, besides constants and parameters.
    pub fn inputs(&self, root: Value) -> impl Iterator<Item = Value> + use<> {
        self.known.get(&root).map(|known| known.values()).into_iter().flatten()
    }

    /// What is cheap is computed again here, rather than kept in registers.
    pub fn of_root(&mut self, b: &mut Builder, root: Value) -> Known {
        if let Some(&known) = self.known.get(&root) {
            return known;
        }
        let producer = b.function.producer(root).map(|inst| inst.op.clone());
        match (self.provenance.describe(b.function, root), producer) {
            (Root::Variable(variable), Some(op)) => self.of_variable(b, variable, op),
            (Root::Parameter { offset, .. }, _) => self.of_parameter(b, offset),
            (root, _) => {
                let size =
                    if root == (Root::Unbounded { is_valid: true }) { !Bounds::FREED } else { 0 };
                Known::of([0, 0, size, 0].map(|bits| b.i64(bits)))
            }
        }
    }

    fn of_variable(&self, b: &mut Builder, variable: Variable, address: Op) -> Known {
        let flags = if variable.space == Space::Const { Bounds::READ_ONLY } else { 0 };
        let size = match variable.bytes {
            Some(bytes) => b.i64(bytes | flags),
            None => {
                let bytes = b.special(Special::DynamicSharedBytes);
                b.resize(bytes, Type::I64, false)
            }
        };
        let address = b.value(address, &[], Type::I64);
        Known {
            base: b.i64(variable.base.encode() | u64::from(variable.align as u8)),
            low: to_generic(b, variable.space, address),
            size,
            distance: b.i64(if variable.is_hidden { self.hidden_distance } else { 0 }),
        }
    }

    fn of_parameter(&mut self, b: &mut Builder, offset: u32) -> Known {
        let mut load = |index: usize, offset: u32| {
            let start = b.value(Op::ParamAddress(index), &[], Type::I64);
            let address = b.int_const(IntOp::Add, start, offset.into());
            b.load(Space::Param, address, Type::I64)
        };
        let params = &self.provenance.kernel.params;
        let own = params.partition_point(|param| param.offset <= offset) - 1;
        let base = load(own, offset - params[own].offset);
        let slot = self.slots.of(offset).expect("a parameter without a slot has been looked up");
        let [low, size, distance] =
            [0, 8, 16].map(|word| load(self.slots.param_index, slot as u32 * Bounds::BYTES + word));
        Known {
            base,
            low,
            size,
            distance: if self.hidden_distance == 0 { b.i64(0) } else { distance },
        }
    }
}

pub fn to_generic(b: &mut Builder, space: Space, address: Value) -> Value {
    let address = b.resize(address, Type::I64, false);
    match space {
        Space::Generic | Space::Global => address,
        _ => b.value(Op::ToGeneric(space), &[address], Type::I64),
    }
}
