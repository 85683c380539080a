//! The variants that run from launch records: a kernel for a wave, and the resident worker.
//!
//! The program's kernel becomes a *body*: a function of its `Caller`, which takes its indices and
//! its parameters from the record.

use smallvec::smallvec;
use warpnest_check as check;
use warpnest_ir::{
    self as ir, Access, Axis, Builder, DeviceCall, Edge, FuncId, Function, IntOp, Module, Op,
    Param, Signature, Space, Special, Terminator, Type, Value,
};
use warpnest_runtime::{Check, Kernel, Limits};

use super::assembly::Assembly;
use super::hooks::{self, CALLER_WORDS, Caller};
use super::sink::sink_look_ups;
use super::{
    Code, Dialect, Traits, Unsupported, add_checks, flatten, gates, launches, prepare, waits,
};
use crate::layout::{self, mode};
use crate::library::Library;

/// Of the `Progress` that ends a `Turn`.
const CARRIED_WORDS: usize = 3;

/// A kernel of the program, ready to be made into variants.
pub struct Member {
    pub kernel: &'static Kernel,
    pub traits: Traits,
    /// The length of its blocks, if it is only for blocks of one row.
    row: Option<u32>,
    module: Module,
}

impl Member {
    pub fn new(kernel: &'static Kernel, row: Option<u32>) -> Result<Self, Unsupported> {
        let mut module = prepare(kernel)?;
        let block = row.map(|threads| [threads, 1, 1]);
        add_checks(kernel, &mut module, &check::Options { block, ..Default::default() });
        flatten(kernel, &mut module);
        if kernel.usage.device_calls.is_disjoint(&[DeviceCall::Free, DeviceCall::CudaFree].into()) {
            sink_look_ups(module.body_mut());
        }
        hooks::announce_traps(module.body_mut());
        Ok(Self { kernel, traits: Traits::of(&module)?, row, module })
    }

    fn mode(&self) -> u32 {
        let Self { kernel, traits, .. } = self;
        let settings = &kernel.image.context.settings;
        let may_update =
            |&id: &FuncId| kernel.image.kernel(id).is_some_and(Kernel::updates_in_place);
        let flags = [
            (mode::LAUNCHES, launches(kernel)),
            (mode::WAITS, traits.waits),
            (mode::BARRIERS, traits.has_barriers),
            (mode::ROW, self.row.is_some()),
            (mode::TRACED, kernel.image.context.timeline.is_some()),
            (mode::LIMITED, settings.limits != Limits::Lifted),
            (
                mode::DUPLICATES,
                settings.check != Check::Off && kernel.usage.children.iter().any(may_update),
            ),
        ];
        mode::SCHEDULED | layout::flags(flags)
    }
}

/// The kernel for the steps of a wave. It may be `packed` if [`Traits::is_packable`].
pub fn wave(member: &Member, packed: bool) -> Result<Code, Unsupported> {
    let (mut module, mut mode) = (member.module.clone(), member.mode());
    let mut dialect = Dialect::of(member.kernel);
    if packed {
        mode |= mode::PACKED;
    }
    if member.traits.waits {
        waits::make_resumable(&mut module)?;
        dialect.aligned_barriers = false;
        if member.traits.uses_warps {
            mode |= mode::GATED;
        }
    }
    if let Some(threads) = member.row {
        fix_row(module.body_mut(), threads);
    }
    let mut assembly = Assembly::default();
    let body = assembly.import_program(module);
    make_body(&mut assembly, body, mode, Some(member.kernel))?;
    finish_wave(assembly, body, mode, dialect)
}

fn fix_row(function: &mut Function, threads: u32) {
    function.rewrite(|builder, inst| {
        Some(smallvec![match inst.op {
            Op::Special(Special::ThreadIdx(Axis::X)) => builder.special(Special::ThreadRank),
            Op::Special(Special::ThreadIdx(_)) => builder.i32(0),
            Op::Special(Special::BlockDim(Axis::X)) => builder.i32(threads),
            Op::Special(Special::BlockDim(_)) => builder.i32(1),
            _ => return None,
        }])
    });
}

/// The kernel that carries out device-side copies and fills.
pub fn transfer() -> Result<Code, Unsupported> {
    let library = Library::get()?;
    let dialect = Dialect::of_library(library, &library.module("warpnest_transfer")?);
    let mut assembly = Assembly::default();
    let body = assembly.import_library("warpnest_transfer")?;
    make_body(&mut assembly, body, mode::SCHEDULED, None)?;
    finish_wave(assembly, body, mode::SCHEDULED, dialect)
}

fn finish_wave(
    mut assembly: Assembly,
    body: FuncId,
    mode: u32,
    dialect: Dialect,
) -> Result<Code, Unsupported> {
    let name = if mode & mode::WAITS == 0 { "warpnest_begin" } else { "warpnest_begin_or_resume" };
    let begin = assembly.import_library(name)?;
    let mut function = Function::default();
    let entry = function.entry;
    let mut builder = Builder::new(&mut function, entry);
    let args = wave_and_mode(&mut builder, mode);
    let caller = assembly.call(&mut builder, begin, &args);
    assembly.call(&mut builder, body, &caller);
    let entry = assembly.add_entry(wave_declaration(), function);
    Ok(assembly.finish(entry, dialect))
}

