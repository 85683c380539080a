//! Decides where threads stop, and how much can be promised about who stops together.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashSet;
use warpnest_ir::analysis::Cfg;
use warpnest_ir::analysis::polling_latches;
use warpnest_ir::{Block, Function, Inst, Op, Value, ValueDef};

use super::divergence::{Divergence, END, Group};
use super::shape::Lanes;
use super::stop::{Reason, insert_resume};

/// From the fastest to the most general.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// All threads of the block that have not exited stop at the same barrier each time, so the
    /// generated code needs no scheduler: it runs the stretch up to the next barrier for each vector.
    Lockstep {
        /// Whether it is certain, not just true of race-free runs, and threads exit all at once.
        is_rigid: bool,
    },
    /// The threads of a vector stop together.
    WholeVectors,
    /// Any threads may stop without the others, and join others that came another way.
    Scattered,
}

/// Where threads stop besides the places where they must.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Joins {
    None,
    /// Where code is reached from several stops, and no other threads are under way.
    Converged,
    /// Wherever code is reached from several stops, or a cycle has a second way in.
    All,
}

pub struct Schedule {
    pub mode: Mode,
    /// In the order of execution, for threads that are behind to run first.
    pub stops: Vec<(Inst, Reason)>,
    /// Values that are the same in all threads of the block, whatever races the program has.
    pub block_uniform: EntitySet<Value>,
}

/// Inserts the stops that are not instructions yet. The function's loops must be closed.
pub fn schedule(function: &mut Function, lanes: Lanes, joins: Joins) -> Schedule {
    let mut inserted = SecondaryMap::<Inst, Option<Reason>>::new();
    for latch in polling_latches(function) {
        let end = function.blocks[latch].insts.len();
        inserted[insert_resume(function, latch, end)] = Some(Reason::Yield);
    }
    let no_slots = SecondaryMap::new();
    let vectors = Divergence::new(function, Group::Vector(lanes), &no_slots);
    let list = |function: &Function, inserted: &SecondaryMap<Inst, Option<Reason>>| {
        let insts =
            |&block: &Block| function.blocks[block].insts.iter().map(move |&inst| (block, inst));
        let stop =
            |(block, inst)| Some((block, inst, inserted[inst].or(Reason::of(function, inst))?));
        vectors.order.iter().flat_map(insts).filter_map(stop).collect::<Vec<_>>()
    };
    let cfg = Cfg::new(function);
    let are_whole = |function: &Function, stops: &[(Block, Inst, Reason)]| {
        let others =
            stops.iter().filter(|stop| !matches!(stop.2, Reason::Warp(_))).map(|stop| stop.0);
        lanes.width == 1
            || vectors.loops.irreducible.is_empty()
                && stop_together(&vectors, &cfg, others, stops)
                && warp_operations_converge(function, &vectors, &cfg, stops)
    };
    let without_warp_operations = |stops: &mut Vec<(Block, Inst, Reason)>| {
        stops.retain(|stop| !matches!(stop.2, Reason::Warp(_)));
    };

    let mut stops = list(function, &inserted);
    let mut whole = are_whole(function, &stops);
    if joins != Joins::None {
        if whole && joins == Joins::Converged {
            without_warp_operations(&mut stops);
        }
        let blocks = Divergence::new(function, Group::Block { race_free: true }, &no_slots);
        let allowed =
            |block| joins == Joins::All || blocks.waiting_elsewhere(block).next().is_none();
        for block in shared_blocks(&cfg, &vectors, &stops, allowed) {
            inserted[insert_resume(function, block, 0)] = Some(Reason::Join);
        }
        stops = list(function, &inserted);
        whole &= are_whole(function, &stops);
    }
    if whole {
        without_warp_operations(&mut stops);
    }

    let mut schedule = Schedule {
        mode: if whole { Mode::WholeVectors } else { Mode::Scattered },
        stops: stops.iter().map(|&(_, inst, reason)| (inst, reason)).collect(),
        block_uniform: EntitySet::new(),
    };
    let may_lockstep =
        |stop: &(Block, Inst, Reason)| stop.2.is_block_barrier() || stop.2 == Reason::Join;
    if whole && vectors.loops.irreducible.is_empty() && stops.iter().all(may_lockstep) {
        try_lockstep(&mut schedule, function, &cfg, &stops);
    }
    schedule
}

