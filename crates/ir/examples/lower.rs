//! Prints the verified IR of every kernel in the given PTX files.

use std::error::Error;

use warpnest_ir::{Program, Unit, verify};

fn main() -> Result<(), Box<dyn Error>> {
    for path in std::env::args_os().skip(1) {
        let ptx = std::fs::read_to_string(path)?;
        let program = Program::link([Unit { ptx, relocatable: false }])?;
        for kernel in program.kernels() {
            let module = program.module(kernel)?;
            println!("{module}");
            verify(&module)?;
        }
    }
    Ok(())
}
