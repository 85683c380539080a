//! What is known to have happened before some point: a set of ticks.
//!
//! Ticks are handed out in the order in which work starts, so in most programs the set is one range
//! from zero. Its size is bounded by filling the oldest gaps, which can hide a race but not make one.

use std::ops::Range;
use std::sync::Arc;

const MOST_SPANS: usize = 128;
const MOST_PARTS: usize = 48;

/// Cheap to copy, and to join with an empty or identical clock.
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<Known>>);

#[derive(Clone, Debug, Default)]
struct Known {
    /// Ticks that are known for all threads, in order and apart.
    spans: Vec<Range<u64>>,
    parts: Vec<Part>,
}

/// Ticks that are known for some lanes of one warp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub ticks: Range<u64>,
    pub warp: u32,
    pub lanes: u32,
}

impl Part {
    fn covers(&self, other: &Self) -> bool {
        self.warp == other.warp
            && other.lanes & !self.lanes == 0
            && covers(&self.ticks, &other.ticks)
    }
}

impl Clock {
    pub(crate) fn new(span: Range<u64>, parts: impl IntoIterator<Item = Part>) -> Self {
        let spans = [span].into_iter().filter(|span| !span.is_empty()).collect();
        let parts = parts.into_iter().filter(|part| !part.ticks.is_empty()).collect();
        Self(Some(Arc::new(Known { spans, parts })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// True only for copies of one clock.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    #[inline]
    pub fn join(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (_, None) => {}
            (Some(own), Some(other)) if Arc::ptr_eq(own, other) || own.covers(other) => {}
            (Some(own), Some(other)) if !other.covers(own) => Arc::make_mut(own).add(other),
            (own, other) => own.clone_from(other),
        }
    }

    pub(crate) fn with(mut self, span: Range<u64>) -> Self {
        self.join(&Self::new(span, []));
        self
    }

    /// The range around `tick` that is known for all threads.
    pub(crate) fn span_around(&self, tick: u64) -> Option<Range<u64>> {
        self.0.as_ref()?.span_around(tick).cloned()
    }

    /// No tick from this one on is known for all threads.
    pub(crate) fn horizon(&self) -> u64 {
        self.0.as_ref().and_then(|known| known.spans.last()).map_or(1, |span| span.end)
    }

    /// Whether what any of `lanes` did at `tick` is known.
    pub(crate) fn knows(&self, tick: u64, warp: u32, lanes: u32) -> bool {
        let has = |part: &Part| {
            part.warp == warp && part.lanes & lanes != 0 && part.ticks.contains(&tick)
        };
        self.0
            .as_ref()
            .is_some_and(|known| known.span_around(tick).is_some() || known.parts.iter().any(has))
    }
}

impl Known {
    fn span_around(&self, tick: u64) -> Option<&Range<u64>> {
        let index = self.spans.partition_point(|span| span.end <= tick);
        self.spans.get(index).filter(|span| span.start <= tick)
    }

    fn covers_span(&self, ticks: &Range<u64>) -> bool {
        self.span_around(ticks.start).is_some_and(|span| covers(span, ticks))
    }

    fn covers_part(&self, part: &Part) -> bool {
        self.covers_span(&part.ticks) || self.parts.iter().any(|own| own.covers(part))
    }

    fn covers(&self, other: &Self) -> bool {
        other.spans.iter().all(|span| self.covers_span(span))
            && other.parts.iter().rev().all(|part| self.covers_part(part))
    }

    fn add(&mut self, other: &Self) {
        for part in &other.parts {
            if !self.covers_part(part) {
                self.parts.retain(|own| !part.covers(own));
                self.parts.push(part.clone());
            }
        }
        let excess = self.parts.len().saturating_sub(MOST_PARTS);
        self.spans.extend(self.parts.drain(..excess).map(|part| part.ticks));
        self.spans.extend_from_slice(&other.spans);
        self.tidy_spans();
        let mut parts = std::mem::take(&mut self.parts);
        parts.retain(|part| !self.covers_span(&part.ticks));
        self.parts = parts;
    }

    fn tidy_spans(&mut self) {
        self.spans.sort_by_key(|span| span.start);
        self.spans.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
        let excess = self.spans.len().saturating_sub(MOST_SPANS);
        if excess > 0 {
            self.spans[excess].start = self.spans[0].start;
            self.spans.drain(..excess);
        }
    }
}

fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_full_forgets_its_oldest_gaps_and_nothing_else() {
        let mut clock = Clock::default();
        for tick in (0..2000).step_by(4) {
            let part = Part { ticks: tick + 2..tick + 3, warp: 1, lanes: 0b10 };
            clock.join(&Clock::new(tick..tick + 1, [part]));
        }
        let known = clock.0.as_ref().unwrap();
        assert!(known.spans.len() <= MOST_SPANS && known.parts.len() <= MOST_PARTS);
        assert!((0..2000).step_by(2).all(|tick| clock.knows(tick, 1, 0b10)));
        assert!(clock.knows(1, 0, 1));
        assert!(!clock.knows(1997, 1, 0b10) && !clock.knows(1998, 1, 0b01));
    }
}
