//! Pending launches over time, against NVIDIA's limit.

use maud::{Markup, html};

use super::duration;
use crate::{Launches, grouped};

const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 220.0;

pub fn pending(launches: &Launches) -> Markup {
    let Launches { pending, pending_limit: limit, worst_case, step_nanoseconds, .. } = launches;
    let peak = pending.iter().copied().max().unwrap_or(0);
    // The worst case can be a thousand times the rest.
    let scale =
        |count: u64| if worst_case.is_some() { (count as f64).ln_1p() } else { count as f64 };
    let top = scale(peak.max(*limit).max(worst_case.unwrap_or(1))) * 1.12;
    let x = |index: usize| (index as f64 * WIDTH / pending.len() as f64).round();
    let y = |count: u64| (HEIGHT - scale(count) * HEIGHT / top).round();
    let steps = pending.iter().zip(1..).map(|(&count, next)| format!("V{}H{}", y(count), x(next)));
    let outline = format!("M0 {HEIGHT}{}V{HEIGHT}Z", steps.collect::<String>());
    let summary = format!("In this run's samples, at most {} were pending.", grouped(peak));
    let length = duration(step_nanoseconds * pending.len() as u64);
    html! {
        p.muted {
            "A launch is pending from the call until its grid ends. " (summary)
            @if worst_case.is_some() {
                " Another schedule can reach the worst case. The scale is logarithmic."
            }
        }
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT + 24.0) } role="img" aria-label=(summary) {
            path.area d=(outline) {}
            path.axis d={ "M0 " (HEIGHT) "H" (WIDTH) } {}
            g.limit text-anchor="end" { (level("NVIDIA's limit", *limit, WIDTH, y(*limit))) }
            @if let Some(worst) = *worst_case {
                g.worst { (level("worst case", worst, 0.0, y(worst))) }
            }
            text x="0" y=(HEIGHT + 18.0) { "first launch" }
            text x=(WIDTH) y=(HEIGHT + 18.0) text-anchor="end" { (length) }
        }
    }
}

/// A line across the chart, with its label at `x`.
fn level(name: &str, count: u64, x: f64, y: f64) -> Markup {
    html! {
        path d={ "M0 " (y) "H" (WIDTH) } {}
        text x=(x) y=(y - 6.0) { (name) ": " (grouped(count)) }
    }
}
