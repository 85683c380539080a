//! Turns a kernel into vector code, and runs one block of it.
//!
//! - It knows nothing of streams, launches or allocations: device code reaches those through
//!   [`Host`].
//! - Only [`compile`] needs LLVM. An [`Object`] holds no addresses, so it can be cached, and it
//!   loads without LLVM.
//! - A [`Block`] runs on one host thread at a time, and all its state is on the heap, so it can be
//!   put aside and resumed anywhere.

mod api;

pub use api::*;
