//! Gives single-precision NaNs the bits that a GPU gives them, where those bits can be seen.
//!
//! On a GPU every NaN that `F32` arithmetic produces is `0x7fffffff`; a CPU keeps signs and
//! payloads. Arithmetic itself cannot tell, so a result stays *raw* until something reads its bits.
//! Double-precision NaNs behave alike on both.

use rustc_hash::{FxHashMap, FxHashSet};
use warpnest_ir::{
    AtomicOp, Builder, Cast, FloatCompare, FloatOp, Function, InstData, IntCompare, IntOp, Op,
    Type, Value, ValueDef,
};

use crate::families::is_float_arithmetic;

pub(crate) const CANONICAL: u64 = 0x7fff_ffff;

/// For each selection and block parameter of type `F32`, the values that it may take.
type Merges = FxHashMap<Value, Vec<Value>>;

pub(crate) fn canonicalize_nans(function: &mut Function) {
    let merges = merges(function);
    let mixed = mixed_merges(function, &merges);
    let is_raw = |function: &Function, value: Value| match merges.contains_key(&value) {
        true => !mixed.contains(&value),
        false => is_arithmetic_result(function, value),
    };
    let seen = seen_merges(function, &merges, &mixed);
    let fix = |builder: &mut Builder, value: Value| {
        if is_raw(builder.function, value) { canonical(builder, value) } else { value }
    };
    for block in function.reverse_postorder() {
        let insts = std::mem::take(&mut function.blocks[block].insts);
        let mut builder = Builder::new(function, block);
        for inst in insts {
            let data = builder.function.insts[inst].clone();
            builder.location = data.location.clone();
            if data.op == Op::Cast(Cast::FloatToHalf) {
                // Whatever NaN goes in, the canonical one of 16 bits comes out.
                builder.function.insts[inst].args[0] = canonical(&mut builder, data.args[0]);
            } else if reads_bits(&data) || data.results.iter().any(|result| seen.contains(result)) {
                let args = data.args.iter().map(|&arg| fix(&mut builder, arg)).collect();
                builder.function.insts[inst].args = args;
            }
            builder.place(inst);
        }
        let mut terminator = builder.function.blocks[block].terminator.clone();
        for edge in terminator.edges_mut() {
            for (index, arg) in edge.args.iter_mut().enumerate() {
                if seen.contains(&builder.function.blocks[edge.to].params[index]) {
                    *arg = fix(&mut builder, *arg);
                }
            }
        }
        function.blocks[block].terminator = terminator;
    }
}

fn canonical(builder: &mut Builder, value: Value) -> Value {
    let is_root = builder.function.producer(value).is_some_and(|data| match &data.op {
        Op::Native(native) => native.opcode == "sqrt",
        op => *op == Op::Float(FloatOp::Sqrt),
    });
    let is_nan = if is_root {
        // A back end that sees a NaN replace a root's own NaN drops the replacement.
        let bits = builder.cast(Cast::Bits, value, Type::I32);
        let unsigned = builder.int_const(IntOp::Shl, bits, 1);
        builder.compare_const(IntCompare::GtU, unsigned, u64::from(f32::INFINITY.to_bits()) << 1)
    } else {
        builder.float_compare(FloatCompare::Nan, value, value)
    };
    let canonical = builder.constant(Type::F32, CANONICAL);
    builder.select(is_nan, canonical, value)
}

/// Whether an instruction that gives an `F32` makes a NaN of its own, as opposed to passing one on.
fn is_arithmetic(op: &Op) -> bool {
    match op {
        Op::Float(_) | Op::Cast(Cast::HalfToFloat) => true,
        Op::Native(native) if native.opcode == "cvt" => !native.has("f64") && !native.has("bf16"),
        Op::Native(native) => is_float_arithmetic(native),
        _ => false,
    }
}

fn is_arithmetic_result(function: &Function, value: Value) -> bool {
    function.ty(value) == Type::F32
        && function.producer(value).is_some_and(|data| is_arithmetic(&data.op))
}

fn reads_bits(data: &InstData) -> bool {
    match &data.op {
        Op::Select | Op::FloatCompare(_) | Op::Atomic(AtomicOp::Add, _) => false,
        Op::Cast(Cast::FloatToSigned | Cast::FloatToUnsigned | Cast::FloatToHalf) => false,
        Op::Native(native) if native.opcode == "setp" => false,
        op => !is_arithmetic(op),
    }
}

fn merges(function: &Function) -> Merges {
    let mut merges = Merges::default();
    let mut add = |merge: Value, input: Value| {
        if function.ty(merge) == Type::F32 {
            merges.entry(merge).or_default().push(input);
        }
    };
    for block in function.reverse_postorder() {
        let data = &function.blocks[block];
        for select in data.insts.iter().map(|&inst| &function.insts[inst]) {
            if select.op == Op::Select {
                select.args[1..].iter().for_each(|&input| add(select.results[0], input));
            }
        }
        for edge in data.terminator.edges() {
            let params = &function.blocks[edge.to].params;
            params.iter().zip(&edge.args).for_each(|(&param, &input)| add(param, input));
        }
    }
    merges
}

/// All that can be reached from `starts`.
fn closure(starts: Vec<Value>, next: impl Fn(Value) -> Vec<Value>) -> FxHashSet<Value> {
    let (mut reached, mut pending) = (FxHashSet::default(), starts);
    while let Some(value) = pending.pop() {
        if reached.insert(value) {
            pending.extend(next(value));
        }
    }
    reached
}

/// The merges that may carry a NaN whose bits must be kept, such as one that was loaded.
fn mixed_merges(function: &Function, merges: &Merges) -> FxHashSet<Value> {
    let must_be_kept = |input: Value| match function.def(input) {
        ValueDef::Const(bits) => f32::from_bits(bits as u32).is_nan() && bits != CANONICAL,
        ValueDef::Undef => false,
        _ => !merges.contains_key(&input) && !is_arithmetic_result(function, input),
    };
    let mut users = Merges::default();
    let mut starts = Vec::new();
    for (&merge, inputs) in merges {
        inputs.iter().for_each(|&input| users.entry(input).or_default().push(merge));
        starts.extend(inputs.iter().any(|&input| must_be_kept(input)).then_some(merge));
    }
    closure(starts, |merge| users.get(&merge).cloned().unwrap_or_default())
}

/// The mixed merges whose bits are read. Their raw inputs must be fixed on the way in.
fn seen_merges(function: &Function, merges: &Merges, mixed: &FxHashSet<Value>) -> FxHashSet<Value> {
    let only_mixed = |values: &[Value]| -> Vec<Value> {
        values.iter().copied().filter(|value| mixed.contains(value)).collect()
    };
    let readers = function.instructions().map(|(_, inst)| &function.insts[inst]);
    let starts = readers.filter(|data| reads_bits(data)).flat_map(|data| only_mixed(&data.args));
    closure(starts.collect(), |merge| only_mixed(&merges[&merge]))
}
