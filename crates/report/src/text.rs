//! Findings for a terminal. The text has colour codes, which the stream strips where it must.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet, Title};

use crate::source::{Excerpt, Sources, shown_path};
use crate::{Finding, Place, Severity, grouped};

/// Source lines are cut to about this.
const WIDTH: usize = 200;

pub fn finding(finding: &Finding) -> String {
    let title = level(finding.severity).primary_title(&finding.message).id(finding.kind.name());
    let notes = finding.notes.iter().map(|note| Level::NOTE.message(printable(note)));
    let help = finding.help.iter().map(|help| Level::HELP.message(printable(help)));
    render(with_places(title, &finding.locations).elements(notes.chain(help))) + "\n"
}

/// Something that is no finding.
pub fn note(title: &str, places: &[Place]) -> String {
    render(with_places(Level::NOTE.primary_title(title), places))
}

fn with_places<'a>(title: Title<'a>, places: &[Place]) -> Group<'a> {
    let mut group = Group::with_title(title);
    let mut sources = Sources::default();
    for (index, place) in places.iter().enumerate() {
        let label = printable(&place.label);
        group = match sources.excerpt(place) {
            Some(excerpt) => group.element(snippet(place, excerpt, label, index == 0)),
            None => group
                .element(
                    Origin::path(printable(&shown_path(&place.file))).line(place.line as usize),
                )
                .element(Level::NOTE.no_name().message(label)),
        };
    }
    group
}

fn snippet(
    place: &Place,
    excerpt: Excerpt,
    label: String,
    is_guilty: bool,
) -> Snippet<'static, annotate_snippets::Annotation<'static>> {
    let kind = if is_guilty { AnnotationKind::Primary } else { AnnotationKind::Context };
    Snippet::source(excerpt.text)
        .path(printable(&shown_path(&place.file)))
        .line_start(place.line as usize)
        .annotation(kind.span(excerpt.span).label(label))
}

/// Something learned about a finding after it was printed.
pub fn afterthought(finding: &Finding, note: &str) -> String {
    let text = format!("about the `{}`{}: {note}", finding.kind, position(finding));
    self::note(&text, &[]) + "\n"
}

/// The counts at the end of a run; nothing if it was clean. `omitted` findings were not kept.
pub fn summary(findings: &[Finding], omitted: u64) -> String {
    let Some(worst) = findings.iter().max_by_key(|finding| finding.severity) else {
        return String::new();
    };
    let title = format!("warpnest found {}", tally(findings));
    let rows = findings.iter().map(|finding| {
        let Finding { kind, message, count, .. } = finding;
        let row = format!("{} x {kind}{}: {message}", grouped(*count), position(finding));
        Level::NOTE.no_name().message(printable(&row))
    });
    let rest = (omitted > 0)
        .then(|| Level::NOTE.message(format!("{} not shown", counted(omitted, "further finding"))));
    let advice = format!("`warpnest explain {}` says more about this kind", worst.kind);
    let group = level(worst.severity).primary_title(title).elements(rows.chain(rest));
    render(group.element(Level::HELP.message(advice)))
}

/// An error of warpnest's own, such as a setting that it does not understand.
pub fn failure(message: &str) -> String {
    render(Group::with_title(Level::ERROR.primary_title(format!("warpnest: {message}"))))
}

/// "2 errors and 1 warning", or "nothing wrong".
pub(crate) fn tally(findings: &[Finding]) -> String {
    let counts = [Severity::Error, Severity::Warning].into_iter().filter_map(|severity| {
        let count = findings.iter().filter(|finding| finding.severity == severity).count();
        (count > 0).then(|| counted(count as u64, severity.name()))
    });
    counts.reduce(|errors, warnings| errors + " and " + &warnings).unwrap_or("nothing wrong".into())
}

/// "1 error", "2 errors"
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

fn position(finding: &Finding) -> String {
    let first = finding.locations.first();
    first.map(|at| format!(" at {at}")).unwrap_or_default()
}

fn level(severity: Severity) -> Level<'static> {
    match severity {
        Severity::Warning => Level::WARNING,
        Severity::Error => Level::ERROR,
    }
}

/// The renderer lets escape codes through in labels and notes, and ours quote the program.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn render(group: Group) -> String {
    Renderer::styled().term_width(WIDTH).render(&[group]) + "\n"
}
