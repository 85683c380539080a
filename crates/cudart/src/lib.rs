//! The CUDA runtime library that programs link.

mod notes;
