//! The kinds of finding.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

macro_rules! kinds {
    ($($kind:ident $name:literal $severity:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($kind,)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            /// The level of a finding that nothing has raised.
            pub fn severity(self) -> Severity {
                match self {
                    $(Self::$kind => Severity::$severity,)*
                }
            }
        }
    };
}

kinds! {
    LaunchConfig "launch-config" Error,
    LaunchResources "launch-resources" Error,
    PendingLaunchLimit "pending-launch-limit" Warning,
    NotPortable "not-portable" Warning,
    Deadlock "deadlock" Error,
    ExitWithPendingWork "exit-with-pending-work" Warning,
    ApiMisuse "api-misuse" Error,
    Assertion "assertion" Error,
    Trap "trap" Error,
    Unsupported "unsupported" Error,
    OutOfBounds "out-of-bounds" Error,
    Misaligned "misaligned" Error,
    NullPointer "null-pointer" Error,
    HostPointer "host-pointer" Error,
    UseAfterFree "use-after-free" Error,
    ConstantWrite "constant-write" Error,
    EscapedPointer "escaped-pointer" Error,
    StackOverflow "stack-overflow" Error,
    DevicePointerOnHost "device-pointer-on-host" Error,
    DuplicateLaunch "duplicate-launch" Warning,
    DataRace "data-race" Error,
    UninitializedRead "uninitialized-read" Error,
    BarrierDivergence "barrier-divergence" Error,
    Leak "leak" Warning,
}

impl Kind {
    /// What the kind means, an example and the usual fixes, in Markdown: its section of the manual.
    pub fn explanation(self) -> &'static str {
        let mut sections = include_str!("../../../docs/findings.md").split("\n## ");
        let own =
            sections.find_map(|section| section.strip_prefix(self.name())?.strip_prefix("\n\n"));
        own.expect("the manual has a section for each kind")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|kind| kind.name()).collect();
            format!("`{name}` is not a kind of finding; the kinds are {}", names.join(", "))
        })
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
