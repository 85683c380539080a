//! The common cases of accesses, eight lanes at a time with AVX-512.
//!
//! It takes only lanes that have no race and no undefined byte, and updates their cells as
//! [`Access`](super::access::Access) would. All others are left to that.

use std::arch::x86_64::*;
use std::ops::Range;
use std::sync::atomic::{Ordering, compiler_fence};

use super::group::{Column, Group, Rows, Warp, has_any, load, splat};
use crate::Strength;
use crate::cell::*;
use crate::shadow::Cells;

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512cd")
        && is_x86_feature_detected!("avx512dq")
}

/// The cells whose tick lies in a range.
#[derive(Clone, Copy, Default)]
pub struct Ticks {
    first: u64,
    length: u64,
}

impl From<Range<u64>> for Ticks {
    fn from(ticks: Range<u64>) -> Self {
        Self { first: ticks.start << TICK_SHIFT, length: (ticks.end - ticks.start) << TICK_SHIFT }
    }
}

/// What a block knows of the cells of one state space.
#[derive(Clone, Copy, Default)]
pub struct Quick {
    /// These are before every thread of the block. The first starts at zero, and mostly suffices.
    pub before: [Ticks; 3],
    pub epoch: Ticks,
    /// If the warp is isolated, these are unordered, except for the block's own first ticks.
    pub unknown: Ticks,
    pub first: Ticks,
}

impl Quick {
    /// Gives the lanes that it has left. `is_isolated`: only barriers have ordered anything.
    #[target_feature(enable = "avx512f,avx512cd,avx512dq")]
    pub fn read(&self, cells: Cells, warp: &Warp, is_isolated: bool) -> u32 {
        match warp.rows(cells) {
            Some(rows) if self.read_settled(cells, warp, rows, is_isolated) => 0,
            Some(rows) => self.read_as::<true>(cells, warp, rows, is_isolated),
            None => self.read_as::<false>(cells, warp, [0; 2], is_isolated),
        }
    }

