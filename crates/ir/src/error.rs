//! Why a program cannot be linked, or a kernel cannot be lowered.

use warpnest_ptx::SyntaxError;

use crate::Location;

/// Names of symbols are mangled.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// PTX that warpnest cannot read.
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    /// PTX that reads, but breaks a rule or a limit.
    #[error("{error}")]
    Invalid { error: SyntaxError, location: Location },
    /// The program's own fault: no file defines a function or variable that it uses.
    #[error(
        "`{name}` is used in device code but not defined; if another file defines it, build both \
         with -rdc=true"
    )]
    Unresolved { name: String, location: Location },
    /// The program's own fault: two relocatable files define one symbol.
    #[error("`{name}` is defined in the device code of more than one file")]
    Duplicate { name: String },
    /// Something valid that warpnest lacks.
    #[error("{what} is not supported")]
    Unsupported { what: String, location: Location },
}

impl Error {
    pub fn location(&self) -> Location {
        match self {
            Self::Syntax(_) | Self::Duplicate { .. } => None,
            Self::Invalid { location, .. }
            | Self::Unresolved { location, .. }
            | Self::Unsupported { location, .. } => location.clone(),
        }
    }
}