/// The resident worker for some kernels of one image, at least one.
pub fn worker(members: &[&Member]) -> Result<Code, Unsupported> {
    let gated = if members.iter().any(|member| member.traits.uses_warps) { mode::GATED } else { 0 };
    let shared_mode =
        members.iter().fold(mode::RESIDENT | gated, |mode, member| mode | member.mode());
    let mut assembly = Assembly::default();
    let next_turn = assembly.import_library("warpnest_next_turn")?;

    let mut function = Function::default();
    let (entry, head) = (function.entry, function.add_block());
    let last_turn: Vec<Value> =
        (0..CARRIED_WORDS).map(|_| function.add_param(head, Type::I32)).collect();
    let mut builder = Builder::new(&mut function, entry);
    let zero = builder.i32(0);
    builder.jump(head, &[zero; CARRIED_WORDS]);
    builder.block = head;
    let args = [wave_and_mode(&mut builder, shared_mode), last_turn].concat();
    let turn = assembly.call(&mut builder, next_turn, &args);

    let (again, mut cases): (_, Vec<(u64, Edge)>) = (builder.function.add_block(), Vec::new());
    for member in members {
        let mut module = member.module.clone();
        gates::insert_for_worker(module.body_mut());
        let body = assembly.import_program(module);
        make_body(
            &mut assembly,
            body,
            member.mode() | mode::RESIDENT | gated,
            Some(member.kernel),
        )?;
        builder.block = builder.function.add_block();
        cases.push((member.kernel.id.as_u32().into(), builder.block.into()));
        assembly.call(&mut builder, body, &turn[..CALLER_WORDS]);
        builder.jump(again, &[]);
    }
    builder.block = again;
    builder.jump(head, &turn[CALLER_WORDS + 1..]);
    builder.block = head;
    builder.switch(turn[CALLER_WORDS], &cases, &again.into());

    let dialects = members.iter().map(|member| Dialect::of(member.kernel));
    let newest =
        dialects.max_by_key(|dialect| dialect.target.version).expect("a worker has a member");
    let entry = assembly.add_entry(wave_declaration(), function);
    Ok(assembly.finish(entry, Dialect { aligned_barriers: false, ..newest }))
}

fn wave_declaration() -> ir::Kernel {
    let wave = Param { offset: 0, bytes: size_of::<layout::Wave>() as u32, align: 8 };
    ir::Kernel { params: vec![wave], ..ir::Kernel::default() }
}

/// The words of the kernel's `Wave`, and then the mode.
fn wave_and_mode(builder: &mut Builder, mode: u32) -> Vec<Value> {
    let start = builder.value(Op::ParamAddress(0), &[], Type::I64);
    let mut words = Vec::new();
    for offset in (0..size_of::<layout::Wave>() as u64).step_by(4) {
        let address = builder.int_const(IntOp::Add, start, offset);
        words.push(builder.load(Space::Param, address, Type::I32));
    }
    words.push(builder.i32(mode));
    words
}

/// Turns an imported kernel into a body.
fn make_body(
    assembly: &mut Assembly,
    id: FuncId,
    mode: u32,
    kernel: Option<&'static Kernel>,
) -> Result<(), String> {
    let is_resident = mode & mode::RESIDENT != 0;
    let geometry = assembly.import_library("warpnest_geometry")?;
    let declaration = &mut assembly.symbols.functions[id];
    let params = declaration.kernel.take().unwrap_or_default().params;
    declaration.signature =
        Signature { params: vec![Type::I32; CALLER_WORDS], results: Vec::new() };

    let mut function = assembly.take(id);
    let (caller, place) = hooks::prepend(&mut function, |builder| {
        let words = (0..CALLER_WORDS).map(|_| builder.function.add_param(builder.block, Type::I32));
        let words = words.collect();
        let caller = Caller::new(builder, words, mode);
        let geometry = assembly.call(builder, geometry, &caller.words).to_vec();
        let parameters = hooks::call(builder, "parameters", &[], Type::I64);
        let place = Place { geometry, rank: caller.words[hooks::RANK], parameters };
        (caller, place)
    });
    place.substitute(&mut function, &params, is_resident);
    if is_resident {
        hooks::before_each(&mut function, &Terminator::Exit, |builder| {
            builder.terminate(Terminator::Return(Vec::new()));
        });
    }
    hooks::bind(assembly, &mut function, &caller, kernel)?;
    assembly.functions.insert(id, function);
    assembly.inlined.insert(id);
    Ok(())
}

/// A thread's place in its grid, as its launch record has it.
struct Place {
    /// The words of a `Geometry`.
    geometry: Vec<Value>,
    rank: Value,
    parameters: Value,
}

impl Place {
    fn special(&self, register: Special) -> Option<Value> {
        let word = match register {
            Special::ThreadIdx(axis) => axis as usize,
            Special::BlockDim(axis) => 3 + axis as usize,
            Special::BlockIdx(axis) => 6 + axis as usize,
            Special::GridDim(axis) => 9 + axis as usize,
            Special::DynamicSharedBytes => 12,
            Special::ThreadRank => return Some(self.rank),
            Special::Lane => return None,
        };
        Some(self.geometry[word])
    }

    /// In a worker, what a grid only reads may have been written earlier in the same launch.
    fn substitute(&self, function: &mut Function, params: &[Param], is_resident: bool) {
        function.rewrite(|builder, inst| {
            let op = match &inst.op {
                &Op::Special(register) => return Some(smallvec![self.special(register)?]),
                &Op::ParamAddress(index) => {
                    let offset = params[index].offset.into();
                    return Some(smallvec![builder.int_const(IntOp::Add, self.parameters, offset)]);
                }
                Op::ToGeneric(Space::Param) => Op::ToGeneric(Space::Global),
                Op::FromGeneric(Space::Param) => Op::FromGeneric(Space::Global),
                Op::Load(access) if access.space == Space::Param || access.read_only => {
                    Op::Load(Access {
                        space: Space::Global,
                        read_only: !is_resident,
                        ..access.clone()
                    })
                }
                _ => return None,
            };
            let types = builder.function.types(&inst.results);
            Some(builder.inst(op, &inst.args, &types))
        });
    }
}
