//! Prints the verified IR of every kernel in a PTX file; with `--ptx`, as PTX again.

use std::error::Error;

use warpnest_ir::{Program, Unit, print, verify};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let path = arguments.next().ok_or("usage: lower FILE.ptx [--ptx]")?;
    let as_ptx = arguments.next().is_some_and(|option| option == "--ptx");
    let program =
        Program::link([Unit { ptx: std::fs::read_to_string(path)?, relocatable: false }])?;
    for kernel in program.kernels() {
        let module = program.module(kernel)?;
        verify(&module)?;
        let options = print::Options {
            target: program.target(kernel),
            entry_name: &module.declaration().name,
            aligned_barriers: !program.usage(kernel).unaligned_barriers,
        };
        println!("{}", if as_ptx { print::to_ptx(&module, &options) } else { module.to_string() });
    }
    Ok(())
}
