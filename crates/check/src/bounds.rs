//! Computes the bounds of each root, once.

use rustc_hash::{FxHashMap, FxHashSet};
use warpnest_ir::analysis::Cfg;
use warpnest_ir::{
    Builder, Effects, Function, IntCompare, IntOp, Op, Space, Special, Terminator, Type, Value,
};

use crate::launch::{Need, Word};
use crate::protocol::{Base, Bounds, LOOK_UP, Reach};
use crate::provenance::{Provenance, Root, Variable};
use crate::{LaunchWords, Options, Parameters};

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

pub struct Roots<'a> {
    provenance: Provenance<'a>,
    reach: Reach,
    pub options: Options,
    words: &'a mut LaunchWords,
    /// Those that cannot be computed afresh wherever they are wanted.
    known: FxHashMap<Value, Known>,
}

impl<'a> Roots<'a> {
    pub fn new(
        provenance: Provenance<'a>,
        reach: Reach,
        options: Options,
        words: &'a mut LaunchWords,
    ) -> Self {
        Self { provenance, reach, options, words, known: FxHashMap::default() }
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
            Root::Parameter { offset, .. } if self.is_passed(offset) => return,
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
            Root::Parameter { .. } if self.reach.is_changing() => Reach::NONE.changing(),
            Root::Parameter { .. } => Reach::NONE,
            _ => self.reach,
        }
    }

    fn ask(&self, b: &mut Builder, pointer: Value, reach: Reach) -> Known {
        let (args, zero) = ([pointer, b.i32(reach.0.into())], b.i64(0));
        let types = &[Type::I64; 3][..self.bounds_words()];
        let answer = b.runtime(LOOK_UP, Effects::Reads, &args, types);
        Known::of([pointer, answer[0], answer[1], answer.get(2).copied().unwrap_or(zero)])
    }

    /// Looks a root up again, since its allocation may have been freed.
    pub fn refresh(&self, b: &mut Builder, root: Value, old: Known) -> Known {
        let pointer = b.int_const(IntOp::And, old.base, !Base::GUESS);
        let new = self.ask(b, pointer, self.reach(b.function, root));
        let is_same = b.compare(IntCompare::Eq, new.low, old.low);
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
            distance: b.i64(if variable.is_hidden { self.options.hidden_distance } else { 0 }),
        }
    }

    /// Whether the launch passes the bounds of the parameter at `offset`.
    fn is_passed(&mut self, offset: u32) -> bool {
        let words = &[Word::Low, Word::Size, Word::Distance][..self.bounds_words()];
        self.options.parameters != Parameters::InKernel
            && self.words.reserve(self.provenance.kernel, offset, words)
    }

    fn bounds_words(&self) -> usize {
        if self.options.hidden_distance == 0 { 2 } else { 3 }
    }

    /// The offset of the parameter that `root` is, if the launch passes its bounds.
    fn passed(&self, function: &Function, root: Value) -> Option<u32> {
        match self.provenance.describe(function, root) {
            Root::Parameter { offset, .. } if !self.known.contains_key(&root) => Some(offset),
            _ => None,
        }
    }

    fn of_parameter(&self, b: &mut Builder, offset: u32) -> Known {
        let params = &self.provenance.kernel.params;
        let own = params.partition_point(|param| param.offset <= offset) - 1;
        let base = load_param(b, own, offset - params[own].offset);
        let [low, size, distance] = [Word::Low, Word::Size, Word::Distance]
            .map(|word| self.load_word(b, offset, word).unwrap_or_else(|| b.i64(0)));
        Known { base, low, size, distance }
    }

    fn load_word(&self, b: &mut Builder, pointer: u32, word: Word) -> Option<Value> {
        Some(load_param(b, self.provenance.kernel.params.len(), self.words.offset(pointer, word)?))
    }

    /// How many offsets from its low bound a run through `root` may start at.
    pub fn limit(&mut self, b: &mut Builder, root: Value, known: Known, need: Need) -> Value {
        let passed = self.passed(b.function, root).and_then(|offset| {
            self.words.reserve(self.provenance.kernel, offset, &[Word::Limit(need)]);
            self.load_word(b, offset, Word::Limit(need))
        });
        passed.unwrap_or_else(|| need.build_limit(b, known.base, known.size))
    }

    /// Whether an access through `root` is bad if it is outside the root's bounds.
    pub fn is_certain(&self, function: &Function, root: Value) -> bool {
        let is_bound = self.options.parameters == Parameters::BoundAtLaunch;
        matches!(self.provenance.describe(function, root), Root::Variable(_))
            || (is_bound && self.passed(function, root).is_some())
    }
}

fn load_param(b: &mut Builder, index: usize, offset: u32) -> Value {
    let start = b.value(Op::ParamAddress(index), &[], Type::I64);
    let address = b.int_const(IntOp::Add, start, offset.into());
    b.load(Space::Param, address, Type::I64)
}

pub fn to_generic(b: &mut Builder, space: Space, address: Value) -> Value {
    let address = b.resize(address, Type::I64, false);
    match space {
        Space::Generic | Space::Global => address,
        _ => b.value(Op::ToGeneric(space), &[address], Type::I64),
    }
}
