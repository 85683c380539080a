//! Folds grids into a tree: one node for each kernel and launching line, under each of the host's.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use warpnest_ir::Location;
use warpnest_report::LaunchNode;

use super::{Parent, Span};
use crate::{HostSite, Kernel, LaunchConfig, Site};

/// Later shapes of a node are only counted.
const MOST_SHAPES: usize = 64;
const SHOWN_SHAPES: usize = 3;

/// A kernel's address, which no other kernel has.
type KernelKey = usize;
/// The launching kernel and its line; `None` for the host.
type Origin = Option<(KernelKey, Location)>;
type Edges = IndexMap<(Origin, KernelKey), Totals, FxBuildHasher>;

#[derive(Default)]
pub struct Tree {
    by_site: BTreeMap<HostSite, Edges>,
}

struct Totals {
    kernel: &'static Kernel,
    first_start: u64,
    count: u64,
    nanoseconds: u64,
    deepest: u32,
    shapes: IndexMap<LaunchConfig, u64, FxBuildHasher>,
}

fn key(kernel: &Kernel) -> KernelKey {
    std::ptr::from_ref(kernel).addr()
}

impl Tree {
    pub fn add(
        &mut self,
        span: &Span,
        kernel: &'static Kernel,
        config: LaunchConfig,
        parent: Option<&Parent>,
    ) {
        let origin = parent.map(|parent| (key(parent.kernel), parent.location.clone()));
        let edges = self.by_site.entry(span.site).or_default();
        let totals = edges.entry((origin, key(kernel))).or_insert_with(|| Totals::new(kernel));
        let depth = parent.map_or(1, |parent| parent.depth.saturating_add(1));
        totals.add(1, span.start, span.end.saturating_sub(span.start), depth);
        totals.add_shape(config, 1);
    }

    /// The host's stacks that end at one line make one root.
    pub fn roots(&self) -> Vec<LaunchNode> {
        let mut by_line = IndexMap::<_, (HostSite, Edges)>::new();
        for (&site, edges) in &self.by_site {
            let line = Site::Host(site).place("").map(|place| (place.file, place.line));
            let (_, merged) = by_line.entry(line).or_insert((site, Edges::default()));
            for (edge, more) in edges {
                let totals = merged.entry(edge.clone()).or_insert_with(|| Totals::new(more.kernel));
                totals.add(more.count, more.first_start, more.nanoseconds, more.deepest);
                more.shapes.iter().for_each(|(&shape, &count)| totals.add_shape(shape, count));
            }
        }
        let under =
            |(site, edges): &(HostSite, Edges)| nodes(edges, *site, None, &mut HashSet::new());
        by_line.values().flat_map(under).collect()
    }
}

impl Totals {
    fn new(kernel: &'static Kernel) -> Self {
        let shapes = IndexMap::default();
        Self { kernel, first_start: u64::MAX, count: 0, nanoseconds: 0, deepest: 0, shapes }
    }

    fn add(&mut self, count: u64, first_start: u64, nanoseconds: u64, deepest: u32) {
        self.count += count;
        self.first_start = self.first_start.min(first_start);
        self.nanoseconds += nanoseconds;
        self.deepest = self.deepest.max(deepest);
    }

    fn add_shape(&mut self, shape: LaunchConfig, count: u64) {
        if self.shapes.len() < MOST_SHAPES || self.shapes.contains_key(&shape) {
            *self.shapes.entry(shape).or_default() += count;
        }
    }
}

/// What `parent` launched. Each kernel's children are shown once, which ends recursion.
fn nodes(
    edges: &Edges,
    host: HostSite,
    parent: Option<KernelKey>,
    shown: &mut HashSet<KernelKey>,
) -> Vec<LaunchNode> {
    let launcher = |origin: &Origin| origin.as_ref().map(|(kernel, _)| *kernel);
    let mut launched: Vec<_> =
        edges.iter().filter(|((origin, _), _)| launcher(origin) == parent).collect();
    launched.sort_by_key(|(_, totals)| totals.first_start);
    let node = |((origin, kernel), totals): (&(Origin, KernelKey), &Totals)| {
        let site = origin.as_ref().map_or(Site::Host(host), |(_, at)| Site::Device(at.clone()));
        let mut shapes: Vec<_> =
            totals.shapes.iter().map(|(shape, &n)| (shape.to_string(), n)).collect();
        shapes.sort_by_key(|&(_, count)| Reverse(count));
        shapes.truncate(SHOWN_SHAPES);
        let is_new = shown.insert(*kernel);
        LaunchNode {
            kernel: totals.kernel.name.clone(),
            place: site.place(""),
            count: totals.count,
            shapes,
            nanoseconds: totals.nanoseconds,
            deepest: totals.deepest,
            children: if is_new { nodes(edges, host, Some(*kernel), shown) } else { Vec::new() },
            is_repeat: !is_new && edges.keys().any(|(origin, _)| launcher(origin) == Some(*kernel)),
        }
    };
    launched.into_iter().map(node).collect()
}
