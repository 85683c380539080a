//! Finds the cells of a warp's access, eight lanes at a time, and loads and stores them.

use std::arch::x86_64::*;
use std::sync::atomic::AtomicU64;

use crate::cell::{BYTES_SHIFT, Cell, RANK_SHIFT};
use crate::shadow::Cells;

const LANES: usize = 8;
/// Rows of cells are fetched this far ahead, since the hooks hide them from the processor.
const LOOK_AHEAD: usize = 128;

const LANE_STEPS: [u64; LANES] = [0, 1, 2, 3, 4, 5, 6, 7];
const WORD_STEPS: [u64; LANES] = [0, 4, 8, 12, 16, 20, 24, 28];

/// A value for each lane of a warp.
pub type Column = [[u64; LANES]; 4];

/// One word, or part of one, of a whole warp's access.
pub struct Warp<'a> {
    pub addresses: &'a Column,
    pub mask: u32,
    /// Of the word within the access.
    pub offset: u64,
    pub bytes: u64,
    /// The first lane's cell, as if its bytes came first in the word.
    pub own: Cell,
}

/// Eight lanes, of which `lanes` have cells.
#[derive(Clone, Copy)]
pub struct Group {
    pub lanes: u8,
    pub own: __m512i,
    layout: Layout,
}

#[derive(Clone, Copy)]
enum Layout {
    /// With the index that the first lane has or would have.
    Row(isize),
    Same(isize),
    Scattered(__m512i),
}

/// The first words of two half warps whose lanes all take neighbouring words.
pub type Rows = [usize; 2];

