//! Puts each run of accesses behind one test, with a careful copy for when the test fails.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use warpnest_ir::{
    Block, Builder, Effects, FloatOp, Function, Inst, InstData, IntCompare, IntOp, Op, Space,
    Terminator, Type, Value, Values,
};

use crate::bounds::{Known, Roots, to_generic};
use crate::plan::{Check, Plans};
use crate::protocol::{Action, JUDGE, REFUSED, Reach, Site};
use crate::schedule::next_run;

/// The accesses of a run through one pointer, which one comparison covers.
struct Span {
    root: Value,
    space: Space,
    offsets: std::ops::Range<i64>,
    writes: bool,
    /// What the root must be a multiple of.
    root_alignment: u8,
    /// Accesses whose alignment does not follow the root's: their size, and their offset modulo it.
    strays: Vec<(u8, i64)>,
}

struct Guard<'a, 'b> {
    b: Builder<'a>,
    plans: &'a Plans,
    roots: &'a mut Roots<'b>,
    /// The bounds of the current run's roots.
    known: FxHashMap<Value, Known>,
}

pub fn guard_block(function: &mut Function, block: Block, plans: &Plans, roots: &mut Roots) {
    let data = &mut function.blocks[block];
    let mut rest = VecDeque::from(std::mem::take(&mut data.insts));
    let terminator = std::mem::replace(&mut data.terminator, Terminator::Exit);
    let location = data.location.take();
    let mut guard =
        Guard { b: Builder::new(function, block), plans, roots, known: FxHashMap::default() };
    while let Some(&first) = rest.front() {
        guard.known.clear();
        guard.b.location = guard.b.function.insts[first].location.clone();
        if guard.check(first).is_some() {
            let run = next_run(guard.b.function, &mut rest, plans, guard.roots);
            run.head.iter().for_each(|&inst| guard.b.place(inst));
            guard.run(&run.body);
        } else {
            let mut data = guard.b.function.insts[first].clone();
            guard.translate(first, &mut data);
            guard.b.function.insts[first] = data;
            guard.b.place(first);
            rest.pop_front();
        }
    }
    guard.b.location = location;
    guard.b.terminate(terminator);
}

impl<'a> Guard<'a, '_> {
    fn check(&self, inst: Inst) -> Option<&'a Check> {
        self.plans.get(&inst)?.check.as_ref()
    }

    fn run(&mut self, body: &[Inst]) {
        let is_doubtful = self.test(body);
        let [careful, quick, join] = [(); 3].map(|()| self.b.function.add_block());
        self.b.branch(is_doubtful, careful, quick);
        // What is cheap is computed again afterwards, where it can fuse with what uses it.
        let function = &*self.b.function;
        let is_cheap = |inst: &&Inst| match &function.insts[**inst].op {
            Op::Float(op) => matches!(op, FloatOp::Mul { .. }),
            Op::Native(_) => false,
            op => op.effects() == Effects::Pure,
        };
        let (again, once): (Vec<Inst>, Vec<Inst>) = body.iter().partition(is_cheap);
        let results: Vec<Value> =
            once.iter().flat_map(|&inst| function.insts[inst].results.clone()).collect();
        for (block, is_careful) in [(quick, false), (careful, true)] {
            self.b.block = block;
            let copies = self.copy(body, is_careful);
            self.b.jump(join, &results.iter().map(|result| copies[result]).collect::<Vec<_>>());
        }
        self.b.block = join;
        results.into_iter().for_each(|result| self.b.function.make_param(join, result));
        again.into_iter().for_each(|inst| self.b.place(inst));
    }

    /// Whether any access of the run may be bad.
    fn test(&mut self, body: &[Inst]) -> Value {
        let mut spans = BTreeMap::<(Value, u8), Span>::new();
        for &inst in body {
            let Some(check) = self.check(inst) else { continue };
            let root = self.plans[&inst].root;
            if !self.known.contains_key(&root) {
                let known = self.roots.of_root(&mut self.b, root);
                let known = if check.is_stale {
                    self.roots.refresh(&mut self.b, root, known)
                } else {
                    known
                };
                self.known.insert(root, known);
            }
            spans
                .entry((check.pointer, check.space as u8))
                .or_insert_with(|| Span::at(root, check))
                .add(check);
        }
        let mut is_doubtful = self.b.constant(Type::Pred, 0);
        for ((pointer, _), span) in spans {
            for fails in span.tests(&mut self.b, pointer, self.known[&span.root]) {
                let fails_nearby = self.b.value(Op::AnyNearby, &[fails], Type::Pred);
                is_doubtful = self.b.int(IntOp::Or, is_doubtful, fails_nearby);
            }
        }
        is_doubtful
    }

    /// Appends a copy of the run, and gives the copy of each of its results.
    fn copy(&mut self, body: &[Inst], is_careful: bool) -> FxHashMap<Value, Value> {
        let mut copies = FxHashMap::<Value, Value>::default();
        for &inst in body {
            let mut data = self.b.function.insts[inst].clone();
            self.b.location = data.location.clone();
            self.b.function.blocks[self.b.block].cold |= is_careful;
            data.args.iter_mut().for_each(|arg| *arg = copies.get(arg).copied().unwrap_or(*arg));
            let results = match self.check(inst).filter(|_| is_careful) {
                Some(check) => self.judged(data.clone(), check, self.plans[&inst].root),
                None => {
                    self.translate(inst, &mut data);
                    repeat(&mut self.b, &data)
                }
            };
            copies.extend(data.results.into_iter().zip(results));
        }
        self.b.function.blocks[self.b.block].cold |= is_careful;
        copies
    }

    /// Points `data`, which stands for `inst`, at where the bytes of hidden memory are.
    fn translate(&mut self, inst: Inst, data: &mut InstData) {
        if let (Some(plan), Some(access)) = (self.plans.get(&inst), data.op.access())
            && self.may_be_hidden(access.space)
        {
            let known = self.known.get(&plan.root).copied();
            let known = known.unwrap_or_else(|| self.roots.of_root(&mut self.b, plan.root));
            data.args[0] = displaced(&mut self.b, data.args[0], known.distance);
        }
    }

    fn may_be_hidden(&self, space: Space) -> bool {
        self.roots.hidden_distance != 0
            && matches!(space, Space::Generic | Space::Global | Space::Const)
    }

    /// Carries an access out if the engine allows it. If not, its results are zero.
    fn judged(&mut self, mut access: InstData, check: &Check, root: Value) -> Values {
        let Known { base, mut low, size, .. } = self.known[&root];
        let reach = Reach(check.site.reach.0 | self.roots.reach(self.b.function, root).0);
        let site = self.b.i64(Site { reach, ..check.site }.encode());
        let is_private = matches!(check.space, Space::Shared | Space::Local);
        let address =
            if is_private && self.b.function.as_constant(base).is_some_and(|base| base != 0) {
                // Only the offset matters, and a generic address would force locals into memory.
                low = self.b.value(Op::FromGeneric(check.space), &[low], Type::I64);
                self.b.resize(access.args[0], Type::I64, true)
            } else {
                to_generic(&mut self.b, check.space, access.args[0])
            };
        // A load from one address stays uniform only if one answer serves all its threads.
        let effects = access.op.effects();
        self.b.location = check.location.clone();
        let answer = self.b.runtime(
            JUDGE,
            effects.min(Effects::Ordered),
            &[address, base, low, size, site],
            &[Type::I64],
        )[0];
        self.b.location = access.location.clone();

        let is_refused = self.b.compare_const(IntCompare::Eq, answer, REFUSED);
        let may_be_hidden = self.may_be_hidden(check.space);
        let types = self.b.function.types(&access.results);
        let zeros = types.into_iter().map(|ty| self.b.constant(ty, 0)).collect();
        let carry_out = |b: &mut Builder| {
            b.function.blocks[b.block].cold = true;
            if may_be_hidden {
                access.args[0] = displaced(b, access.args[0], answer);
            }
            repeat(b, &access)
        };
        self.b.if_else(is_refused, |_| zeros, carry_out)
    }
}

