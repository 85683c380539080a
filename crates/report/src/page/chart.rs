//! Pending launches over time, against NVIDIA's limit.

use maud::{Markup, html};

use super::duration;
use crate::{Launches, grouped};

const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 220.0;

pub fn pending(launches: &Launches) -> Markup {
    let Launches { pending, pending_limit: limit, step_nanoseconds: step, .. } = launches;
    let peak = pending.iter().copied().max().unwrap_or(0);
    let top = peak.max(*limit).max(1) as f64 * 1.12;
    let x = |index: usize| (index as f64 * WIDTH / pending.len().max(1) as f64).round();
    let y = |count: u64| (HEIGHT - count as f64 * HEIGHT / top).round();
    let steps =
        pending.iter().enumerate().map(|(index, &count)| format!("V{}H{}", y(count), x(index + 1)));
    let outline = format!("M0 {HEIGHT}{}V{HEIGHT}Z", steps.collect::<String>());
    let summary = format!("At most {} were pending in this run's samples.", grouped(peak));
    html! {
        p.muted {
            (summary) " A launch is pending from the call until its grid ends. A "
            code { "pending-launch-limit" } " finding counts the worst case instead."
        }
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT + 24.0) } role="img" aria-label=(summary) {
            path.area d=(outline) {}
            path.axis d={ "M0 " (HEIGHT) "H" (WIDTH) } {}
            path.limit d={ "M0 " (y(*limit)) "H" (WIDTH) } {}
            text.limit x=(WIDTH) y=(y(*limit) - 6.0) text-anchor="end" { "NVIDIA's limit: " (grouped(*limit)) }
            text x="0" y=(y(peak) - 6.0) { "peak: " (grouped(peak)) }
            text x="0" y=(HEIGHT + 18.0) { "first launch" }
            text x=(WIDTH) y=(HEIGHT + 18.0) text-anchor="end" { (duration(step * pending.len() as u64)) }
        }
    }
}
