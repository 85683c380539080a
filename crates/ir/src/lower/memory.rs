//! Loads, stores, atomics and fences.

use warpnest_ptx::{Instruction, Kind, Operand, Scalar};

use super::operand::Element;
use super::scope::value_type;
use super::{Lowered, Lowering, Result};
use crate::{Access, AtomicOp, Op, Order, Scope, Space, Type, Value};

/// What the modifiers of a memory instruction say.
struct Form {
    access: Access,
    scalar: Scalar,
    atomic: Option<AtomicOp>,
}

impl Form {
    /// `None` if they say more than an [`Access`] can.
    fn of(instruction: &Instruction) -> Option<Self> {
        let scalar = instruction.modifiers.iter().find_map(|name| Scalar::named(name))?;
        if matches!(scalar.kind, Kind::Half | Kind::Pred) || scalar.bits > 64 {
            return None;
        }
        let is_atomic = matches!(instruction.opcode, "atom" | "red");
        let mut access = Access::plain(Space::Generic, scalar.bytes());
        access.order = if is_atomic { Order::Relaxed } else { Order::Weak };
        let (mut atomic, mut hints) = (None, String::new());
        for &name in &instruction.modifiers {
            match name {
                "nc" => access.read_only = true,
                "v2" | "v4" | "v8" => access.elements = name[1..].parse().ok()?,
                "L2::cache_hint" => return None,
                "ca" | "cg" | "cs" | "lu" | "cv" | "wb" | "wt" => hints.extend([".", name]),
                _ if name.starts_with("L1::") || name.starts_with("L2::") => {
                    hints.extend([".", name]);
                }
                _ if let Some(space) = Space::from_modifier(name) => access.space = space,
                _ if let Some(order) = Order::from_modifier(name) => access.order = order,
                _ if let Some(scope) = Scope::from_modifier(name) => access.scope = scope,
                _ if Scalar::named(name).is_some() => {}
                _ => atomic = Some(atomic_op(name, scalar)?),
            }
        }
        access.hints = (!hints.is_empty()).then(|| hints.into());
        let is_whole = access.elements == 1 && scalar.bits >= 16;
        (is_atomic == atomic.is_some() && (is_whole || !is_atomic)).then_some(Self {
            access,
            scalar,
            atomic,
        })
    }
}

fn atomic_op(name: &str, scalar: Scalar) -> Option<AtomicOp> {
    let op = AtomicOp::from_modifier(name, scalar.kind == Kind::Signed)?;
    (op == AtomicOp::Add || scalar.kind != Kind::Float).then_some(op)
}

impl<'a> Lowering<'a> {
    pub(super) fn memory(&mut self, instruction: &'a Instruction<'a>) -> Result<Lowered> {
        let Some(form) = Form::of(instruction) else { return Ok(Lowered::Declined) };
        let operands = instruction.operands.as_slice();
        let (to, place, sources) = match (instruction.opcode, operands) {
            ("st" | "red", [Operand::Address(place), sources @ ..]) => (None, place, sources),
            ("ld" | "ldu" | "atom", [to, Operand::Address(place), sources @ ..]) => {
                (Some(to), place, sources)
            }
            _ => return Err(self.wrong_operands(instruction)),
        };
        let arity = |op| 1 + usize::from(op == AtomicOp::CompareAndSwap);
        match (form.atomic, to, place.as_slice(), sources) {
            (None, Some(to), [place], []) => self.load(form, to, place)?,
            (None, None, [place], [from]) => self.store(form, place, from)?,
            (Some(op), _, [place], _) if sources.len() == arity(op) => {
                let old = self.atomic(op, form, place, sources)?;
                to.map_or(Ok(()), |to| self.write(to, old))?;
            }
            _ => return Err(self.wrong_operands(instruction)),
        }
        Ok(Lowered::Core)
    }

    fn load(&mut self, form: Form, to: &'a Operand<'a>, place: &Operand<'a>) -> Result {
        let (to, ty) = self.data_operand(&form, to)?;
        let Form { mut access, scalar, .. } = form;
        access.signed = scalar.kind == Kind::Signed && ty.bits() > scalar.bits;
        let values = match self.param_words(place, &access)? {
            Some(field) => self.load_words(&field, &access, ty),
            None => {
                access.space = self.where_params_are(access.space);
                let address = self.address(place, access.space)?;
                self.b.inst(Op::Load(access), &[address], &vec![ty; to.len()]).to_vec()
            }
        };
        self.write_elements(&to, &values, scalar.kind == Kind::Signed)
    }

    fn store(&mut self, form: Form, place: &Operand<'a>, from: &'a Operand<'a>) -> Result {
        let (from, ty) = self.data_operand(&form, from)?;
        let mut access = form.access;
        let mut values = self.read_elements(&from, ty)?;
        if let Some(field) = self.param_words(place, &access)? {
            self.store_words(&field, &access, &values);
            return Ok(());
        }
        access.space = self.where_params_are(access.space);
        if access.space == Space::Param {
            return Err(self.invalid("a kernel cannot write its parameters"));
        }
        values.insert(0, self.address(place, access.space)?);
        self.b.inst(Op::Store(access), &values, &[]);
        Ok(())
    }

    /// The elements that are loaded or stored, and the type that spares them a conversion.
    fn data_operand(
        &mut self,
        form: &Form,
        operand: &'a Operand<'a>,
    ) -> Result<(Vec<Element<'a>>, Type)> {
        let elements = self.elements(operand);
        if elements.len() != usize::from(form.access.elements) {
            return Err(self.invalid("a vector of the wrong length"));
        }
        let own = value_type(form.scalar);
        let all_registers = elements.iter().map(|&element| self.element_type(element));
        let ty = match all_registers.collect::<Option<Vec<_>>>().as_deref() {
            _ if own.is_float() => own,
            Some([ty, ..]) if ty.bits() == form.scalar.bits => *ty,
            Some([ty @ (Type::I32 | Type::I64), ..]) if ty.bits() > own.bits() => *ty,
            _ => own,
        };
        Ok((elements, ty))
    }

    fn atomic(
        &mut self,
        op: AtomicOp,
        form: Form,
        place: &Operand<'a>,
        sources: &[Operand<'a>],
    ) -> Result<Value> {
        if form.access.space == Space::Param {
            return Err(self.invalid("parameters take no atomic operations"));
        }
        let ty = value_type(form.scalar);
        let mut args = vec![self.address(place, form.access.space)?];
        for source in sources {
            args.push(self.read_as(source, ty)?);
        }
        Ok(self.b.value(Op::Atomic(op, form.access), &args, ty))
    }

    pub(super) fn fence(&mut self, instruction: &Instruction) -> Lowered {
        let (mut order, mut scope) = (Order::AcquireRelease, None);
        if instruction.opcode == "membar" {
            order = Order::Sequential;
        }
        for &name in &instruction.modifiers {
            match (Order::from_modifier(name), Scope::from_modifier(name)) {
                (Some(named), _) => order = named,
                (_, Some(named)) => scope = Some(named),
                _ => return Lowered::Declined,
            }
        }
        let Some(scope) = scope else { return Lowered::Declined };
        self.b.inst(Op::Fence(order, scope), &[], &[]);
        Lowered::Core
    }
}
