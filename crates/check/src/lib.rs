//! Instrumentation that checks memory accesses.
