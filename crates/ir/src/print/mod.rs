//! A module as PTX, for NVIDIA's assembler.
//!
//! Values get registers as nvcc would give them, and the patterns that ptxas relies on (offsets in
//! addresses, wide multiplies, immediates) are put together again, so that it makes the same code
//! as of the PTX that was lowered.

mod arithmetic;
mod body;
mod instruction;
mod memory;
mod patterns;
mod sharing;
mod variables;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::body::Body;
pub use self::variables::variable_name;
use crate::{FuncId, GlobalId, Kernel, Module, Op, Signature, Target, Type, passes};

pub struct Options<'a> {
    pub target: &'a Target,
    pub entry_name: &'a str,
    /// Promises that the threads of a warp reach each barrier together, which is faster; see
    /// [`Usage::unaligned_barriers`](crate::Usage::unaligned_barriers).
    pub aligned_barriers: bool,
}

/// What the functions' bodies need declared.
#[derive(Default)]
struct Needs {
    variables: BTreeSet<GlobalId>,
    externals: BTreeMap<Arc<str>, Signature>,
    /// Each with its number.
    files: BTreeMap<Arc<str>, usize>,
}

/// Prints the module with the variables that it uses. An [`Op::Runtime`] becomes a call of an
/// external function.
///
/// # Panics
/// If the module still waits, suspends or has [variables](crate::Variable): PTX has no such things.
pub fn to_ptx(module: &Module, options: &Options) -> String {
    let mut module = Cow::Borrowed(module);
    let calls_indirectly = |function: &crate::Function| {
        function
            .instructions()
            .any(|(_, inst)| matches!(function.insts[inst].op, Op::CallIndirect(_)))
    };
    if module.functions.values().any(calls_indirectly) {
        passes::devirtualize(module.to_mut());
    }
    let mut needs = Needs::default();
    let (mut prototypes, mut definitions) = (String::new(), String::new());
    for (&id, function) in &module.functions {
        let declaration = &module.symbols.functions[id];
        let header = match &declaration.kernel {
            Some(kernel) => entry_header(options.entry_name, kernel),
            None => {
                let header = function_header(&function_name(id), &declaration.signature);
                prototypes += &format!("{header};\n");
                header
            }
        };
        let body = Body::print(function, &module.symbols, options, &mut needs);
        definitions += &format!("\n{header}\n{{\n{body}}}\n");
    }

    let Target { version: (major, minor), architecture } = options.target;
    let mut text =
        format!(".version {major}.{minor}\n.target {architecture}\n.address_size 64\n\n");
    for (path, number) in &needs.files {
        // ptxas takes only ASCII, and has no escapes.
        let is_plain = |letter: char| (' '..='~').contains(&letter) && !"\"\\".contains(letter);
        text += &format!(".file {number} \"{}\"\n", path.replace(|letter| !is_plain(letter), "_"));
    }
    for (name, signature) in &needs.externals {
        text += &format!(".extern {};\n", function_header(name, signature));
    }
    text + &variables::declare(&module.symbols, &needs.variables) + &prototypes + &definitions
}

fn function_name(id: FuncId) -> String {
    format!("${id}")
}

fn entry_header(name: &str, kernel: &Kernel) -> String {
    let params = kernel.params.iter().enumerate().map(|(index, param)| {
        match (param.bytes, param.bytes == param.align) {
            (bytes @ (1 | 2 | 4 | 8), true) => format!(".param .u{} $param{index}", 8 * bytes),
            (bytes, _) => format!(".param .align {} .b8 $param{index}[{bytes}]", param.align),
        }
    });
    let mut header = format!(".visible .entry {name}({})", commas(params));
    let directives = [
        ("maxntid", kernel.max_threads.map(commas)),
        ("reqntid", kernel.required_threads.map(commas)),
        ("minnctapersm", kernel.min_blocks.map(|count| count.to_string())),
        ("maxnreg", kernel.max_registers.map(|count| count.to_string())),
    ];
    for (directive, numbers) in directives {
        header.extend(numbers.map(|numbers| format!("\n.{directive} {numbers}")));
    }
    header
}

fn function_header(name: &str, signature: &Signature) -> String {
    let params = signature.params.iter().enumerate();
    let params = commas(params.map(|(index, &ty)| declare_param(&format!("$param{index}"), &[ty])));
    match signature.results.as_slice() {
        [] => format!(".func {name}({params})"),
        results => format!(".func ({}) {name}({params})", declare_param("$result", results)),
    }
}

/// A function has one result in PTX, so several values share it, each at its [`offsets`].
fn declare_param(name: &str, types: &[Type]) -> String {
    match (types, offsets(types).last()) {
        ([_, .., last], Some(offset)) => {
            format!(".param .align 8 .b8 {name}[{}]", offset + last.bytes())
        }
        _ => format!(".param .b{} {name}", types[0].bits().max(32)),
    }
}

fn offsets(types: &[Type]) -> impl Iterator<Item = u32> {
    types.iter().scan(0, |end: &mut u32, ty| {
        let offset = end.next_multiple_of(ty.bytes());
        *end = offset + ty.bytes();
        Some(offset)
    })
}

fn commas(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
