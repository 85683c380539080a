//! Floating-point formats, rounding and elementary functions, apart from any instruction.

pub(crate) mod elementary;
mod format;
pub(crate) mod rounding;

pub(crate) use format::Format;
pub(crate) use rounding::Rounding;