fn repeat(b: &mut Builder, inst: &InstData) -> Values {
    b.inst(inst.op.clone(), &inst.args, &b.function.types(&inst.results))
}

fn displaced(b: &mut Builder, address: Value, distance: Value) -> Value {
    // The mask changes nothing, but shows that the address keeps its alignment.
    let distance = b.int_const(IntOp::And, distance, !0xfff);
    b.int(IntOp::Add, address, distance)
}

impl Span {
    fn at(root: Value, check: &Check) -> Self {
        let offsets = check.offset..check.offset;
        Self {
            root,
            space: check.space,
            offsets,
            writes: false,
            root_alignment: 1,
            strays: Vec::new(),
        }
    }

    fn add(&mut self, check: &Check) {
        let Site { bytes, used_bytes, action, .. } = check.site;
        self.offsets.start = self.offsets.start.min(check.offset);
        self.offsets.end = self.offsets.end.max(check.offset + i64::from(used_bytes));
        self.writes |= action != Action::Read;
        let stray = (bytes, check.offset.rem_euclid(bytes.into()));
        if check.follows_root {
            self.root_alignment = self.root_alignment.max(bytes);
        } else if !self.strays.contains(&stray) {
            self.strays.push(stray);
        }
    }

    /// Predicates of which one holds if an access is bad.
    fn tests(&self, b: &mut Builder, pointer: Value, known: Known) -> Vec<Value> {
        let ty = b.ty(pointer);
        let low = match self.space {
            Space::Generic | Space::Global => known.low,
            space => b.value(Op::FromGeneric(space), &[known.low], Type::I64),
        };
        let low = b.resize(low, ty, false);
        let origin = b.int_const(IntOp::Add, low, self.offsets.start.wrapping_neg() as u64);
        let offset = b.int(IntOp::Sub, pointer, origin);
        let limit = self.limit(b, known);
        let limit = b.resize(limit, ty, false);
        let mut tests = vec![b.compare(IntCompare::GeU, offset, limit)];
        for &(bytes, remainder) in &self.strays {
            let address = b.int_const(IntOp::Add, pointer, remainder as u64);
            tests.push(is_misaligned(b, address, bytes));
        }
        tests
    }

    /// How many offsets the span may start at. It depends on the root alone, so it leaves loops.
    fn limit(&self, b: &mut Builder, known: Known) -> Value {
        // The flags make the size negative where they forbid the access.
        let mut size = known.size;
        if !self.writes {
            size = b.int_const(IntOp::Shl, size, 1);
            size = b.int_const(IntOp::ShrS, size, 1);
        }
        let slack = (self.offsets.end - self.offsets.start - 1) as u64;
        let size = b.int_const(IntOp::MaxS, size, slack);
        let limit = b.int_const(IntOp::Sub, size, slack);
        let (is_misaligned, zero) = (is_misaligned(b, known.base, self.root_alignment), b.i64(0));
        b.select(is_misaligned, zero, limit)
    }
}

fn is_misaligned(b: &mut Builder, address: Value, bytes: u8) -> Value {
    let remainder = b.int_const(IntOp::And, address, u64::from(bytes) - 1);
    b.compare_const(IntCompare::Ne, remainder, 0)
}
