//! Turns return addresses into source lines, through the line tables of the loaded files.

use std::collections::HashMap;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use addr2line::Loader;
use parking_lot::Mutex;
use warpnest_report::Place;

/// `None` for a file that cannot be read.
static LOADERS: LazyLock<Mutex<HashMap<PathBuf, Option<Loader>>>> = LazyLock::new(Mutex::default);

/// The lines of a call stack, inlined calls included, between this library and the C library.
pub fn lines(return_addresses: &[usize]) -> Vec<Place> {
    let ours = LoadedFile::around(lines as *const () as usize).map(|file| file.path);
    let libc = LoadedFile::around(libc::gnu_get_libc_version as *const () as usize);
    let skipped = [ours, libc.map(|file| file.path)];
    let mut loaders = LOADERS.lock();
    let mut places = Vec::new();
    for &address in return_addresses {
        let Some(file) = LoadedFile::around(address) else { continue };
        if skipped.iter().flatten().any(|path| *path == file.path) {
            continue;
        }
        let loader = loaders.entry(file.path).or_insert_with_key(|path| Loader::new(path).ok());
        // A return address is that of the instruction after the call.
        let probe = (address - 1 - file.bias) as u64;
        let Some(Ok(mut frames)) = loader.as_ref().map(|loader| loader.find_frames(probe)) else {
            continue;
        };
        while let Ok(Some(frame)) = frames.next() {
            if let Some(addr2line::Location { file: Some(file), line: Some(line), .. }) =
                frame.location
            {
                // The host compiler saw nvcc's rewritten text, so its columns mean nothing.
                places.push(super::call_at(file, line, 0));
            }
        }
    }
    places
}

struct LoadedFile {
    path: PathBuf,
    /// What was added to the file's addresses.
    bias: usize,
}

/// The public start of glibc's `link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

impl LoadedFile {
    fn around(address: usize) -> Option<Self> {
        const RTLD_DL_LINKMAP: i32 = 2;
        let mut info = MaybeUninit::uninit();
        let mut map = std::ptr::null_mut::<c_void>();
        // SAFETY: any address may be asked about. On success `map` points to the loader's record,
        // whose name is a C string.
        let (bias, name) = unsafe {
            if libc::dladdr1(address as _, info.as_mut_ptr(), &mut map, RTLD_DL_LINKMAP) == 0 {
                return None;
            }
            let map = map.cast::<LinkMap>().as_ref()?;
            (map.bias, CStr::from_ptr(map.name).to_bytes())
        };
        let name = if name.is_empty() { b"/proc/self/exe" } else { name };
        Some(Self { path: OsStr::from_bytes(name).into(), bias })
    }
}
