//! What `warpnest cc` learned during the build and the device code does not say.
//!
//! Each object file hands its notes over as the program starts. They hold for the whole process.

use std::collections::BTreeSet;
use std::env;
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

/// Where one of warpnest's toolkits links to the folder of the real nvcc.
pub const TOOLS_LINK: &str = "warpnest/tools";

/// The toolkit that built the program, if it is still there.
pub(crate) fn toolkit() -> Option<PathBuf> {
    notes().toolkits.iter().find(|root| root.join(TOOLS_LINK).exists()).cloned()
}

/// One of NVIDIA's programs, such as nvcc or ptxas: the one that built this program, or else the
/// one beside `WARPNEST_NVCC`, or else its bare name, for a search of `PATH`.
pub fn tool(name: &str) -> PathBuf {
    let of_build = toolkit().and_then(|root| root.join(TOOLS_LINK).canonicalize().ok());
    let named = || Some(PathBuf::from(env::var_os("WARPNEST_NVCC")?).parent()?.to_owned());
    of_build.or_else(named).unwrap_or_default().join(name)
}

pub fn add_toolkit(root: PathBuf) {
    notes().toolkits.insert(root);
}
