//! One access to one word, in 64 bits.
//!
//! | Bits | Of a write | Of a read |
//! |---|---|---|
//! | 30..64 | the tick | the tick |
//! | 20..30 | the thread's rank | the thread's rank |
//! | 10..20 | the line | the line |
//! | 6..10 | the bytes that it touched | the bytes that it touched |
//! | 0..6 | its strength, and the word's bytes that are defined | a second reader in the block |

use std::ops::Range;

use crate::Strength;

pub const TICK_SHIFT: u32 = 30;
pub const RANK_SHIFT: u32 = 20;
pub const RANK_BITS: u64 = 0x3ff << RANK_SHIFT;
const LINE_SHIFT: u32 = 10;
pub const LINE_BITS: u64 = 0x3ff << LINE_SHIFT;
pub const BYTES_SHIFT: u32 = 6;
pub const BYTES_BITS: u64 = 0xf << BYTES_SHIFT;
const STRENGTH_SHIFT: u32 = 4;
pub const SECOND_BITS: u64 = 0x3f;
/// A second reader is the first one's lane exclusive-or its own, or this plus its warp.
pub const IN_OTHER_WARP: u64 = 32;

pub const TICKS: u64 = (1 << (64 - TICK_SHIFT)) - 1;
pub const LINES: usize = 1 << (RANK_SHIFT - LINE_SHIFT);
pub const WHOLE_WORD: u8 = 0xf;

/// All zeros is no access, to a word that is undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell(pub u64);

/// A thread, or one of a warp's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Who {
    pub warp: u32,
    pub lanes: u32,
}

impl Who {
    pub fn thread(rank: u32) -> Self {
        Self { warp: rank / 32, lanes: 1 << (rank % 32) }
    }

    pub fn rank(self) -> Option<u32> {
        self.lanes.is_power_of_two().then(|| 32 * self.warp + self.lanes.trailing_zeros())
    }
}

impl Cell {
    pub fn new(tick: u64, rank: u32, line: u16, bytes: u8) -> Self {
        let (rank, line, bytes) = (u64::from(rank), u64::from(line), u64::from(bytes));
        Self(tick << TICK_SHIFT | rank << RANK_SHIFT | line << LINE_SHIFT | bytes << BYTES_SHIFT)
    }

    pub fn tick(self) -> u64 {
        self.0 >> TICK_SHIFT
    }

    pub fn rank(self) -> u32 {
        ((self.0 & RANK_BITS) >> RANK_SHIFT) as u32
    }

    pub fn who(self) -> Who {
        Who::thread(self.rank())
    }

    pub fn line(self) -> u16 {
        (self.0 >> LINE_SHIFT) as u16 % LINES as u16
    }

    pub fn bytes(self) -> u8 {
        (self.0 >> BYTES_SHIFT) as u8 & WHOLE_WORD
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.bytes() & other.bytes() != 0
    }

    /// Without what only a write or only a read has.
    pub fn bare(self) -> Self {
        Self(self.0 & !SECOND_BITS)
    }

    pub fn as_write(self, strength: Strength, defined: u8) -> Self {
        Self(self.bare().0 | (strength as u64) << STRENGTH_SHIFT | u64::from(defined))
    }

    pub fn strength(self) -> Strength {
        Strength::ALL[(self.0 >> STRENGTH_SHIFT) as usize % Strength::ALL.len()]
    }

    pub fn defined(self) -> u8 {
        self.0 as u8 & WHOLE_WORD
    }

    /// This read, and that of another thread of the block. Both get the earlier tick.
    pub fn with_second(self, other: Self) -> Self {
        let apart = u64::from(self.rank() ^ other.rank());
        let second = if apart < 32 { apart } else { IN_OTHER_WARP + u64::from(other.rank() / 32) };
        let first =
            Self::new(self.tick().min(other.tick()), self.rank(), self.line(), self.bytes());
        Self(first.0 | second)
    }

    pub fn second(self) -> Option<Who> {
        match self.0 & SECOND_BITS {
            0 => None,
            apart @ ..IN_OTHER_WARP => Some(Who::thread(self.rank() ^ apart as u32)),
            warp => Some(Who { warp: (warp - IN_OTHER_WARP) as u32, lanes: u32::MAX }),
        }
    }
}

/// The words that a range of addresses touches, each with the mask of its bytes that lie inside.
pub fn words(range: Range<u64>) -> impl Iterator<Item = (u64, u8)> {
    (range.start & !3..range.end).step_by(4).map(move |word| {
        let (before, after) =
            (range.start.saturating_sub(word), (word + 4).saturating_sub(range.end));
        (word, (WHOLE_WORD << before) & (WHOLE_WORD >> after))
    })
}
