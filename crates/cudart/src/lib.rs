//! The CUDA runtime library that programs link.
//!
//! - An export converts its arguments, calls `warpnest-runtime`, and holds no rule. No panic
//!   crosses into C.
//! - Every function of NVIDIA's library is here. One that we lack is listed in [`missing`], and
//!   returns `cudaErrorNotSupported` with a finding.
//! - Pointers from C are trusted to be null or valid, as NVIDIA's library trusts them. Enumerations
//!   arrive as integers, since C may pass any value.
//! - Nothing starts until the program's first call.

#[macro_use]
mod export;

mod abi;
mod copy;
mod device;
mod doctor;
#[cfg(test)]
mod generated;
mod graph;
mod host_fault;
#[cfg(not(test))]
mod keep_llvm;
mod launch;
mod memory;
mod missing;
mod notes;
mod pools;
mod process;
mod properties;
mod register;
mod start;
mod streams;
mod textures;
