//! Cuts a block into *runs*: accesses whose addresses are all known before the first of them.
//!
//! One branch guards a whole run, which leaves the compiler free to overlap its loads. For the same
//! reason a run takes in later loads that do not depend on it: `a[b[i]] + a[b[j]]` is two runs, not
//! three. Only weak loads pass each other, and nothing passes a call or a barrier.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use warpnest_ir::{Effects, Function, Inst, Value};

use crate::bounds::Roots;
use crate::plan::Plans;

/// Each different pointer of a run needs registers from the run's start.
const MOST_POINTERS: usize = 8;
const LONGEST_RUN: usize = 256;
/// A run is copied for when its check fails, so it ends before this much arithmetic in a row.
const LONGEST_GAP: usize = 24;

#[derive(Default)]
pub struct Run {
    /// What must come before the check.
    pub head: Vec<Inst>,
    /// It starts and ends with an access that needs a check.
    pub body: Vec<Inst>,
}

/// Takes the next run from `rest`, which starts with an access that needs a check.
pub fn next_run(
    function: &Function,
    rest: &mut VecDeque<Inst>,
    plans: &Plans,
    roots: &Roots,
) -> Run {
    let inputs = |inst: Inst| {
        let plan = plans.get(&inst)?;
        Some(roots.inputs(plan.root).chain([plan.check.as_ref()?.pointer]))
    };
    let mut members = Vec::new();
    let (mut last_access, mut length, mut gap) = (0, 0, 0);
    let mut pointers = FxHashSet::default();
    // Values that depend on the run's own loads, and values that are left for later runs.
    let (mut late, mut left) = (FxHashSet::<Value>::default(), FxHashSet::<Value>::default());
    let (mut has_left_a_load, mut has_stored) = (false, false);
    for (index, &inst) in rest.iter().enumerate().take(LONGEST_RUN) {
        let data = &function.insts[inst];
        let effects = data.op.effects();
        let pointer = plans.get(&inst).and_then(|plan| Some(plan.check.as_ref()?.pointer));
        let is_too_soon = data.args.iter().any(|arg| left.contains(arg))
            || inputs(inst)
                .into_iter()
                .flatten()
                .any(|input| late.contains(&input) || left.contains(&input));
        // A load cannot overlap with those before a store, so its pointer would only take up room.
        let has_room = pointers.len() < MOST_POINTERS && !(has_stored && effects == Effects::Reads);
        let is_full = !has_room && pointer.is_some_and(|new| !pointers.contains(&new));
        let is_in_the_way = match effects {
            Effects::Pure => false,
            _ if data.op.access().is_none() => true,
            Effects::Reads => false,
            _ => is_too_soon || has_left_a_load,
        };
        gap = if effects == Effects::Pure { gap + 1 } else { 0 };
        if is_in_the_way || is_full || gap > LONGEST_GAP {
            break;
        }
        if is_too_soon {
            left.extend(&data.results);
            has_left_a_load |= effects != Effects::Pure;
            continue;
        }
        if effects != Effects::Pure || data.args.iter().any(|arg| late.contains(arg)) {
            late.extend(&data.results);
        }
        has_stored |= effects == Effects::Ordered && pointer.is_some();
        members.push(inst);
        if let Some(pointer) = pointer {
            pointers.insert(pointer);
            (last_access, length) = (index, members.len());
        }
    }
    members.truncate(length);
    let skipped: Vec<Inst> =
        rest.drain(..=last_access).filter(|inst| !members.contains(inst)).collect();
    skipped.into_iter().rev().for_each(|inst| rest.push_front(inst));

    let mut needed: FxHashSet<Value> =
        members.iter().filter_map(|&inst| inputs(inst)).flatten().collect();
    let mut run = Run::default();
    for &inst in members.iter().rev() {
        let data = &function.insts[inst];
        if data.results.iter().any(|result| needed.contains(result)) {
            needed.extend(&data.args);
            run.head.push(inst);
        } else {
            run.body.push(inst);
        }
    }
    run.head.reverse();
    run.body.reverse();
    run
}
