//! The number of pending child launches, sampled at steps that grow with the run.

use std::collections::BTreeMap;

const MOST_STEPS: u64 = 900;

#[derive(Default)]
pub struct Pending {
    /// A step is 2 to this power nanoseconds.
    shift: u32,
    /// By how much the count changes in each step.
    changes: BTreeMap<u64, i64>,
}

impl Pending {
    pub fn add(&mut self, launched: u64, ended: u64) {
        self.change(launched, 1);
        self.change(ended.max(launched), -1);
    }

    /// Extends the samples over a time in which nothing need be pending.
    pub fn cover(&mut self, start: u64, end: u64) {
        self.change(start, 0);
        self.change(end, 0);
    }

    fn change(&mut self, time: u64, by: i64) {
        *self.changes.entry(time >> self.shift).or_default() += by;
        while self.steps().is_some_and(|steps| steps.end() - steps.start() >= MOST_STEPS) {
            self.shift += 1;
            for (step, by) in std::mem::take(&mut self.changes) {
                *self.changes.entry(step / 2).or_default() += by;
            }
        }
    }

    fn steps(&self) -> Option<std::ops::RangeInclusive<u64>> {
        Some(*self.changes.first_key_value()?.0..=*self.changes.last_key_value()?.0)
    }

    /// The count at the end of each step, and a step's nanoseconds.
    pub fn samples(&self) -> (Vec<u64>, u64) {
        let counts = self.steps().into_iter().flatten().scan(0, |count, step| {
            *count += self.changes.get(&step).unwrap_or(&0);
            Some(*count as u64)
        });
        (counts.collect(), 1 << self.shift)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn samples_are_exact_and_few(spans in prop::collection::vec((0..1u64 << 40, 0..1u64 << 38), 1..40)) {
            let mut pending = Pending::default();
            spans.iter().for_each(|&(start, length)| pending.add(start, start + length));
            let (samples, step) = pending.samples();
            prop_assert!(samples.len() as u64 <= MOST_STEPS);
            let first = spans.iter().map(|span| span.0 / step).min().unwrap();
            for (index, sample) in (first..).zip(samples) {
                let time = (index + 1) * step;
                let open = spans.iter().filter(|&&(start, length)| start < time && start + length >= time);
                prop_assert_eq!(sample, open.count() as u64);
            }
        }
    }
}
