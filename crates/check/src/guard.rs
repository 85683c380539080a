//! Puts each run of accesses behind one test, with a careful copy for when the test fails.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use warpnest_ir::{
    Block, Builder, Effects, FloatOp, Function, Inst, InstData, IntCompare, IntOp, Op, Space,
    Terminator, Type, Value, Values,
};

use crate::bounds::{Known, Roots, to_generic};
use crate::deferred::Deferred;
use crate::launch::{Need, is_misaligned};
use crate::plan::{Check, Plans};
use crate::protocol::{Action, JUDGE, REFUSED, Reach, Site};
use crate::schedule::next_run;

/// The accesses of a run through one pointer, which one comparison covers.
struct Span {
    root: Value,
    space: Space,
    offsets: std::ops::Range<i64>,
    writes: bool,
    is_stale: bool,
    /// What the root must be a multiple of.
    root_alignment: u8,
    /// Accesses whose alignment does not follow the root's: their size, and their offset modulo it.
    strays: Vec<(u8, i64)>,
}

struct Guard<'a, 'p, 'r> {
    b: Builder<'a>,
    plans: &'p Plans,
    roots: &'a mut Roots<'r>,
    deferred: Option<&'a mut Deferred<'p>>,
    /// The bounds of the current run's roots.
    known: FxHashMap<Value, Known>,
}

pub fn guard_block<'p>(
    function: &mut Function,
    block: Block,
    plans: &'p Plans,
    roots: &mut Roots,
    deferred: Option<&mut Deferred<'p>>,
) {
    let data = &mut function.blocks[block];
    let mut rest = VecDeque::from(std::mem::take(&mut data.insts));
    let terminator = std::mem::replace(&mut data.terminator, Terminator::Exit);
    let location = data.location.take();
    let mut guard = Guard {
        b: Builder::new(function, block),
        plans,
        roots,
        deferred,
        known: FxHashMap::default(),
    };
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

impl<'p> Guard<'_, 'p, '_> {
    fn check(&self, inst: Inst) -> Option<&'p Check> {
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
            let (known, need) = (self.known[&span.root], span.need());
            let limit = if span.is_stale {
                need.build_limit(&mut self.b, known.base, known.size)
            } else {
                self.roots.limit(&mut self.b, span.root, known, need)
            };
            for fails in span.tests(&mut self.b, pointer, known.low, limit) {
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
                Some(check) => self.carefully(inst, data.clone(), check),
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
        self.roots.options.hidden_distance != 0
            && matches!(space, Space::Generic | Space::Global | Space::Const)
    }

    /// Carries out `access`, which stands for `inst`, if it is good. If not, its results are zero.
    fn carefully(&mut self, inst: Inst, mut access: InstData, check: &'p Check) -> Values {
        let (root, address) = (self.plans[&inst].root, access.args[0]);
        let (is_bad, distance) = if self.deferred.is_some() {
            (self.test(&[inst]), self.known[&root].distance)
        } else {
            let reach = Reach(check.site.reach.0 | self.roots.reach(self.b.function, root).0);
            // A load from one address stays uniform only if one answer serves all its threads.
            let question = Question {
                check,
                site: Site { reach, ..check.site },
                effects: access.op.effects(),
            };
            let answer = question.ask(&mut self.b, self.known[&root], address);
            (self.b.compare_const(IntCompare::Eq, answer, REFUSED), answer)
        };
        let (may_be_hidden, known) = (self.may_be_hidden(check.space), self.known[&root]);
        let types = self.b.function.types(&access.results);
        let refuse = |b: &mut Builder| {
            b.function.blocks[b.block].cold = true;
            if let Some(deferred) = &mut self.deferred {
                deferred.refuse(b, inst, root, check, address, known);
            }
            types.into_iter().map(|ty| b.constant(ty, 0)).collect()
        };
        self.b.if_else(is_bad, refuse, |b| {
            b.function.blocks[b.block].cold = true;
            if may_be_hidden {
                access.args[0] = displaced(b, address, distance);
            }
            repeat(b, &access)
        })
    }
}

/// A call of [`JUDGE`].
pub struct Question<'a> {
    pub check: &'a Check,
    pub site: Site,
    pub effects: Effects,
}

impl Question<'_> {
    pub fn ask(&self, b: &mut Builder, known: Known, address: Value) -> Value {
        let Check { space, location, .. } = self.check;
        let is_variable = b.function.as_constant(known.base).is_some_and(|base| base != 0);
        let (address, low) = if is_variable && !matches!(space, Space::Generic | Space::Global) {
            // Only the offset matters, and a generic address would slow locals and constants down.
            (
                b.resize(address, Type::I64, true),
                b.value(Op::FromGeneric(*space), &[known.low], Type::I64),
            )
        } else {
            (to_generic(b, *space, address), known.low)
        };
        let site = b.i64(self.site.encode());
        let around = std::mem::replace(&mut b.location, location.clone());
        let answer = b.runtime(
            JUDGE,
            self.effects,
            &[address, known.base, low, known.size, site],
            &[Type::I64],
        );
        b.location = around;
        answer[0]
    }
}

fn repeat(b: &mut Builder, inst: &InstData) -> Values {
    b.inst(inst.op.clone(), &inst.args, &b.function.types(&inst.results))
}

/// How far `pointer`, which is in `space`, lies above the generic address `low` if `by` is added.
pub fn offset_from(b: &mut Builder, space: Space, pointer: Value, low: Value, by: i64) -> Value {
    let low = match space {
        Space::Generic | Space::Global => low,
        _ => b.value(Op::FromGeneric(space), &[low], Type::I64),
    };
    let low = b.resize(low, b.ty(pointer), false);
    let origin = b.int_const(IntOp::Add, low, by.wrapping_neg() as u64);
    b.int(IntOp::Sub, pointer, origin)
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
            is_stale: check.is_stale,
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
    fn tests(&self, b: &mut Builder, pointer: Value, low: Value, limit: Value) -> Vec<Value> {
        let offset = offset_from(b, self.space, pointer, low, self.offsets.start);
        let limit = b.resize(limit, b.ty(pointer), false);
        let mut tests = vec![b.compare(IntCompare::GeU, offset, limit)];
        for &(bytes, remainder) in &self.strays {
            let address = b.int_const(IntOp::Add, pointer, remainder as u64);
            tests.push(is_misaligned(b, address, bytes));
        }
        tests
    }

    fn need(&self) -> Need {
        let bytes = (self.offsets.end - self.offsets.start) as u64;
        Need { bytes, writes: self.writes, alignment: self.root_alignment }
    }
}
