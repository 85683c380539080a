//! Where in the user's source something happened, on the host or on the device.

mod capture;
mod resolve;

use std::path::Path;

pub use capture::HostSite;
use warpnest_ir::Location;
use warpnest_report::Place;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    Host(HostSite),
    Device(Location),
}

impl Site {
    /// The innermost line that is the user's own, or else the innermost of all.
    pub fn place(&self, label: impl Into<String>) -> Option<Place> {
        self.places(label).into_iter().next()
    }

    /// As [`Self::place`], then a few of the user's calls that led there.
    pub fn places(&self, label: impl Into<String>) -> Vec<Place> {
        const MOST_LINES: usize = 3;
        let (mut own, library): (Vec<_>, Vec<_>) =
            self.lines().into_iter().partition(|place| !is_library(Path::new(&place.file)));
        own.dedup_by(|outer, inner| (&outer.file, outer.line) == (&inner.file, inner.line));
        if own.is_empty() {
            own.extend(library.into_iter().next());
        }
        own.truncate(MOST_LINES);
        if let Some(first) = own.first_mut() {
            first.label = label.into();
        }
        own
    }

    fn lines(&self) -> Vec<Place> {
        match self {
            Self::Host(site) => resolve::lines(&site.return_addresses()),
            Self::Device(location) => {
                let chain = location.iter().flat_map(|position| position.chain());
                let known = chain.filter(|position| position.line != 0);
                known.map(|at| call_at(&at.file, at.line, at.column)).collect()
            }
        }
    }
}

fn call_at(file: &str, line: u32, column: u32) -> Place {
    Place { file: file.into(), line, column, label: "called from here".into() }
}

/// Whether a file belongs to the system, a CUDA toolkit or nvcc's generated code.
fn is_library(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_toolkit_headers = |folder: &Path| {
        // The toolkit may be missing where the program runs, so its usual names count too.
        let usual = ["nvidia/cu13/include", "targets/x86_64-linux/include", "local/cuda/include"];
        usual.iter().any(|ending| folder.ends_with(ending))
            || folder.ends_with("include") && folder.join("cuda_runtime_api.h").exists()
    };
    name.starts_with("tmpxft_")
        || name.ends_with(".stub.c")
        || file.ancestors().any(|folder| folder.ends_with("warpnest/include"))
        || ["/usr/include", "/usr/lib"].iter().any(|folder| file.starts_with(folder))
        || file.ancestors().any(|folder| folder.ends_with("include/c++"))
        || file.canonicalize().as_deref().unwrap_or(file).ancestors().any(is_toolkit_headers)
}
