//! The files that a build read.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, mem};

use warpnest_cache::Key;

use crate::cc::arguments::Arguments;

/// Some of the files may not exist; that they do not is part of the build.
#[derive(Debug, Default)]
pub struct Dependencies(BTreeSet<PathBuf>);

impl Dependencies {
    /// The inputs, and every file that `-l` could mean in the user's folders.
    pub fn of_link(arguments: &Arguments) -> Self {
        let mut files: BTreeSet<PathBuf> = arguments.inputs().map(PathBuf::from).collect();
        for folder in arguments.list("L").map(Path::new) {
            for name in arguments.list("l") {
                files.extend(["a", "so"].map(|ending| folder.join(format!("lib{name}.{ending}"))));
            }
        }
        Self(files)
    }

    /// Adds the prerequisites of a rule for make. nvcc writes one to a line, after the target.
    pub fn add_rule(&mut self, rule: &[u8]) {
        let mut words = vec![];
        let mut word = Vec::new();
        let mut bytes = rule.iter().copied().chain([b'\n']).peekable();
        while let Some(byte) = bytes.next() {
            match (byte, bytes.peek()) {
                (b'\\', Some(b' ' | b'#')) => word.extend(bytes.next()),
                (b'\\', Some(b'\n')) => {}
                (b' ' | b'\t' | b'\n', _) => words.push(mem::take(&mut word)),
                _ => word.push(byte),
            }
        }
        let prerequisites = words.into_iter().skip_while(|word| !word.ends_with(b":")).skip(1);
        self.0.extend(prerequisites.filter(|word| !word.is_empty()).map(path_of));
    }

    /// Adds the files' contents as they are now, and any new file that could hide one of them.
    pub fn add_to(&self, mut key: Key, arguments: &Arguments) -> Key {
        for file in &self.0 {
            key = key.add(file.as_os_str().as_bytes());
            key = fs::read(file).map_or(key, |content| key.add(content));
        }
        let known_names: HashSet<_> = self.0.iter().flat_map(|file| file.iter()).collect();
        let beside_sources = arguments.sources().filter_map(|source| Path::new(source).parent());
        for folder in beside_sources.chain(arguments.list("I").map(Path::new)) {
            let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
            let names = entries.map(|entry| entry.file_name());
            let names: BTreeSet<_> = names.filter(|name| known_names.contains(&**name)).collect();
            key = key.add(format!("{names:?}"));
        }
        key
    }

    pub fn changed_since(&self, time: SystemTime) -> bool {
        // Unlike the time of modification, this one cannot be set, and a rename moves it.
        let changed = |file: fs::Metadata| {
            SystemTime::UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)
        };
        self.0.iter().filter_map(|file| fs::metadata(file).ok()).any(|file| changed(file) > time)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().map(|file| file.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0)
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.split(|&byte| byte == 0).map(|name| path_of(name.to_vec())).collect())
    }
}

fn path_of(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_gives_its_prerequisites() {
        let mut dependencies = Dependencies::default();
        dependencies.add_rule("/tmp/0.o : my\\ é.cu \\\n    /usr/include/a.h".as_bytes());
        let read_back = Dependencies::from_bytes(&dependencies.to_bytes());
        assert_eq!(read_back.0, ["my é.cu", "/usr/include/a.h"].map(PathBuf::from).into());
    }
}
