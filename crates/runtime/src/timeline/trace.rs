//! The timeline in Chrome's trace format, which Perfetto opens.
//!
//! Each of the host's streams is a track. Its child grids lie on further tracks below it, as many
//! as ran side by side, with an arrow from each parent.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fmt::Write;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde_json::{Value, json};
use warpnest_report::{grouped, text, write_for_process};

use super::{Span, Work};
use crate::findings::say;
use crate::{Site, Stream};

/// Of the host's work, and again of child grids. A viewer is slow with more.
const MOST_SPANS: usize = 100_000;

pub struct Trace {
    path: PathBuf,
    spans: Vec<Span>,
    /// How many spans of the host's, and of children, there have been.
    counts: [usize; 2],
}

#[derive(Clone, Copy)]
struct Track {
    stream: usize,
    /// 0 for the host's own work.
    lane: usize,
}

/// When each lane of a stream's children is next free.
type Lanes = BinaryHeap<Reverse<(u64, usize)>>;

fn is_child(span: &Span) -> bool {
    matches!(span.work, Work::Grid { parent: Some(_), .. })
}

impl Trace {
    pub fn new(path: PathBuf) -> Self {
        Self { path, spans: Vec::new(), counts: [0; 2] }
    }

    pub fn add(&mut self, span: Span) {
        let count = &mut self.counts[usize::from(is_child(&span))];
        *count += 1;
        if *count <= MOST_SPANS {
            self.spans.push(span);
        }
    }

    pub fn write(&mut self) -> Result<(), String> {
        self.spans.sort_by_key(|span| span.start);
        let (tracks, names) = self.lay_out();
        let grids: HashMap<_, _> = (self.spans.iter().zip(&tracks))
            .filter_map(|(span, track)| match span.work {
                Work::Grid { id, .. } => Some((id, (span, *track))),
                _ => None,
            })
            .collect();
        let mut lines = HashMap::new();
        let slices = self.spans.iter().zip(&tracks).flat_map(|(span, &track)| {
            let site = match &span.work {
                Work::Grid { parent: Some(parent), .. } => Site::Device(parent.location.clone()),
                _ => Site::Host(span.site),
            };
            let line = lines
                .entry(site)
                .or_insert_with_key(|site| site.place("").map(|at| at.to_string()));
            let arrow = arrow(span, track, &grids).into_iter().flatten();
            [slice(span, track, line.as_deref())].into_iter().chain(arrow)
        });
        let mut text = String::from("{\"traceEvents\": [");
        for (index, event) in names.into_iter().chain(slices).enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(text, "{separator}\n{event}").expect("a string takes any text");
        }
        let total: usize = self.counts.iter().sum();
        if total > self.spans.len() {
            let [kept, total] = [self.spans.len(), total].map(|count| grouped(count as u64));
            say(&text::note(&format!("the trace holds the first {kept} of {total} spans"), &[]));
        }
        write_for_process(&self.path, (text + "\n]}\n").as_bytes())
    }

    /// Each span's track, and the events that name the tracks.
    fn lay_out(&self) -> (Vec<Track>, Vec<Value>) {
        let mut streams = IndexMap::<Stream, Lanes>::new();
        let place = |span: &Span| {
            let entry = streams.entry(span.stream);
            let stream = entry.index() + 1;
            let lanes = entry.or_default();
            if !is_child(span) {
                return Track { stream, lane: 0 };
            }
            let is_free = lanes.peek().is_some_and(|Reverse((end, _))| *end < span.start);
            let free = is_free.then(|| lanes.pop()).flatten();
            let lane = free.map_or(lanes.len() + 1, |Reverse((_, lane))| lane);
            lanes.push(Reverse((span.end, lane)));
            Track { stream, lane }
        };
        let tracks = self.spans.iter().map(place).collect();
        let names = streams.iter().zip(1..).flat_map(|((&handle, lanes), stream)| {
            let name = move |what, lane, name: String| {
                event("M", what, Track { stream, lane }, 0, json!({ "args": { "name": name } }))
            };
            let title = match handle {
                Stream::LEGACY => "default stream".into(),
                _ => format!("stream {:#x}", handle.0),
            };
            let lanes = (0..=lanes.len()).map(move |lane| {
                name("thread_name", lane, if lane == 0 { "host's work" } else { "children" }.into())
            });
            lanes.chain([name("process_name", 0, title)])
        });
        (tracks, names.collect())
    }
}

fn event(phase: &str, name: &str, track: Track, nanoseconds: u64, mut event: Value) -> Value {
    event["ph"] = phase.into();
    event["name"] = name.into();
    event["pid"] = track.stream.into();
    // A viewer takes thread numbers to be unique across processes.
    event["tid"] = ((track.lane << 16) + track.stream).into();
    event["ts"] = microseconds(nanoseconds).into();
    event
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}

fn slice(span: &Span, track: Track, line: Option<&str>) -> Value {
    let (name, args) = match &span.work {
        Work::Grid { kernel, config, .. } => {
            (&*kernel.name, json!({ "shape": config.to_string(), "from": line }))
        }
        Work::Copy { bytes } => ("copy", json!({ "bytes": bytes, "from": line })),
        Work::Fill { bytes } => ("fill", json!({ "bytes": bytes, "from": line })),
    };
    let duration = microseconds(span.end.saturating_sub(span.start));
    event("X", name, track, span.start, json!({ "dur": duration, "args": args }))
}

fn arrow(span: &Span, track: Track, grids: &HashMap<u64, (&Span, Track)>) -> Option<[Value; 2]> {
    let Work::Grid { id, parent: Some(parent), .. } = &span.work else { return None };
    let (from, from_track) = grids.get(&parent.id)?;
    // An arrow's ends must lie within their slices.
    let launched = parent.time.min(from.end.saturating_sub(1)).max(from.start);
    let flow = || json!({ "cat": "launch", "id": id, "bp": "e" });
    Some([
        event("s", "launch", *from_track, launched, flow()),
        event("f", "launch", track, span.start, flow()),
    ])
}
