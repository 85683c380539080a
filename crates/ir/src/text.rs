//! The IR as text, for people and for tests. It is not read back.
//!
//! Values and blocks are numbered in the order that they are printed, so the text depends only on
//! what is reachable. `{:#}` adds source positions.

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;

use crate::{
    Access, Block, Edge, FloatOp, Function, InstData, Location, Module, Op, Order, Symbols,
    Terminator, Type, Value, ValueDef,
};

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&snake_case(self))
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Text::new(self, None).write(f)
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (&id, function) in &self.functions {
            let kind = if id == self.kernel { "kernel" } else { "function" };
            writeln!(f, "{kind} {}", self.symbols.functions[id].name)?;
            Text::new(function, Some(&self.symbols)).write(f)?;
        }
        Ok(())
    }
}

/// `BlockIdx(X)` as `block_idx.x`.
fn snake_case(name: &dyn fmt::Debug) -> String {
    let mut text = String::new();
    for letter in format!("{name:?}").replace(')', "").replace('(', ".").chars() {
        if letter.is_uppercase() && text.ends_with(char::is_alphanumeric) {
            text.push('_');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}

fn access_text(access: &Access) -> String {
    let sign = if access.signed { 's' } else { 'b' };
    let mut text = format!("{}.{sign}{}", snake_case(&access.space), 8 * access.element_bytes);
    if access.order != Order::Weak {
        text += &format!(".{}.{}", access.order.ptx_name(), access.scope.ptx_name());
    }
    text + if access.read_only { ".nc" } else { "" } + access.hints.as_deref().unwrap_or("")
}

struct Text<'f> {
    function: &'f Function,
    symbols: Option<&'f Symbols>,
    order: Vec<Block>,
    blocks: FxHashMap<Block, usize>,
    values: FxHashMap<Value, usize>,
}

impl<'f> Text<'f> {
    fn new(function: &'f Function, symbols: Option<&'f Symbols>) -> Self {
        let order = function.reverse_postorder();
        let defined = order.iter().flat_map(|&block| {
            let data = &function.blocks[block];
            let results = data.insts.iter().flat_map(|&inst| &function.insts[inst].results);
            data.params.iter().chain(results).copied()
        });
        let (blocks, values) =
            (order.iter().copied().zip(0..).collect(), defined.zip(0..).collect());
        Self { function, symbols, order, blocks, values }
    }

    fn write(&self, f: &mut Formatter) -> fmt::Result {
        for (id, local) in &self.function.locals {
            writeln!(f, "  {id}: {} bytes, aligned to {}", local.bytes, local.align)?;
        }
        for &block in &self.order {
            let data = &self.function.blocks[block];
            let cold = if data.cold { " cold" } else { "" };
            let no_unroll = if data.no_unroll { " no_unroll" } else { "" };
            let params = parenthesized(self.definitions(&data.params));
            writeln!(f, "block{}{params}:{cold}{no_unroll}", self.blocks[&block])?;
            for &inst in &data.insts {
                let inst = &self.function.insts[inst];
                write_line(f, &self.instruction(inst), &inst.location)?;
            }
            write_line(f, &self.terminator(&data.terminator), &data.location)?;
        }
        Ok(())
    }

    fn value(&self, value: Value) -> String {
        match (self.function.def(value), self.function.ty(value)) {
            (ValueDef::Undef, _) => "undef".to_owned(),
            (ValueDef::Const(bits), Type::Pred) => (bits != 0).to_string(),
            (ValueDef::Const(bits), Type::F32) => format!("{:?}", f32::from_bits(bits as u32)),
            (ValueDef::Const(bits), Type::F64) => format!("{:?}", f64::from_bits(bits)),
            (ValueDef::Const(bits), ty) => ty.signed(bits).to_string(),
            _ => self.values.get(&value).map_or(format!("missing_{value}"), |n| format!("v{n}")),
        }
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn definitions(&self, values: &[Value]) -> String {
        let typed = |&value: &Value| format!("{}: {}", self.value(value), self.function.ty(value));
        values.iter().map(typed).collect::<Vec<_>>().join(", ")
    }

    fn instruction(&self, inst: &InstData) -> String {
        let call = match &inst.op {
            Op::Native(native) => {
                let name = |value| self.value(value);
                format!("native {}", native.display(&inst.args, &inst.results, &name))
            }
            op => format!("{} {}", self.op(op), self.list(&inst.args)),
        };
        match inst.results.as_slice() {
            [] => call,
            results => format!("{} = {call}", self.definitions(results)),
        }
    }

    fn op(&self, op: &Op) -> String {
        let function =
            |id| self.symbols.map_or(format!("{id}"), |all| all.functions[id].name.clone());
        let global = |id| self.symbols.map_or(format!("{id}"), |all| all.globals[id].name.clone());
        let fusing = |name: &str, fusable| name.to_owned() + if fusable { ".fusable" } else { "" };
        match op {
            Op::Int(op) => snake_case(op),
            Op::Float(FloatOp::Add { fusable }) => fusing("float.add", *fusable),
            Op::Float(FloatOp::Sub { fusable }) => fusing("float.sub", *fusable),
            Op::Float(FloatOp::Mul { fusable }) => fusing("float.mul", *fusable),
            Op::Special(register) => snake_case(register),
            Op::GlobalAddress(id) => format!("address {}", global(*id)),
            Op::FunctionAddress(id) => format!("address {}", function(*id)),
            Op::LocalAddress(id) => format!("address {id}"),
            Op::ParamAddress(index) => format!("address param{index}"),
            Op::Load(access) => format!("load.{}", access_text(access)),
            Op::Store(access) => format!("store.{}", access_text(access)),
            Op::Atomic(op, access) => format!("atomic.{}.{}", snake_case(op), access_text(access)),
            Op::Fence(order, scope) => format!("fence.{}.{}", order.ptx_name(), scope.ptx_name()),
            Op::Call(id) => format!("call {}", function(*id)),
            Op::CallIndirect(_) => "call_indirect".to_owned(),
            Op::Runtime(call) => format!("runtime {}", call.name),
            other => snake_case(other),
        }
    }

    fn edge(&self, edge: &Edge) -> String {
        format!("block{}{}", self.blocks[&edge.to], parenthesized(self.list(&edge.args)))
    }

    fn terminator(&self, terminator: &Terminator) -> String {
        match terminator {
            Terminator::Jump(edge) => format!("jump {}", self.edge(edge)),
            Terminator::Branch(condition, [yes, no]) => {
                format!("branch {}, {}, {}", self.value(*condition), self.edge(yes), self.edge(no))
            }
            Terminator::Return(values) => format!("return {}", self.list(values)),
            other => snake_case(other),
        }
    }
}

fn parenthesized(list: String) -> String {
    if list.is_empty() { list } else { format!("({list})") }
}

fn write_line(f: &mut Formatter, text: &str, location: &Location) -> fmt::Result {
    write!(f, "  {}", text.trim_end())?;
    if f.alternate() {
        for position in location.iter().flat_map(|position| position.chain()) {
            write!(f, "  @{}:{}:{}", position.file, position.line, position.column)?;
        }
    }
    writeln!(f)
}
