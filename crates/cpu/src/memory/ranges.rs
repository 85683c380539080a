//! Hands out parts of a range of addresses, best fit first, in logarithmic time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The free parts. No two of them touch.
#[derive(Default)]
pub struct FreeRanges {
    end_by_start: BTreeMap<u64, u64>,
    by_length: BTreeSet<(u64, u64)>,
}

impl FreeRanges {
    pub fn new(all: Range<u64>) -> Self {
        let mut ranges = Self::default();
        ranges.insert(all);
        ranges
    }

    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let &(length, start) = self.by_length.range((bytes, 0)..).next()?;
        self.remove(start..start + length);
        self.insert(start + bytes..start + length);
        Some(start)
    }

    pub fn give_back(&mut self, mut range: Range<u64>) {
        if let Some((&start, &end)) = self.end_by_start.range(..range.start).next_back()
            && end == range.start
        {
            self.remove(start..end);
            range.start = start;
        }
        if let Some(&end) = self.end_by_start.get(&range.end) {
            self.remove(range.end..end);
            range.end = end;
        }
        self.insert(range);
    }

    fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.end_by_start.insert(range.start, range.end);
            self.by_length.insert((range.end - range.start, range.start));
        }
    }

    fn remove(&mut self, range: Range<u64>) {
        self.end_by_start.remove(&range.start);
        self.by_length.remove(&(range.end - range.start, range.start));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn parts_never_overlap_and_all_come_back(
            steps in prop::collection::vec((1..300u64, any::<Option<prop::sample::Index>>()), 0..60)
        ) {
            let mut free = FreeRanges::new(1000..3000);
            let mut taken: Vec<Range<u64>> = Vec::new();
            for (bytes, victim) in steps {
                if let Some(start) = free.take(bytes) {
                    let end = start + bytes;
                    prop_assert!(1000 <= start && end <= 3000);
                    prop_assert!(taken.iter().all(|old| old.end <= start || end <= old.start));
                    taken.push(start..end);
                }
                if let Some(victim) = victim.filter(|_| !taken.is_empty()) {
                    free.give_back(taken.swap_remove(victim.index(taken.len())));
                }
            }
            taken.into_iter().for_each(|range| free.give_back(range));
            prop_assert_eq!(free.take(2000), Some(1000));
        }
    }
}
