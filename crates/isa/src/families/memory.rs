//! What the instructions that touch memory share: addresses, orders and atomic updates.

use warpnest_ir::{Access, AtomicOp, Op, Operand, Order, Scope, Space, Type};

use crate::instruction::Instruction;
use crate::term::Term;

/// An address, and how it is accessed.
#[derive(Clone, Copy)]
pub(super) struct Place<'e> {
    pub address: Term<'e>,
    pub space: Space,
    pub order: Order,
    pub scope: Scope,
}

/// The state spaces that the instruction names, in order.
pub(super) fn spaces(instruction: &Instruction) -> Vec<Space> {
    // A cluster's shared memory is that of its only block.
    instruction.parsed(|modifier| Space::from_modifier(modifier.trim_end_matches("::cluster")))
}

pub(super) fn ignore_cache_hints(instruction: &Instruction) {
    const OPERATORS: [&str; 9] = ["ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "mmio"];
    instruction.ignore(|own| {
        own.starts_with("L1::") || own.starts_with("L2::") || OPERATORS.contains(&own)
    });
}

/// The operands show a vector's length.
pub(super) fn ignore_vector_length(instruction: &Instruction) {
    instruction.ignore(|modifier| matches!(modifier, "v2" | "v4" | "v8"));
}

impl<'e> Place<'e> {
    /// The address operand with this index, for weak accesses.
    pub fn weak(instruction: &Instruction<'e>, index: usize, space: Space) -> Option<Self> {
        let Operand::Address(parts) = instruction.operand(index)? else { return None };
        let address = match &parts[..] {
            &[Operand::Arg(index)] if space == Space::Shared => instruction.argument(index)?,
            [address] => instruction.read(address, Type::I64)?,
            _ => return None,
        };
        Some(Self { address, space, order: Order::Weak, scope: Scope::Device })
    }

    /// The address operand with this index, in the space, order and scope that the modifiers name.
    pub fn ordered(
        instruction: &Instruction<'e>,
        index: usize,
        (order, scope): (Order, Scope),
    ) -> Option<Self> {
        let space = spaces(instruction).first().copied().unwrap_or(Space::Generic);
        Some(Self {
            order: instruction.parsed(Order::from_modifier).pop().unwrap_or(order),
            scope: instruction.parsed(Scope::from_modifier).pop().unwrap_or(scope),
            ..Self::weak(instruction, index, space)?
        })
    }

    pub fn offset(self, bytes: Term<'e>) -> Self {
        Self { address: self.address + bytes.to(self.address.ty()), ..self }
    }

    fn access(self, element_bytes: u32, elements: usize) -> Access {
        let plain = Access::plain(self.space, element_bytes);
        Access { elements: elements as u8, order: self.order, scope: self.scope, ..plain }
    }

    /// One access to `count` elements of `bytes` each.
    pub fn load(self, bytes: u32, count: usize) -> Vec<Term<'e>> {
        let types = vec![Type::int(bytes * 8); count];
        self.address.emitter.inst(Op::Load(self.access(bytes, count)), &[self.address], &types)
    }

    pub fn store(self, bytes: u32, elements: &[Term<'e>]) {
        let args = [&[self.address], elements].concat();
        self.address.emitter.inst(Op::Store(self.access(bytes, elements.len())), &args, &[]);
    }

    pub fn atomic(self, op: AtomicOp, operands: &[Term<'e>]) -> Term<'e> {
        let (args, ty) = ([&[self.address], operands].concat(), operands[0].ty());
        self.address.emitter.op(Op::Atomic(op, self.access(ty.bytes(), 1)), &args, ty)
    }

    /// Atomically replaces an integer by `change` of it, and gives the old one.
    pub fn update(self, ty: Type, change: impl FnOnce(Term<'e>) -> Term<'e>) -> Term<'e> {
        let guess = Self { order: Order::Relaxed, ..self }.load(ty.bytes(), 1)[0];
        self.address.emitter.repeat(guess, |expected| {
            let found = self.atomic(AtomicOp::CompareAndSwap, &[expected, change(expected)]);
            (found, found.differs(expected))
        })
    }
}
