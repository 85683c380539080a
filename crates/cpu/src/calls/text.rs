//! `printf`, `assert`, and the strings that describe errors.

use std::ffi::CStr;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use warpnest_runtime::Incident;
use warpnest_runtime::printf::Arguments;

use super::{Caller, Refusal, Result};

/// The strings that have been copied to device memory.
#[derive(Default)]
pub struct Texts(Mutex<FxHashMap<&'static CStr, u64>>);

struct Buffer<'a, 'b, 'c, 'd> {
    caller: &'a Caller<'b, 'c, 'd>,
    address: u64,
    /// What could not be read.
    unreadable: Option<u64>,
}

impl Buffer<'_, '_, '_, '_> {
    fn note<T>(&mut self, address: u64, read: Option<T>) -> Option<T> {
        self.unreadable = read.is_none().then_some(address);
        read
    }
}

impl Arguments for Buffer<'_, '_, '_, '_> {
    fn scalar(&mut self, offset: usize, bytes: usize) -> Option<u64> {
        let (address, mut value) = (self.address.wrapping_add(offset as u64), [0; 8]);
        let read = self.caller.try_read(address, &mut value[..bytes]);
        self.note(address, read).map(|()| u64::from_le_bytes(value))
    }

    fn string(&mut self, address: u64, limit: usize) -> Option<Vec<u8>> {
        self.note(address, self.caller.try_read_string(address, limit))
    }
}

impl Caller<'_, '_, '_> {
    pub(super) fn printf(&mut self) -> Result<u64> {
        const NULL_FORMAT: i32 = -1;
        let address = self.arg(0);
        if address == 0 {
            return Ok((NULL_FORMAT as u32).into());
        }
        let format =
            self.try_read_string(address, usize::MAX).ok_or_else(|| self.illegal(address))?;
        let mut arguments = Buffer { caller: self, address: self.arg(1), unreadable: None };
        let result = self.host.cpu.context.output.printf(&format, &mut arguments);
        match arguments.unreadable {
            Some(address) => Err(self.illegal(address)),
            None => Ok((result as u32).into()),
        }
    }

    pub(super) fn assertion_failed(&mut self) -> Refusal {
        let string = |index| {
            let bytes = self.try_read_string(self.arg(index), usize::MAX).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let (condition, file, line) = (string(0), string(1), self.arg(2) as u32);
        self.fatal(Incident::Assertion { condition, file, line })
    }

    /// The address of a string that device code can read; null if there is no memory.
    pub(super) fn text(&self, text: &'static CStr) -> u64 {
        let cpu = self.host.cpu;
        let copy =
            || cpu.allocate_internal("an error's text", text.to_bytes_with_nul()).unwrap_or(0);
        *cpu.texts.0.lock().entry(text).or_insert_with(copy)
    }
}
