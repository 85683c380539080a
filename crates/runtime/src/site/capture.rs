//! Remembers the host's call stack cheaply enough to do so at every launch.
//!
//! Unwinding takes microseconds, so each thread keeps the stacks that it saw lately, with the slots
//! where their return addresses lay. If the stack is as deep as it was then, and those slots hold
//! the same addresses, it is the same stack.

use std::cell::RefCell;
use std::sync::LazyLock;

use indexmap::IndexSet;
use parking_lot::RwLock;

const MOST_FRAMES: usize = 40;
const MOST_RECENT: usize = 64;
/// Recursive host code can have any number of stacks. Later ones are unknown.
const MOST_STACKS: usize = 1 << 16;

/// A call stack of the host, or none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct HostSite(pub u32);

static STACKS: LazyLock<RwLock<IndexSet<Box<[usize]>>>> =
    LazyLock::new(|| RwLock::new(IndexSet::from([Box::default()])));

thread_local! {
    static RECENT: RefCell<Vec<Recent>> = const { RefCell::new(Vec::new()) };
}

struct Recent {
    depth: usize,
    frames: Vec<Frame>,
    site: HostSite,
}

struct Frame {
    slot: usize,
    return_address: usize,
}

impl HostSite {
    pub const UNKNOWN: Self = Self(0);

    #[inline(never)]
    pub fn here() -> Self {
        let marker = 0u8;
        let depth = std::hint::black_box(&raw const marker).addr();
        let known = RECENT.try_with(|recent| {
            let recent = recent.borrow();
            let same =
                |old: &&Recent| old.depth == depth && old.frames.iter().all(Frame::is_intact);
            recent.iter().rev().find(same).map(|old| old.site)
        });
        known.ok().flatten().unwrap_or_else(|| Self::unwind(depth))
    }

    /// In a signal's handler: the stack of the instruction that the signal is about.
    pub fn of_fault(instruction: usize) -> Self {
        let mut stack = Vec::new();
        backtrace::trace(|frame| {
            stack.push(frame.ip().addr());
            stack.len() < MOST_FRAMES
        });
        let callers = stack.into_iter().skip_while(|&address| address != instruction).skip(1);
        // Like a return address, it must lie just after the instruction that is meant.
        Self::intern([instruction + 1].into_iter().chain(callers).collect())
    }

    #[cold]
    fn unwind(depth: usize) -> Self {
        let mut frames = Vec::new();
        backtrace::trace(|frame| {
            // A call pushes its return address just below the caller's stack pointer.
            let slot = frame.sp().expose_provenance().saturating_sub(size_of::<usize>());
            if slot > depth && !frame.ip().is_null() {
                frames.push(Frame { slot, return_address: frame.ip().addr() });
            }
            frames.len() < MOST_FRAMES
        });
        let site = Self::intern(frames.iter().map(|frame| frame.return_address).collect());
        if frames.iter().all(Frame::is_intact) {
            // The list is gone while the thread ends; the next call then unwinds again.
            let _ = RECENT.try_with(|recent| {
                let mut recent = recent.borrow_mut();
                if recent.len() == MOST_RECENT {
                    recent.remove(0);
                }
                recent.push(Recent { depth, frames, site });
            });
        }
        site
    }

    fn intern(stack: Box<[usize]>) -> Self {
        let mut stacks = STACKS.write();
        let index = match stacks.len() {
            ..MOST_STACKS => Some(stacks.insert_full(stack).0),
            _ => stacks.get_index_of(&stack),
        };
        index.map_or(Self::UNKNOWN, |index| Self(index as u32))
    }

    /// The innermost comes first.
    pub(super) fn return_addresses(self) -> Box<[usize]> {
        STACKS.read().get_index(self.0 as usize).cloned().unwrap_or_default()
    }
}

impl Frame {
    fn is_intact(&self) -> bool {
        let slot = std::ptr::with_exposed_provenance::<usize>(self.slot);
        // SAFETY: the unwinder found this slot above the present depth of this thread's stack, so
        // it is mapped. Frames are compared innermost first, so it is still a return address's.
        unsafe { slot.read_volatile() == self.return_address }
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[inline(never)]
    fn library_function() -> HostSite {
        black_box(HostSite::here())
    }

    #[test]
    fn stacks_of_one_depth_are_told_apart_by_their_callers() {
        let mut rounds = Vec::new();
        for _ in 0..black_box(3) {
            rounds.push([library_function(), library_function()]);
        }
        let [first, second] = rounds[0];
        assert!(first != second && first != HostSite::UNKNOWN);
        assert_eq!(rounds, [[first, second]; 3]);
        assert_eq!(RECENT.with_borrow(Vec::len), 2, "later rounds did not unwind");
    }
}
