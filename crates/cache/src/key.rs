//! The name of a cache entry.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::build_id::BUILD_ID;

/// Code that cannot tell which build it is shares entries with no other process.
static SALT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    BUILD_ID.clone().unwrap_or_else(|| RandomState::new().hash_one(0).to_le_bytes().to_vec())
});

/// A hash of everything that an entry depends on. It displays as a file name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(blake3::Hash);

impl Key {
    /// Starts a key for one kind of entry, made by this build of warpnest.
    pub fn new(kind: &str) -> Self {
        Self::for_any_build(kind).add(&*SALT)
    }

    /// Starts a key that stays the same when warpnest is upgraded.
    pub fn for_any_build(kind: &str) -> Self {
        Self(blake3::hash(kind.as_bytes()))
    }

    /// Adds one input. Boundaries count: "ab", "c" differs from "a", "bc".
    #[must_use]
    #[expect(clippy::should_implement_trait, reason = "this is no arithmetic")]
    pub fn add(self, input: impl AsRef<[u8]>) -> Self {
        Self(blake3::keyed_hash(self.0.as_bytes(), input.as_ref()))
    }

    pub(crate) fn bytes(&self) -> &[u8; blake3::OUT_LEN] {
        self.0.as_bytes()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_hex()[..32])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boundaries_between_inputs_count() {
        let key = Key::new("test");
        assert_ne!(key.add("ab").add("c"), key.add("a").add("bc"));
        assert_eq!(key.add("ab"), Key::new("test").add("ab"));
    }

    #[test]
    fn keys_cover_the_build() {
        assert!(BUILD_ID.as_ref().is_some_and(|id| id.len() >= 8));
        assert_ne!(Key::new("test"), Key::for_any_build("test"));
    }
}
