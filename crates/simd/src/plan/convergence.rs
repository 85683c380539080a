//! Where the threads of a vector may be *scattered*: stopped at different places, so that only some
//! of them run on.
//!
//! They scatter when some stop while others are on their way to another stop, and are together again
//! after a barrier or a warp operation that all of them reach. In between, each thread saves values
//! of its own, and each warp operation is a stop.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use warpnest_ir::analysis::Cfg;
use warpnest_ir::{Block, Function, Inst, Op, ValueDef};

use super::divergence::Divergence;
use super::stop::Reason;

/// An instruction at which threads may have to stop.
#[derive(Clone, Copy)]
pub struct Site {
    pub block: Block,
    pub inst: Inst,
    pub reason: Reason,
    pub is_scattered: bool,
}

/// Whether, at each stop, the group's other threads will never reach a stop again.
pub fn stop_together(cfg: &Cfg, group: &Divergence, stops: &[Site]) -> bool {
    let leading = blocks_leading_to(cfg, stops);
    stops
        .iter()
        .all(|stop| !group.waiting_elsewhere(stop.block).any(|other| leading.contains(other)))
}

/// `sites` are in the order of execution.
pub fn find_scattered(function: &Function, cfg: &Cfg, vectors: &Divergence, sites: &mut [Site]) {
    if !vectors.loops.irreducible.is_empty() {
        return sites.iter_mut().for_each(|site| site.is_scattered = true);
    }
    let leading = blocks_leading_to(cfg, sites);
    let is_apart =
        |site: &Site| vectors.waiting_elsewhere(site.block).any(|other| leading.contains(other));
    let gathers = |site: &Site| {
        let names_all =
            || function.as_constant(function.insts[site.inst].args[0]) == Some(u32::MAX.into());
        !is_apart(site)
            && (site.reason.is_block_barrier()
                || matches!(site.reason, Reason::Warp(_)) && names_all())
    };
    let mut by_block = SecondaryMap::<Block, Vec<usize>>::new();
    sites.iter().enumerate().for_each(|(index, site)| by_block[site.block].push(index));

    // Each entry is a block, and the first of its sites that scattered threads reach.
    let mut pending: Vec<(Block, usize)> = Vec::new();
    let mut partners = FxHashMap::default();
    for (index, site) in sites.iter().enumerate().filter(|(_, site)| is_apart(site)) {
        if !matches!(site.reason, Reason::Warp(_))
            || may_have_to_wait(function, cfg, vectors, sites, site, &mut partners)
        {
            pending.push((site.block, index));
            pending.extend(vectors.waiting_elsewhere(site.block).map(|other| (other, 0)));
        }
    }
    let mut entered = EntitySet::new();
    while let Some((block, first)) = pending.pop() {
        let is_gathered = by_block[block].iter().filter(|&&index| index >= first).any(|&index| {
            sites[index].is_scattered = true;
            gathers(&sites[index])
        });
        let onward =
            function.successors(block).filter(|&next| !is_gathered && entered.insert(next));
        pending.extend(onward.map(|next| (next, 0)));
    }
}

fn blocks_leading_to(cfg: &Cfg, sites: &[Site]) -> EntitySet<Block> {
    let mut leading = EntitySet::new();
    cfg.walk_back(sites.iter().map(|site| site.block), |block| leading.insert(block));
    leading
}

/// Whether absent lanes can reach a partner for a warp operation, one of its kind and mask, before
/// the next barrier. If not, it may go ahead with the lanes that are there.
fn may_have_to_wait(
    function: &Function,
    cfg: &Cfg,
    vectors: &Divergence,
    sites: &[Site],
    site: &Site,
    known: &mut FxHashMap<(Op, Option<u64>), EntitySet<Block>>,
) -> bool {
    let mask = |site: &Site| function.insts[site.inst].args[0];
    if let ValueDef::Result(producer) = function.def(mask(site))
        && function.insts[producer].op == Op::ActiveMask
        && cfg.block_of(producer) == Some(site.block)
    {
        return false;
    }
    let own_mask = function.as_constant(mask(site));
    let leading =
        known.entry((function.insts[site.inst].op.clone(), own_mask)).or_insert_with(|| {
            let masks_differ = |other| {
                own_mask.zip(function.as_constant(mask(other))).is_some_and(|(a, b)| a != b)
            };
            // For each block, whether a partner or a barrier comes first.
            let mut partner_first = SecondaryMap::<Block, Option<bool>>::new();
            for other in sites.iter().rev() {
                let is_partner = other.reason == site.reason && !masks_differ(other);
                if is_partner || other.reason.is_block_barrier() {
                    partner_first[other.block] = Some(is_partner);
                }
            }
            let partners =
                partner_first.iter().filter(|entry| *entry.1 == Some(true)).map(|entry| entry.0);
            let mut leading = EntitySet::new();
            cfg.walk_back(partners, |block| {
                partner_first[block] != Some(false) && leading.insert(block)
            });
            leading
        });
    vectors.waiting_elsewhere(site.block).any(|other| leading.contains(other))
}
