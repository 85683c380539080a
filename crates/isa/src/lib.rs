//! The meaning of PTX's instructions in the IR's core operations.
