//! What memory checks ask of the engine: bounds, and a judgement of doubtful accesses.

use std::ops::{ControlFlow, Range};

use warpnest_check::protocol::REFUSED;
use warpnest_check::{Bounds, Reach, Request};
use warpnest_ir::Space;
use warpnest_runtime::{BadAccess, HardwareFault, Incident};

use super::Caller;
use crate::Cpu;

#[derive(Clone, Copy)]
pub enum CheckCall {
    LookUp,
    Judge,
    StackOverflow,
}

impl Cpu {
    pub fn bounds(&self, pointer: u64) -> Bounds {
        let bounds = self.context.allocations.bounds(pointer);
        Bounds { distance: self.memory.distance(bounds.low), ..bounds }
    }
}

impl Caller<'_, '_, '_> {
    pub(super) fn serve_checks(mut self, what: CheckCall) -> ControlFlow<()> {
        // Neighbouring threads mostly point into the same allocation.
        let mut latest = Bounds::NONE;
        for rank in self.call.threads() {
            self.rank = rank;
            match what {
                CheckCall::LookUp => {
                    if !latest.touches(self.arg(0)) {
                        latest = self.bounds(self.arg(0), Reach(self.arg(1) as u8));
                    }
                    for (index, word) in
                        [latest.low, latest.size, latest.distance].into_iter().enumerate()
                    {
                        self.call.set_result(rank, index, word);
                    }
                }
                CheckCall::Judge => {
                    let answer = self.judge();
                    self.call.set_result(rank, 0, answer);
                }
                CheckCall::StackOverflow => {
                    self.notice(Incident::Fault {
                        fault: HardwareFault::StackOverflow,
                        address: None,
                    });
                }
            }
        }
        let has_noticed = self.noticed.is_some();
        self.report();
        if has_noticed && self.host.cpu.context.fault().is_some() {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn judge(&mut self) -> u64 {
        let request = Request::decode([0, 1, 2, 3, 4].map(|index| self.arg(index)));
        match request.judge(|pointer, reach| self.bounds(pointer, reach)) {
            Ok(()) => self.host.cpu.memory.distance(request.address),
            Err(violation) => {
                let is_private = warpnest_simd::is_block_memory(request.address);
                self.notice(Incident::BadAccess(
                    BadAccess { violation, is_private, allocation: None }.into(),
                ));
                REFUSED
            }
        }
    }

    fn bounds(&self, pointer: u64, reach: Reach) -> Bounds {
        let params = self.host.grid.launch.params.as_ptr_range();
        let spaces = [
            (Space::Shared, self.call.shared_memory()),
            (Space::Local, self.call.local_memory()),
            (Space::Param, params.start as u64..params.end as u64),
        ];
        let within = |range: Range<u64>| {
            let bounds = Bounds { low: range.start, size: range.end - range.start, distance: 0 };
            range.contains(&pointer).then_some(bounds)
        };
        let reached = spaces.into_iter().filter(|&(space, _)| reach.includes(space));
        let own = reached.map(|(_, range)| range).find_map(within);
        own.or_else(|| self.host.threads.buffers.ranges().find_map(within))
            .unwrap_or_else(|| self.host.cpu.bounds(pointer))
    }
}
