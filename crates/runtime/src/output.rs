//! What device code prints. It joins the program's standard output when the program waits, as on
//! a GPU, and none of it is ever dropped.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::printf::{self, Arguments};

/// More than this is written out early, to keep memory bounded.
const MOST_HELD_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Output {
    held: Mutex<Vec<u8>>,
    bytes_since_flush: AtomicU64,
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

impl Output {
    /// Carries out one call of `printf`, and gives what it returns.
    pub fn printf(&self, format: &[u8], arguments: &mut dyn Arguments) -> i32 {
        let mut text = Vec::new();
        let result = printf::format(format, arguments, &mut text);
        self.append(&text);
        result
    }

    pub fn append(&self, text: &[u8]) {
        let mut held = self.held.lock();
        held.extend(text);
        self.bytes_since_flush.fetch_add(text.len() as u64, Ordering::Release);
        if held.len() > MOST_HELD_BYTES {
            write(&mut held);
        }
    }

    /// Writes what is held, and gives the bytes that were printed since the last flush.
    pub fn flush(&self) -> u64 {
        if self.bytes_since_flush.load(Ordering::Acquire) == 0 {
            return 0;
        }
        let mut held = self.held.lock();
        write(&mut held);
        self.bytes_since_flush.swap(0, Ordering::AcqRel)
    }
}

/// Goes through the C library's stream, to stay in order with the program's own `printf`. A
/// failure is left in that stream for the program to see.
fn write(text: &mut Vec<u8>) {
    // SAFETY: `stdout` is open for as long as the process runs, and `text` has that many bytes.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
    text.clear();
}
