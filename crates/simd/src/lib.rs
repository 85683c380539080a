//! Turns a kernel into vector code, and runs one block of it.
//!
//! This crate knows nothing of streams, launches or allocations: device code reaches those through
//! [`Host`].
