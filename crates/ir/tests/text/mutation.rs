//! Damages the text tests' inputs at random. Whatever comes of it must be refused with an error, or
//! else be well formed, stay so under every pass, and print as PTX that is accepted in turn.

use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use warpnest_check::Parameters;
use warpnest_ir::{Op, Program, Unit, passes, verify};

const ODDITIES: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    ";",
    ",",
    ":",
    "@",
    "!",
    "|",
    "-",
    "_",
    "0",
    "-1",
    "255",
    "é",
    "4294967296",
    "0x8000000000000000",
    "0f7FC00000",
    "1.5",
    "\"",
    "/*",
    "b8",
    "b16",
    "b64",
    "b128",
    "f32",
    "f64",
    "s8",
    "pred",
    "v2",
    "v4",
    "param",
    "local",
    "shared",
    "const",
    "%tid",
    "%clock64",
];

#[derive(Clone, Debug)]
enum Edit {
    Delete,
    /// Puts another word of the same input in a word's place.
    Copy(Index),
    Replace(&'static str),
    /// Swaps two lines.
    Move(Index),
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        1 => Just(Edit::Delete),
        4 => any::<Index>().prop_map(Edit::Copy),
        3 => select(ODDITIES).prop_map(Edit::Replace),
        2 => any::<Index>().prop_map(Edit::Move),
    ]
}

fn apply(text: &str, at: Index, edit: &Edit) -> String {
    if let Edit::Move(to) = edit {
        let mut lines: Vec<&str> = text.lines().collect();
        let count = lines.len();
        lines.swap(at.index(count), to.index(count));
        return lines.join("\n");
    }
    let separates = |letter: char| !letter.is_alphanumeric() && !"%_$".contains(letter);
    let words: Vec<&str> = text.split(separates).filter(|word| !word.is_empty()).collect();
    let word = at.get(&words);
    let start = word.as_ptr().addr() - text.as_ptr().addr();
    let new = match edit {
        Edit::Copy(from) => from.get(&words),
        Edit::Replace(oddity) => *oddity,
        _ => "",
    };
    [&text[..start], new, &text[start + word.len()..]].concat()
}

fn exercise(text: &str) {
    let Ok(program) = Program::link(super::units(text)) else { return };
    for kernel in program.kernels() {
        program.usage(kernel);
        let Ok(mut module) = program.module(kernel) else { continue };
        verify(&module).unwrap();
        passes::flatten(&mut module, 1024);
        verify(&module).unwrap();
        let body = module.body();
        let ops = || body.instructions().map(|(_, inst)| &body.insts[inst].op);
        // A native instruction is printed as it came, however little sense that makes.
        if !ops().any(|op| matches!(op, Op::WaitForChildren | Op::Native(_) | Op::Runtime(_))) {
            let printed = Program::link([Unit { ptx: super::to_ptx(&module), relocatable: false }]);
            let printed = printed.unwrap();
            verify(&printed.module(printed.function(0, "k").unwrap()).unwrap()).unwrap();
        }
        for (parameters, hidden_distance) in
            [(Parameters::InKernel, 1 << 40), (Parameters::BoundAtLaunch, 0)]
        {
            let mut checked = module.clone();
            warpnest_check::instrument(
                &mut checked,
                &warpnest_check::Options { block: None, parameters, hidden_distance },
            );
            verify(&checked).unwrap();
        }
    }
}

/// `PROPTEST_CASES` asks for a longer run.
pub fn run(inputs: &[PathBuf]) {
    let texts: Vec<String> = inputs.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let edits = prop::collection::vec((any::<Index>(), edit()), 0..4);
    let mutants = (select(texts), edits).prop_map(|(text, edits)| {
        edits.iter().fold(text, |text, (at, edit)| apply(&text, *at, edit))
    });
    let mut config =
        Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() };
    config.cases = config.cases.max(2000);
    let outcome = TestRunner::new(config).run(&mutants, |text| {
        exercise(&text);
        Ok(())
    });
    outcome.unwrap();
}
