//! One page with the findings and the launch tree. It has no script, and loads nothing.
//!
//! `maud` escapes every value, so names, paths and source lines stay text.

mod chart;
mod tree;

use std::time::Duration;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::source::{Excerpt, Sources};
use crate::text::{counted, tally};
use crate::{Finding, Launches, Place};

/// Lines shown on each side of the guilty one.
const CONTEXT_LINES: u32 = 2;

pub fn page(findings: &[Finding], launches: &Launches) -> String {
    let program = std::env::current_exe().unwrap_or_default();
    let program = program.file_name().unwrap_or_default().to_string_lossy();
    let mut sources = Sources::default();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { "warpnest: " (program) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (program) }
                p.muted { "warpnest found " (tally(findings)) "." }
                @if !findings.is_empty() {
                    h2 { "Findings" }
                    @for one in findings { (finding(one, &mut sources)) }
                }
                @if !launches.roots.is_empty() {
                    h2 { "Launch tree" }
                    (tree::tree(&launches.roots))
                }
                @if launches.roots.iter().any(|root| !root.children.is_empty()) {
                    h2 { "Pending child launches" }
                    (chart::pending(launches))
                }
            }
        }
    }
    .into_string()
}

fn finding(finding: &Finding, sources: &mut Sources) -> Markup {
    html! {
        article class=(finding.severity.name()) {
            h3 {
                span.kind { (finding.severity.name()) "[" (finding.kind) "]" } " "
                (prose(&finding.message))
                @if finding.count > 1 { " " span.muted { (counted(finding.count, "time")) } }
            }
            @for (index, place) in finding.locations.iter().enumerate() {
                (source(place, index == 0, sources))
            }
            @for note in &finding.notes { p { b { "note: " } (prose(note)) } }
            @for help in &finding.help { p { b { "help: " } (prose(help)) } }
        }
    }
}

fn source(place: &Place, is_guilty: bool, sources: &mut Sources) -> Markup {
    let context = if is_guilty { CONTEXT_LINES } else { 0 };
    let excerpt = sources.excerpt(place);
    let lines = sources.lines(&place.file);
    let first = place.line.saturating_sub(context).max(1);
    let shown =
        (first..=place.line.saturating_add(context)).zip(lines.iter().skip(first as usize - 1));
    html! {
        figure.guilty[is_guilty] {
            figcaption { span.muted { (place) } " " span.label { (prose(&place.label)) } }
            @if let Some(Excerpt { text, span }) = &excerpt {
                pre {
                    @for (number, line) in shown {
                        span.number { (number) }
                        @if number == place.line {
                            (text[..span.start]) mark { (text[span.clone()]) } (text[span.end..])
                        } @else {
                            (line)
                        }
                        "\n"
                    }
                }
            }
        }
    }
}

/// Sets what stands between backquotes as code.
fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

fn duration(nanoseconds: u64) -> String {
    format!("{:.1?}", Duration::from_nanos(nanoseconds))
}
