//! Which findings fail a run, and which a team has accepted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use crate::{Finding, Kind};

#[derive(Debug, Default)]
pub struct Policy {
    denied: BTreeSet<Kind>,
    suppressions: Vec<Suppression>,
}

/// A line of a suppressions file: a kind or `*`, then a kernel's name or `FILE:LINE`.
#[derive(Debug)]
struct Suppression {
    kind: Option<Kind>,
    scope: Scope,
}

#[derive(Debug)]
enum Scope {
    Kernel(WildMatch),
    /// The last components of a path, and a line; `None` for all of them.
    Source(PathBuf, Option<u32>),
}

impl Policy {
    /// Takes the values of `--deny` and `--suppressions`.
    pub fn load(deny: Option<&str>, suppressions: Option<&Path>) -> Result<Self, String> {
        let mut policy = Self::default();
        for word in deny.iter().flat_map(|words| words.split(',')) {
            match word.trim() {
                "warnings" => policy.denied.extend(Kind::ALL),
                kind => {
                    let advice = |error| format!("--deny takes `warnings` or kinds: {error}");
                    policy.denied.insert(kind.parse().map_err(advice)?);
                }
            }
        }
        if let Some(path) = suppressions {
            let shown = path.display();
            let text = crate::source::read_text(path)
                .map_err(|error| format!("cannot read the suppressions in {shown}: {error}"))?;
            policy.suppress(&text).map_err(|error| format!("{shown}:{error}"))?;
        }
        Ok(policy)
    }

    fn suppress(&mut self, text: &str) -> Result<(), String> {
        for (line, number) in text.lines().zip(1..) {
            let rule = line.split_once(" #").map_or(line, |(rule, _comment)| rule).trim();
            if !rule.is_empty() && !rule.starts_with('#') {
                let parsed = Suppression::parse(rule).map_err(|error| format!("{number}: {error}"));
                self.suppressions.push(parsed?);
            }
        }
        Ok(())
    }

    /// The finding at its final level, or `None` if it is accepted.
    pub fn apply(&self, finding: Finding) -> Option<Finding> {
        if self.suppressions.iter().any(|suppression| suppression.accepts(&finding)) {
            return None;
        }
        Some(if self.denied.contains(&finding.kind) { finding.into_error() } else { finding })
    }
}

impl Suppression {
    fn parse(rule: &str) -> Result<Self, String> {
        let (kind, scope) = rule
            .split_once(char::is_whitespace)
            .ok_or("expected a kind, then a kernel's name, FILE:LINE or `*`")?;
        let scope = scope.trim();
        let scope = match scope.rsplit_once(':').filter(|(file, _)| !file.ends_with(':')) {
            Some((file, "*")) => Scope::Source(file.into(), None),
            Some((file, line)) => {
                let line =
                    line.parse().map_err(|_| format!("`{line}` is no line number or `*`"))?;
                Scope::Source(file.into(), Some(line))
            }
            None => Scope::Kernel(WildMatch::new(scope)),
        };
        Ok(Self { kind: (kind != "*").then(|| kind.parse()).transpose()?, scope })
    }

    fn accepts(&self, finding: &Finding) -> bool {
        let in_scope = match &self.scope {
            Scope::Kernel(pattern) => pattern.matches(finding.kernel.as_deref().unwrap_or("")),
            Scope::Source(file, line) => finding.locations.first().is_some_and(|place| {
                Path::new(&place.file).ends_with(file) && line.is_none_or(|line| line == place.line)
            }),
        };
        in_scope && self.kind.is_none_or(|kind| kind == finding.kind)
    }
}