impl Warp<'_> {
    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    pub fn rows(&self, cells: Cells) -> Option<Rows> {
        let starts = [self.addresses[0][0], self.addresses[2][0]];
        let mut differences = splat(0);
        for (index, addresses) in self.addresses.iter().enumerate() {
            let start = splat(starts[index / 2].wrapping_add((4 * LANES * (index % 2)) as u64));
            let expected = _mm512_add_epi64(start, load(&WORD_STEPS));
            differences = _mm512_or_si512(differences, _mm512_xor_si512(load(addresses), expected));
        }
        let rows = starts
            .map(|start| (start.wrapping_add(self.offset).wrapping_sub(cells.start) / 4) as usize);
        let fits = rows[0].max(rows[1]) + 2 * LANES <= cells.writes.len();
        (self.mask == u32::MAX && self.bytes == 4 && fits && has_any(differences, u64::MAX) == 0)
            .then_some(rows)
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn in_rows(&self, cells: Cells, rows: Rows) -> [Group; 4] {
        let group = |index| self.in_row(cells, rows, index);
        [group(0), group(1), group(2), group(3)]
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    fn in_row(&self, cells: Cells, rows: Rows, index: usize) -> Group {
        Group::row(cells, rows[index / 2] + LANES * (index % 2), u8::MAX, self.own(index))
    }

    /// The cells of a group's accesses.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn own(&self, index: usize) -> __m512i {
        let lanes = _mm512_add_epi64(load(&LANE_STEPS), splat((LANES * index) as u64));
        _mm512_add_epi64(splat(self.own.0), _mm512_slli_epi64::<RANK_SHIFT>(lanes))
    }

    /// `visit` gets each group with its number, and gives the lanes that it leaves. Those without
    /// cells are left too. With `IN_ROWS` it is compiled for the commonest layout alone.
    #[inline]
    #[target_feature(enable = "avx512f,avx512cd,avx512dq")]
    pub fn visit<const IN_ROWS: bool>(
        &self,
        cells: Cells,
        rows: Rows,
        visit: impl Fn(usize, Group) -> u8,
    ) -> u32 {
        let base = cells.start.wrapping_sub(self.offset);
        let mut left = 0;
        for (index, addresses) in self.addresses.iter().enumerate() {
            let active = if IN_ROWS { u8::MAX } else { (self.mask >> (LANES * index)) as u8 };
            if active != 0 {
                let group = if IN_ROWS {
                    self.in_row(cells, rows, index)
                } else {
                    self.group(cells, addresses, base, active, self.own(index))
                };
                let rest = if group.lanes == 0 { 0 } else { visit(index, group) };
                left |= u32::from(rest | active & !group.lanes) << (LANES * index);
            }
        }
        left
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    fn group(
        &self,
        cells: Cells,
        addresses: &[u64; LANES],
        base: u64,
        active: u8,
        own: __m512i,
    ) -> Group {
        let (words, lane) = (cells.writes.len() as u64, active.trailing_zeros() as usize % LANES);
        let (all, first) = (load(addresses), addresses[lane]);
        let are = |expected| _mm512_mask_cmpneq_epi64_mask(active, all, expected) == 0;
        let start = first.wrapping_sub(4 * lane as u64);
        let row = start.wrapping_sub(base) / 4;
        let is_row = are(_mm512_add_epi64(splat(start), load(&WORD_STEPS)));
        if is_row && self.bytes == 4 && row + LANES as u64 <= words {
            return Group::row(cells, row as usize, active, own);
        }
        let indices = _mm512_srli_epi64::<2>(_mm512_sub_epi64(all, splat(base)));
        let lanes = _mm512_mask_cmplt_epu64_mask(active, indices, splat(words));
        let bytes = _mm512_and_si512(own, splat(0xf << BYTES_SHIFT));
        let moved = _mm512_sllv_epi64(bytes, _mm512_and_si512(all, splat(4 - self.bytes)));
        let own = _mm512_or_si512(_mm512_xor_si512(own, bytes), moved);
        let index = (first.wrapping_sub(base) / 4) as isize;
        let layout =
            if are(splat(first)) { Layout::Same(index) } else { Layout::Scattered(indices) };
        Group { lanes, own, layout }
    }
}

impl Group {
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn row(cells: Cells, first: usize, lanes: u8, own: __m512i) -> Self {
        for cells in [cells.writes, cells.reads] {
            _mm_prefetch::<_MM_HINT_T0>(cells.as_ptr().wrapping_add(first + LOOK_AHEAD).cast());
        }
        Self { lanes, own, layout: Layout::Row(first as isize) }
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    pub fn load(self, cells: &[AtomicU64]) -> __m512i {
        let cells = cells.as_ptr().cast::<i64>();
        // SAFETY: a row, and each lane's index, is in range. Each element is read whole, as by an
        // atomic load.
        unsafe {
            match self.layout {
                Layout::Row(first) => _mm512_loadu_epi64(cells.offset(first)),
                Layout::Same(index) => _mm512_set1_epi64(cells.offset(index).read_volatile()),
                Layout::Scattered(indices) => {
                    _mm512_mask_i64gather_epi64::<8>(splat(0), self.lanes, indices, cells)
                }
            }
        }
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    pub fn store(self, cells: &[AtomicU64], lanes: u8, values: __m512i) {
        let (cells, lanes) = (cells.as_ptr().cast::<i64>().cast_mut(), lanes & self.lanes);
        // SAFETY: as for a load; atomics may be written through a shared reference.
        unsafe {
            match self.layout {
                _ if lanes == 0 => {}
                Layout::Row(first) => _mm512_mask_storeu_epi64(cells.offset(first), lanes, values),
                _ => _mm512_mask_i64scatter_epi64::<8>(cells, lanes, self.indices(), values),
            }
        }
    }

    /// # Safety
    /// `memory` is what the cells stand for, and the lanes' words of it may be written.
    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    pub unsafe fn store_words(self, memory: *mut i32, lanes: u8, values: __m512i) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.layout {
                Layout::Row(first) => {
                    _mm512_mask_cvtepi64_storeu_epi32(memory.wrapping_offset(first), lanes, values)
                }
                _ => _mm512_mask_i64scatter_epi32::<4>(
                    memory,
                    lanes,
                    self.indices(),
                    _mm512_cvtepi64_epi32(values),
                ),
            }
        }
    }

    /// Those of `lanes` that have the same word as a lower one of them.
    #[inline]
    #[target_feature(enable = "avx512f,avx512cd,avx512dq")]
    pub fn repeats(self, lanes: u8) -> u8 {
        match self.layout {
            Layout::Row(_) => 0,
            Layout::Same(_) => lanes & lanes.wrapping_sub(1),
            Layout::Scattered(indices) => {
                has_any(_mm512_conflict_epi64(indices), lanes.into()) & lanes
            }
        }
    }

    pub fn is_one_word(self) -> bool {
        matches!(self.layout, Layout::Same(_))
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    fn indices(self) -> __m512i {
        match self.layout {
            Layout::Row(first) => _mm512_add_epi64(splat(first as u64), load(&LANE_STEPS)),
            Layout::Same(index) => splat(index as u64),
            Layout::Scattered(indices) => indices,
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
pub fn load(values: &[u64; LANES]) -> __m512i {
    // SAFETY: the array has the vector's size.
    unsafe { _mm512_loadu_epi64(values.as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx512f")]
pub fn splat(value: u64) -> __m512i {
    _mm512_set1_epi64(value as i64)
}

#[inline]
#[target_feature(enable = "avx512f")]
pub fn has_any(cells: __m512i, bits: u64) -> u8 {
    _mm512_test_epi64_mask(cells, splat(bits))
}
