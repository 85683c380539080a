//! Text tests: each `FOLDER/NAME.ptx` is lowered and given to the folder's pass, and what comes out
//! is compared with `FOLDER/NAME.out`. `SNAPSHOTS=overwrite` rewrites those files.
//!
//! Each `.version` in an input starts another unit, which is relocatable if it says `// RELOCATABLE`.

mod mutation;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Trial};
use snapbox::{Data, assert_data_eq};
use warpnest_check::Parameters;
use warpnest_ir::{Module, Op, Program, Target, Unit, passes, print, verify};

/// Changes a module, and describes the outcome.
type Pass = fn(&mut Module) -> String;

const PASSES: &[(&str, Pass)] = &[
    ("lower", |module| format!("{module:#}")),
    ("link", |module| module.to_string()),
    ("refuse", |_| "accepted\n".to_owned()),
    ("simplify", |module| module.to_string()),
    ("devirtualize", |module| after(module, passes::devirtualize)),
    ("inline", |module| after(module, inline)),
    ("flatten", |module| after(module, |module| passes::flatten(module, 1024))),
    ("suspend", suspend),
    ("print", |module| to_ptx(module)),
    ("check", check),
];

fn main() {
    let mut trials = vec![Trial::test("mutated_inputs", || {
        mutation::run(&PASSES.iter().flat_map(|(folder, _)| inputs(folder)).collect::<Vec<_>>());
        Ok(())
    })];
    for &(folder, pass) in PASSES {
        for path in inputs(folder) {
            let name = format!("{folder}::{}", path.file_stem().unwrap().display());
            trials.push(Trial::test(name, move || {
                let actual = outcome(&fs::read_to_string(&path)?, pass, folder == "link");
                assert_data_eq!(actual, Data::read_from(&path.with_extension("out"), None).raw());
                Ok(())
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn inputs(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/text").join(folder);
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "ptx"));
    paths.sort();
    paths
}

fn units(text: &str) -> impl Iterator<Item = Unit> {
    text.split(".version").skip(1).map(|rest| Unit {
        ptx: format!(".version{rest}"),
        relocatable: rest.contains("// RELOCATABLE"),
    })
}

fn outcome(text: &str, pass: Pass, shows_usage: bool) -> String {
    let program = match Program::link(units(text)) {
        Ok(program) => program,
        Err(error) => return format!("not linked: {error}\n"),
    };
    let mut outcome = String::new();
    for kernel in program.kernels() {
        match program.module(kernel) {
            Ok(mut module) => {
                verify(&module).unwrap();
                outcome += &pass(&mut module);
                verify(&module).unwrap();
            }
            Err(error) => {
                writeln!(outcome, "{}: {error}", program.symbols().functions[kernel].name).unwrap();
            }
        }
        if shows_usage {
            writeln!(outcome, "{:?}", program.usage(kernel)).unwrap();
        }
    }
    outcome
}

fn after(module: &mut Module, pass: impl FnOnce(&mut Module)) -> String {
    pass(module);
    module.to_string()
}

fn inline(module: &mut Module) {
    let callees = module.functions.clone();
    passes::inline_calls(module.body_mut(), &callees, |_| true);
}

/// Suspends the kernel before each barrier, and shows where it starts and resumes.
fn suspend(module: &mut Module) -> String {
    let mut function = module.body().clone();
    let is_barrier = |&inst: &_| matches!(function.insts[inst].op, Op::Barrier(_));
    let barriers: Vec<_> =
        function.instructions().map(|(_, inst)| inst).filter(is_barrier).collect();
    let suspension = passes::suspend(&mut function, &barriers);
    let starts = [function.entry].into_iter().chain(suspension.points.iter().map(|at| at.resume));
    let region = |start| {
        *module.body_mut() = function.extract(start);
        passes::promote_variables(module.body_mut());
        verify(module).unwrap();
        module.to_string()
    };
    starts.map(region).collect()
}

fn to_ptx(module: &Module) -> String {
    let target = Target { version: (9, 0), architecture: "sm_90".into() };
    print::to_ptx(
        module,
        &print::Options { target: &target, entry_name: "k", aligned_barriers: true },
    )
}

/// A kernel whose name starts with `deferred` is checked as for a direct launch on a GPU.
fn check(module: &mut Module) -> String {
    let defers = module.declaration().name.starts_with("deferred");
    let parameters = if defers { Parameters::BoundAtLaunch } else { Parameters::AtLaunch };
    let options =
        warpnest_check::Options { block: Some([64, 1, 1]), parameters, hidden_distance: 0 };
    after(module, |module| drop(warpnest_check::instrument(module, &options)))
}
