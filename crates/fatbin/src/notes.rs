//! What `warpnest cc` learned during the build and the device code does not say.
//!
//! Each object file hands its notes over as the program starts. They hold for the whole process.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    /// An absolute path, as in PTX's `.file`.
    pub file: String,
    pub line: u32,
}

struct Notes {
    constant_stores: BTreeSet<SourceLine>,
    toolkits: BTreeSet<PathBuf>,
}

fn notes() -> MutexGuard<'static, Notes> {
    static NOTES: Mutex<Notes> =
        Mutex::new(Notes { constant_stores: BTreeSet::new(), toolkits: BTreeSet::new() });
    NOTES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The lines that store to `__constant__` memory. nvcc warns of them, and replaces each by a
/// `trap` whose line is 0 and whose file is arbitrary.
pub fn constant_stores() -> Vec<SourceLine> {
    notes().constant_stores.iter().cloned().collect()
}

pub fn add_constant_store(line: SourceLine) {
    notes().constant_stores.insert(line);
}

/// The toolkits that built the program.
pub(crate) fn toolkits() -> Vec<PathBuf> {
    notes().toolkits.iter().cloned().collect()
}

pub fn add_toolkit(root: PathBuf) {
    notes().toolkits.insert(root);
}