    /// Takes all lanes at once if the words were written long ago, and were last read either
    /// long ago too or by other blocks.
    #[inline]
    #[target_feature(enable = "avx512f,avx512cd,avx512dq")]
    fn read_settled(&self, cells: Cells, warp: &Warp, rows: Rows, is_isolated: bool) -> bool {
        let groups = warp.in_rows(cells, rows);
        let (mut newest_write, mut common_bits) = (splat(0), splat(u64::MAX));
        let (mut newest_read, mut oldest_read) = (splat(0), splat(u64::MAX));
        for group in &groups {
            let (write, read) = (group.load(cells.writes), group.load(cells.reads));
            newest_write = _mm512_max_epu64(newest_write, write);
            common_bits = _mm512_and_si512(common_bits, write);
            newest_read = _mm512_max_epu64(newest_read, read);
            oldest_read = _mm512_min_epu64(oldest_read, read);
        }
        let below = |cells, limit| _mm512_cmplt_epu64_mask(cells, splat(limit));
        let long_ago = self.before[0].length;
        if below(newest_write, long_ago) & is_defined(common_bits) != u8::MAX {
            return false;
        }
        if below(newest_read, long_ago) == u8::MAX {
            groups.iter().for_each(|group| group.store(cells.reads, u8::MAX, group.own));
            return true;
        }
        let are_foreign = below(newest_read, self.first.first)
            & !below(oldest_read, self.unknown.first.max(long_ago));
        is_isolated && are_foreign == u8::MAX
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512cd,avx512dq")]
    fn read_as<const IN_ROWS: bool>(
        &self,
        cells: Cells,
        warp: &Warp,
        rows: Rows,
        is_isolated: bool,
    ) -> u32 {
        warp.visit::<IN_ROWS>(cells, rows, |_, group| {
            let (write, old) = (group.load(cells.writes), group.load(cells.reads));
            let fine = self.is_before(group, write) & is_defined(write);
            let (mut changes, keeps, new) =
                self.remember::<IN_ROWS>(group, old, write, is_isolated);
            changes &= fine;
            let mut left = group.lanes & !(changes | fine & keeps);
            let repeats = group.repeats(changes);
            // Neighbouring bytes do not make second readers. A cell has room for one.
            if warp.bytes == 4 && repeats != 0 {
                left |= if group.is_one_word() { 1 << repeats.trailing_zeros() } else { repeats };
            }
            group.store(cells.reads, changes & !repeats, new);
            left
        })
    }

    /// The lanes whose read cell changes, those whose cell stays, and the new cells. It is
    /// generic so that each caller gets a copy of its own, which is then inlined.
    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    fn remember<const IN_ROWS: bool>(
        &self,
        group: Group,
        old: __m512i,
        write: __m512i,
        is_isolated: bool,
    ) -> (u8, u8, __m512i) {
        let own = group.own;
        let is_past = self.is_before_all(group, old);
        if is_past == group.lanes {
            return (is_past, 0, own);
        }
        let in_epoch = within(old, &self.epoch);
        let is_foreign = within(old, &self.unknown) & !within(old, &self.first) & !in_epoch;
        if is_isolated && in_epoch & group.lanes == 0 {
            return (is_past, is_foreign, own);
        }
        let (apart, is_alone) = (_mm512_xor_si512(old, own), !has_any(old, SECOND_BITS));
        let replaces = is_past | in_epoch & is_alone & !has_any(apart, RANK_BITS);
        if !is_isolated {
            return (replaces, 0, own);
        }
        let is_other_warp = has_any(apart, RANK_BITS & RANK_BITS << 5);
        let has_room = is_alone | is_other_warp & !has_any(old, IN_OTHER_WARP);
        let adds = in_epoch & !replaces & has_room & !has_any(apart, BYTES_BITS);
        let keeps = in_epoch & !adds | is_foreign;
        let joins = group.lanes & adds & !has_any(apart, TICKS << TICK_SHIFT);
        if joins == 0 {
            return (replaces, keeps, own);
        }
        let is_writer =
            !has_any(_mm512_xor_si512(old, write), RANK_BITS) & has_any(apart, LINE_BITS);
        let first =
            _mm512_mask_blend_epi64(is_writer, _mm512_andnot_si512(splat(SECOND_BITS), old), own);
        let other = _mm512_mask_blend_epi64(is_writer, own, old);
        let lane = _mm512_srli_epi64::<RANK_SHIFT>(apart);
        let warp =
            _mm512_or_si512(_mm512_srli_epi64::<{ RANK_SHIFT + 5 }>(other), splat(IN_OTHER_WARP));
        let second = _mm512_and_si512(
            _mm512_mask_blend_epi64(is_other_warp, lane, warp),
            splat(SECOND_BITS),
        );
        (replaces | joins, keeps, _mm512_mask_or_epi64(own, joins, first, second))
    }

    /// Carries out the stores of whole words that it accepts, and gives the lanes that it has left.
    ///
    /// # Safety
    /// The lanes' addresses may be written.
    #[target_feature(enable = "avx512f,avx512cd,avx512dq")]
    pub unsafe fn write(
        &self,
        cells: Cells,
        warp: &Warp,
        undefined: &Column,
        values: &Column,
    ) -> u32 {
        // SAFETY: the caller's promise.
        unsafe {
            match warp.rows(cells) {
                Some(rows) => self.write_as::<true>(cells, warp, rows, undefined, values),
                None => self.write_as::<false>(cells, warp, [0; 2], undefined, values),
            }
        }
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512cd,avx512dq")]
    unsafe fn write_as<const IN_ROWS: bool>(
        &self,
        cells: Cells,
        warp: &Warp,
        rows: Rows,
        undefined: &Column,
        values: &Column,
    ) -> u32 {
        warp.visit::<IN_ROWS>(cells, rows, |index, group| {
            let (write, read) = (group.load(cells.writes), group.load(cells.reads));
            let is_whole = !has_any(load(&undefined[index]), u64::from(WHOLE_WORD) << warp.offset);
            let fine = self.is_before(group, write) & self.are_reads_before(group, read) & is_whole;
            if group.repeats(group.lanes) != 0 {
                return group.lanes;
            }
            // SAFETY: these are the lanes' addresses, for which the caller vouches.
            unsafe { group.store_words(cells.start as *mut i32, fine, load(&values[index])) };
            compiler_fence(Ordering::Release);
            group.store(cells.writes, fine, _mm512_or_si512(group.own, splat(WHOLE_WORD.into())));
            group.lanes & !fine
        })
    }

    /// Takes atomic operations on whole words that were last written by others of the same
    /// strength, which must reach all threads that can have written there.
    #[target_feature(enable = "avx512f,avx512cd,avx512dq")]
    pub fn update(&self, cells: Cells, warp: &Warp, strength: Strength) -> u32 {
        let mark = splat(Cell(0).as_write(strength, WHOLE_WORD).0);
        warp.visit::<false>(cells, [0; 2], |_, group| {
            let (write, read) = (group.load(cells.writes), group.load(cells.reads));
            let is_alike = !has_any(_mm512_xor_si512(write, mark), SECOND_BITS);
            let fine = self.are_reads_before(group, read) & is_alike;
            group.store(cells.writes, fine, _mm512_or_si512(group.own, mark));
            group.lanes & !fine
        })
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    fn is_before_all(&self, group: Group, cells: __m512i) -> u8 {
        let [oldest, second, third] = &self.before;
        let is_old = _mm512_mask_cmplt_epu64_mask(group.lanes, cells, splat(oldest.length));
        if is_old == group.lanes {
            return is_old;
        }
        is_old | group.lanes & (within(cells, second) | within(cells, third))
    }

    /// Whether the cells are before all threads, or the lanes' own with none of `excluded` set.
    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    fn is_before_unless(&self, group: Group, cells: __m512i, excluded: u64) -> u8 {
        let is_past = self.is_before_all(group, cells);
        if is_past == group.lanes {
            return is_past;
        }
        let is_own = !has_any(_mm512_xor_si512(cells, group.own), RANK_BITS | excluded);
        is_past | group.lanes & is_own & within(cells, &self.epoch)
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    fn is_before(&self, group: Group, writes: __m512i) -> u8 {
        self.is_before_unless(group, writes, 0)
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    fn are_reads_before(&self, group: Group, reads: __m512i) -> u8 {
        self.is_before_unless(group, reads, SECOND_BITS)
    }
}

#[inline]
#[target_feature(enable = "avx512f,avx512dq")]
fn is_defined(writes: __m512i) -> u8 {
    let all = splat(WHOLE_WORD.into());
    _mm512_cmpeq_epi64_mask(_mm512_and_si512(writes, all), all)
}

#[inline]
#[target_feature(enable = "avx512f,avx512dq")]
fn within(cells: __m512i, ticks: &Ticks) -> u8 {
    _mm512_cmplt_epu64_mask(_mm512_sub_epi64(cells, splat(ticks.first)), splat(ticks.length))
}
