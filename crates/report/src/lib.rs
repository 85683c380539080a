//! Findings as data, and their renderings.
