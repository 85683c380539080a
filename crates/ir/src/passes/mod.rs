//! Transformations. Each is a free function that takes valid IR and leaves valid IR.