fn try_lockstep(
    schedule: &mut Schedule,
    function: &Function,
    cfg: &Cfg,
    stops: &[(Block, Inst, Reason)],
) {
    let blocks = || stops.iter().map(|stop| stop.0);
    let analyse =
        |race_free| Divergence::new(function, Group::Block { race_free }, &SecondaryMap::new());
    let strict = analyse(false);
    let is_rigid = blocks().all(|block| strict.frontier(block).is_empty());
    if is_rigid || stop_together(&analyse(true), cfg, blocks(), stops) {
        schedule.mode = Mode::Lockstep { is_rigid };
        let results =
            function.instructions().flat_map(|(_, inst)| function.insts[inst].results.clone());
        let params = cfg.order.iter().flat_map(|&block| function.blocks[block].params.clone());
        for value in results.chain(params).filter(|&value| strict.is_uniform(function, value)) {
            schedule.block_uniform.insert(value);
        }
    }
}

/// Whether, while any of `blocks` runs, the group's other threads will never reach a stop again.
fn stop_together(
    group: &Divergence,
    cfg: &Cfg,
    mut blocks: impl Iterator<Item = Block>,
    stops: &[(Block, Inst, Reason)],
) -> bool {
    let mut leads_to_stop = EntitySet::new();
    cfg.walk_back(stops.iter().map(|stop| stop.0), |block| leads_to_stop.insert(block));
    blocks.all(|block| !group.waiting_elsewhere(block).any(|other| leads_to_stop.contains(other)))
}

/// Whether each warp operation may go ahead with the lanes that are there. It may if absent lanes
/// cannot reach a partner for it, an operation of its kind and mask, before the next barrier.
fn warp_operations_converge(
    function: &Function,
    vectors: &Divergence,
    cfg: &Cfg,
    stops: &[(Block, Inst, Reason)],
) -> bool {
    let mask = |inst: Inst| function.insts[inst].args[0];
    let names_only_present = |block, inst| match function.def(mask(inst)) {
        ValueDef::Result(producer) => {
            function.insts[producer].op == Op::ActiveMask && cfg.block_of(producer) == Some(block)
        }
        _ => false,
    };
    let mut passed = FxHashSet::default();
    stops.iter().all(|&(block, inst, reason)| {
        let elsewhere: Vec<Block> = vectors.waiting_elsewhere(block).collect();
        if !matches!(reason, Reason::Warp(_))
            || elsewhere.is_empty()
            || names_only_present(block, inst)
            || !passed.insert((block, function.insts[inst].op.clone(), mask(inst)))
        {
            return true;
        }
        let masks_differ = |other| {
            let constants = function.as_constant(mask(inst)).zip(function.as_constant(mask(other)));
            constants.is_some_and(|(own, other)| own != other)
        };
        // For each block, whether a partner or a barrier comes first.
        let mut partner_first = SecondaryMap::<Block, Option<bool>>::new();
        for &(block, other, other_reason) in stops.iter().rev() {
            let is_partner = other_reason == reason && !masks_differ(other);
            if is_partner || other_reason.is_block_barrier() {
                partner_first[block] = Some(is_partner);
            }
        }
        let mut leads_to_partner = EntitySet::new();
        let partners =
            partner_first.iter().filter(|entry| *entry.1 == Some(true)).map(|entry| entry.0);
        cfg.walk_back(partners, |block| {
            partner_first[block] != Some(false) && leads_to_partner.insert(block)
        });
        !elsewhere.iter().any(|&other| leads_to_partner.contains(other))
    })
}

/// The allowed blocks that need a stop for each block to follow from just one stop.
fn shared_blocks(
    cfg: &Cfg,
    vectors: &Divergence,
    stops: &[(Block, Inst, Reason)],
    allowed: impl Fn(Block) -> bool,
) -> Vec<Block> {
    let has_stop: FxHashSet<Block> = stops.iter().map(|stop| stop.0).collect();
    let mut shared: Vec<Block> = vectors.loops.irreducible.iter().map(|edge| edge.1).collect();
    shared.retain(|&block| allowed(block));
    let mut is_shared: FxHashSet<Block> = shared.iter().copied().collect();
    loop {
        // The block with the last stop before each block's end.
        let mut owners = SecondaryMap::<Block, Option<Block>>::new();
        for &block in &cfg.order {
            let inherited = cfg.predecessors(block).iter().find_map(|&from| owners[from]);
            let starts_anew = has_stop.contains(&block) || is_shared.contains(&block);
            owners[block] = inherited.filter(|_| !starts_anew).or(Some(block));
        }
        let known = is_shared.len();
        for &block in
            cfg.order.iter().filter(|&&block| vectors.place(block) != END && allowed(block))
        {
            let from = cfg.predecessors(block);
            if from.iter().any(|&other| owners[other] != owners[from[0]]) {
                is_shared.insert(block);
            }
        }
        if is_shared.len() == known {
            return cfg.order.iter().copied().filter(|block| is_shared.contains(block)).collect();
        }
    }
}
