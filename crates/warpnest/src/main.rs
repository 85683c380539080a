//! Runs CUDA programs on a CPU or a GPU, and explains their failures.

fn main() {}
