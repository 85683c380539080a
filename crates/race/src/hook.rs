//! What instrumented code tells the detector. A hook's constants travel in its call's name.

use std::sync::atomic::AtomicU32;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use warpnest_ir::{Location, Scope};

use crate::cell::LINES;

const PREFIX: &str = "warpnest_race:";

/// Addresses are generic. A mask of undefined bytes has a bit for each byte of the access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hook {
    /// `() -> address` of the block's [`Mailbox`].
    Start(Option<Repetition>),
    /// After a load: `(address) -> undefined bytes`. `is_fresh`: it goes past a GPU's caches.
    Load {
        bytes: u8,
        strength: Strength,
        is_fresh: bool,
        /// One of [`Repetition::optional_loads`].
        is_optional: bool,
        origin: u8,
    },
    /// Before a store: `(address, undefined bytes, the value's words...)`.
    Store {
        bytes: u8,
        strength: Strength,
    },
    /// Before an atomic operation: `(address)`. `uses_old` unless it is an exchange.
    Update {
        bytes: u8,
        strength: Strength,
        uses_old: bool,
    },
    /// After an atomic operation whose result is used: `(address)`.
    Observe(Reach),
    Fence(Reach),
    /// Before a barrier of the whole block.
    Arrive,
    /// Before a barrier that counts its threads: `(id)`.
    Enter,
    /// After one: `(id)`.
    Depart,
    /// Before a warp operation: `(mask)`.
    Approach,
    /// After a warp operation: `(mask, the lanes that took part)`. Only `__syncwarp` orders memory.
    Warp {
        orders: bool,
        origin: u8,
    },
    /// After a wait for children.
    Waited,
    /// An undefined value decides something or is stored as a result: `(origins)`, a bit for each
    /// `origin` of a load or a warp operation that it may come from.
    Use,
}

/// The blocks of a grid use shared memory and barriers alike, with these exceptions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repetition {
    /// A thread may or may not store to a word that it has just loaded. That makes no difference
    /// if no word has two readers in an epoch.
    pub writes_back: bool,
    /// So many loads run once or not at all. A block in which every thread runs them covers the rest.
    pub optional_loads: u8,
}

/// What instrumented code and the detector tell each other without a call.
#[derive(Default)]
#[repr(C)]
pub struct Mailbox {
    /// Zero if another block has vouched for this one's use of shared memory and barriers.
    pub watches_shared: AtomicU32,
    /// How many barriers of the whole block have opened.
    pub barriers: AtomicU32,
}

/// Which threads a fence or an atomic operation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reach {
    Block,
    Device,
}

/// Two accesses that are both stronger than plain do not race, if each reaches the other's thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strength {
    Plain,
    Block,
    Device,
    /// As `Device`, but between the lanes of a warp in shared memory as `Plain`: such code counts
    /// on lanes running in step, which they need not.
    Volatile,
}

impl Strength {
    pub(crate) const ALL: [Self; 4] = [Self::Plain, Self::Block, Self::Device, Self::Volatile];

    pub(crate) fn reach(self) -> Option<Reach> {
        match self {
            Self::Plain => None,
            Self::Block => Some(Reach::Block),
            Self::Device | Self::Volatile => Some(Reach::Device),
        }
    }
}

impl From<Scope> for Reach {
    fn from(scope: Scope) -> Self {
        if scope == Scope::Block { Self::Block } else { Self::Device }
    }
}

impl Hook {
    /// How many different values an `origin` has.
    pub(crate) const ORIGINS: u8 = 23;

    pub(crate) fn name(self) -> String {
        PREFIX.to_owned() + &serde_json::to_string(&self).expect("a hook is plain data")
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Store { .. } => "written",
            Self::Update { .. } => "updated atomically",
            _ => "read",
        }
    }
}

/// A hook at one place in a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub hook: Hook,
    /// An index into the kernel's [`Lines`].
    pub line: u16,
}

/// The positions of a kernel's hooks, numbered so that a cell has room for one. Those past the
/// last number are unknown.
#[derive(Default)]
pub struct Lines {
    all: Vec<(Location, &'static str)>,
    numbers: FxHashMap<(Location, &'static str), u16>,
}

impl Lines {
    pub(crate) const UNKNOWN: u16 = LINES as u16 - 1;

    /// `None` if the call is no hook of the detector.
    pub fn probe(&mut self, name: &str, location: &Location) -> Option<Probe> {
        let hook: Hook = serde_json::from_str(name.strip_prefix(PREFIX)?).ok()?;
        let line = *self.numbers.entry((location.clone(), hook.verb())).or_insert_with_key(|key| {
            self.all.push(key.clone());
            (self.all.len() - 1).min(Self::UNKNOWN.into()) as u16
        });
        Some(Probe { hook, line })
    }

    /// The position, and what is done to memory there.
    pub(crate) fn get(&self, line: u16) -> (Location, &'static str) {
        let known = self.all.get(usize::from(line)).filter(|_| line != Self::UNKNOWN);
        known.cloned().unwrap_or((None, "accessed"))
    }
}
