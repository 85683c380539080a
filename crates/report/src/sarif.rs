//! Findings as SARIF 2.1.0, in the subset that GitHub's code scanning reads.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::source::shown_path;
use crate::{Finding, Kind, Place};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn log(findings: &[Finding]) -> Value {
    let kinds: BTreeSet<_> = findings.iter().map(|finding| finding.kind).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "warpnest",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": kinds.into_iter().map(rule).collect::<Value>(),
            }},
            "results": findings.iter().map(result).collect::<Value>(),
        }],
    })
}

fn rule(kind: Kind) -> Value {
    let explanation = kind.explanation();
    let summary = explanation.split("\n\n").next().unwrap_or_default().replace('\n', " ");
    json!({
        "id": kind,
        "shortDescription": { "text": kind },
        "fullDescription": { "text": summary },
        "help": { "text": explanation, "markdown": explanation },
        "defaultConfiguration": { "level": kind.severity() },
    })
}

fn result(finding: &Finding) -> Value {
    let notes = finding.notes.iter().map(|note| format!("note: {note}"));
    let help = finding.help.iter().map(|help| format!("help: {help}"));
    let lines: Vec<_> = [finding.message.clone()].into_iter().chain(notes).chain(help).collect();
    let mut locations: Vec<_> = finding.locations.iter().zip(0..).map(location).collect();
    let related = locations.split_off(locations.len().min(1));
    if locations.is_empty() {
        // Code scanning refuses a whole log in which one result has no location.
        let program = std::env::current_exe().unwrap_or_default().display().to_string();
        let place = Place { file: program, line: 1, column: 0, label: "in this program".into() };
        locations.push(location((&place, 0)));
    }
    json!({
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": message(&lines.join("\n")),
        "occurrenceCount": finding.count.min(i32::MAX as u64),
        "locations": locations,
        "relatedLocations": related,
    })
}

fn location((place, id): (&Place, u32)) -> Value {
    // Code scanning wants paths relative to the checkout, which is where tests usually run.
    let path = shown_path(&place.file);
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    json!({
        "id": id,
        "message": message(&place.label),
        "physicalLocation": {
            "artifactLocation": { "uri": format!("{scheme}{}", utf8_percent_encode(&path, ESCAPED)) },
            "region": { "startLine": place.line, "startColumn": place.column.max(1) },
        },
    })
}

/// Brackets would start a link.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('[', "\\[").replace(']', "\\]") })
}
