//! The user's private folders, and how files get into them.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, path};

use etcetera::BaseStrategy;
use tempfile::NamedTempFile;

const OWNER_ONLY: u32 = 0o700;

/// Where warpnest keeps files between runs.
#[derive(Clone, Copy, Debug)]
pub enum Folder {
    /// What can be made again, and may be deleted at any time.
    Cache,
    /// What built programs and build systems refer to: the runtime library and nvcc.
    Data,
}

impl Folder {
    /// Creates the folder if need be. If the chosen place is read-only or another user's, a
    /// private folder among the temporary files stands in.
    pub fn open(self) -> io::Result<PathBuf> {
        self.chosen().and_then(make_private).or_else(|_| {
            let stand_in = make_private(env::temp_dir().join(format!("warpnest-{}", user())))?;
            make_private(stand_in.join(match self {
                Self::Cache => "cache",
                Self::Data => "data",
            }))
        })
    }

    /// The variable that moves the folder.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Cache => "WARPNEST_CACHE_DIR",
            Self::Data => "WARPNEST_DATA_DIR",
        }
    }

    fn chosen(self) -> io::Result<PathBuf> {
        // Always a folder of our own: its mode is changed, and its files are deleted.
        let parent = match env::var_os(self.variable()).filter(|value| !value.is_empty()) {
            Some(parent) => path::absolute(parent)?,
            None => {
                let standard = etcetera::choose_base_strategy().map_err(io::Error::other)?;
                match self {
                    Self::Cache => standard.cache_dir(),
                    Self::Data => standard.data_dir(),
                }
            }
        };
        Ok(parent.join("warpnest"))
    }
}

/// Replaces a file in one step, so that other processes see all of the old or all of the new.
/// Only the owner may read or run it.
pub fn write_atomically(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    for part in parts {
        file.write_all(part)?;
    }
    file.as_file().set_permissions(Permissions::from_mode(OWNER_ONLY))?;
    // Closed first: a program that is open for writing cannot be started.
    Ok(file.into_temp_path().persist(path)?)
}

fn make_private(path: PathBuf) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&path)?;
    let metadata = fs::metadata(&path)?;
    if metadata.uid() != user() || fs::symlink_metadata(&path)?.uid() != user() {
        let reason = format!("{} belongs to another user", path.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, reason));
    }
    if metadata.mode() & 0o077 != 0 {
        fs::set_permissions(&path, Permissions::from_mode(metadata.mode() & OWNER_ONLY))?;
    }
    // Modes do not tell of a read-only file system.
    tempfile::tempfile_in(&path)?;
    Ok(path)
}

fn user() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_folder_is_closed_to_others() {
        let scratch = tempfile::tempdir().unwrap();
        fs::set_permissions(&scratch, Permissions::from_mode(0o777)).unwrap();
        make_private(scratch.path().into()).unwrap();
        assert_eq!(fs::metadata(&scratch).unwrap().mode() & 0o777, OWNER_ONLY);
    }
}
