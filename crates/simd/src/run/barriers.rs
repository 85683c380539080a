//! A block's barriers. Threads that have exited are not waited for.

use warpnest_ir::Barrier;

use super::call::lanes;
use super::exchange::Columns;
use super::scheduler::{State, Vector};
use crate::plan::shape::WARP;

/// The barriers that some thread has arrived at.
#[derive(Default, Hash)]
pub struct Barriers {
    open: Vec<Open>,
}

#[derive(Hash)]
struct Open {
    id: u32,
    /// How many threads it waits for, in whole warps; zero for the whole block.
    threads: u32,
    /// For each vector.
    arrived: [u64; 64],
    /// `None` unless it counts.
    votes: Option<u32>,
}

impl Barriers {
    pub fn clear(&mut self) {
        self.open.clear();
    }

    /// Notes the lanes of `mask`, and tells `place` the barrier of each.
    pub fn arrive(
        &mut self,
        vector: usize,
        mask: u64,
        kind: Barrier,
        fixed: Option<(u32, u32)>,
        columns: &Columns,
        mut place: impl FnMut(u32, u64),
    ) {
        let mut arrive = |(id, threads): (u32, u32), mask: u64| {
            let index = self.open.iter().position(|open| open.id == id).unwrap_or_else(|| {
                self.open.push(Open { id, threads, arrived: [0; 64], votes: None });
                self.open.len() - 1
            });
            let open = &mut self.open[index];
            open.arrived[vector] |= mask;
            if kind == Barrier::Count {
                *open.votes.get_or_insert(0) +=
                    lanes(mask).filter(|&lane| columns.posted(0, lane) != 0).count() as u32;
            }
            place(id, mask);
        };
        match fixed {
            Some(barrier) => arrive(barrier, mask),
            None => lanes(mask).for_each(|lane| {
                arrive((columns.posted(1, lane) as u32, columns.posted(2, lane) as u32), 1 << lane);
            }),
        }
    }

    /// Releases the barriers that have their number of warps. Returns whether there was one.
    pub fn release_counted(
        &mut self,
        vectors: &mut [Vector],
        width: u32,
        columns: impl Fn(usize) -> Columns,
    ) -> bool {
        self.release(vectors, columns, |open, vectors| {
            let arrived = vectors
                .iter()
                .zip(open.arrived)
                .filter(|(vector, arrived)| *arrived != 0 && vector.alive & !arrived == 0);
            open.threads != 0 && arrived.count() as u32 * width.max(WARP) >= open.threads
        })
    }

    /// Releases the barriers that all living threads have reached. Returns whether there was one.
    pub fn release_whole_block(
        &mut self,
        vectors: &mut [Vector],
        columns: impl Fn(usize) -> Columns,
    ) -> bool {
        self.release(vectors, columns, |open, vectors| {
            vectors.iter().zip(open.arrived).all(|(vector, arrived)| vector.alive & !arrived == 0)
        })
    }

    fn release(
        &mut self,
        vectors: &mut [Vector],
        columns: impl Fn(usize) -> Columns,
        is_complete: impl Fn(&Open, &[Vector]) -> bool,
    ) -> bool {
        let Some(index) = self.open.iter().position(|open| is_complete(open, vectors)) else {
            return false;
        };
        let open = self.open.swap_remove(index);
        for (index, vector) in vectors.iter_mut().enumerate() {
            let woken = vector.wake(State::AtBarrier(open.id), u64::MAX);
            if let Some(votes) = open.votes {
                lanes(woken).for_each(|lane| columns(index).answer(lane, votes));
            }
        }
        true
    }
}
