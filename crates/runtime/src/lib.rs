//! CUDA's rules, above the engines.
