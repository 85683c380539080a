//! Core operations written as Rust expressions: `(a >> 8) & 0xff` appends two instructions.

use std::cell::RefCell;
use std::ops;

use warpnest_ir::{
    Builder, Cast, Effects, FloatCompare, FloatOp, IntCompare, IntOp, Op, Special, Type, Value,
    Values, Variable,
};

/// A builder that many [`Term`]s can share.
pub(crate) struct Emitter<'e>(RefCell<Builder<'e>>);

/// A value, with the place where operations on it are appended.
#[derive(Clone, Copy)]
pub(crate) struct Term<'e> {
    pub value: Value,
    pub emitter: &'e Emitter<'e>,
}

impl<'e> Emitter<'e> {
    pub fn new(builder: Builder<'e>) -> Self {
        Self(RefCell::new(builder))
    }

    pub fn with<T>(&self, build: impl FnOnce(&mut Builder<'e>) -> T) -> T {
        build(&mut self.0.borrow_mut())
    }

    pub fn term(&'e self, build: impl FnOnce(&mut Builder<'e>) -> Value) -> Term<'e> {
        Term { value: self.with(build), emitter: self }
    }

    pub fn constant(&'e self, ty: Type, bits: u64) -> Term<'e> {
        self.term(|builder| builder.constant(ty, bits))
    }

    pub fn word(&'e self, value: u32) -> Term<'e> {
        self.constant(Type::I32, value.into())
    }

    pub fn special(&'e self, register: Special) -> Term<'e> {
        self.term(|builder| builder.special(register))
    }

    /// Appends an instruction with any number of results.
    pub fn inst(&'e self, op: Op, args: &[Term<'e>], types: &[Type]) -> Vec<Term<'e>> {
        let results = self.with(|builder| builder.inst(op, &values(args), types));
        results.into_iter().map(|value| Term { value, emitter: self }).collect()
    }

    pub fn op(&'e self, op: Op, args: &[Term<'e>], ty: Type) -> Term<'e> {
        self.term(|builder| builder.value(op, &values(args), ty))
    }

    pub fn call(&'e self, name: &str, effects: Effects, args: &[Term<'e>], ty: Type) -> Term<'e> {
        self.term(|builder| builder.runtime(name, effects, &values(args), &[ty])[0])
    }

    pub fn variable(&self, ty: Type) -> Variable {
        self.with(|builder| builder.function.variables.push(ty))
    }

    pub fn get(&'e self, variable: Variable) -> Term<'e> {
        self.term(|builder| builder.get(variable))
    }

    pub fn set(&self, variable: Variable, term: Term<'e>) {
        self.with(|builder| builder.set(variable, term.value));
    }

    /// Builds code that only the threads for which `condition` holds run.
    pub fn when(&self, condition: Term<'e>, body: impl FnOnce()) {
        let [inside, after] = [(); 2].map(|()| self.with(|builder| builder.function.add_block()));
        self.with(|builder| {
            builder.branch(condition.value, inside, after);
            builder.block = inside;
        });
        body();
        self.with(|builder| {
            builder.jump(after, &[]);
            builder.block = after;
        });
    }

    /// Builds a loop that runs at least once. `body` maps the state to the next one and to whether
    /// to go round again. Gives the state with which the last round began.
    pub fn repeat(
        &'e self,
        first: Term<'e>,
        body: impl FnOnce(Term<'e>) -> (Term<'e>, Term<'e>),
    ) -> Term<'e> {
        let [head, after] = [(); 2].map(|()| self.with(|builder| builder.function.add_block()));
        let state = self.term(|builder| {
            builder.jump(head, &[first.value]);
            builder.block = head;
            builder.function.add_param(head, builder.ty(first.value))
        });
        let (next, again) = body(state);
        self.with(|builder| {
            let back = warpnest_ir::Edge { to: head, args: vec![next.value] };
            builder.branch(again.value, back, after);
            builder.block = after;
        });
        state
    }
}

fn values(terms: &[Term]) -> Values {
    terms.iter().map(|term| term.value).collect()
}

/// A term, or a number that takes the type of the term that it is combined with.
pub(crate) trait Operand<'e>: Copy {
    fn beside(self, other: Term<'e>) -> Term<'e>;
}

impl<'e> Operand<'e> for Term<'e> {
    fn beside(self, _: Term<'e>) -> Term<'e> {
        self
    }
}

impl<'e> Operand<'e> for f64 {
    fn beside(self, other: Term<'e>) -> Term<'e> {
        let ty = other.ty();
        let bits = if ty == Type::F32 { (self as f32).to_bits().into() } else { self.to_bits() };
        other.emitter.constant(ty, bits)
    }
}

macro_rules! integer_operands {
    ($($integer:ty),*) => {$(
        impl<'e> Operand<'e> for $integer {
            fn beside(self, other: Term<'e>) -> Term<'e> {
                other.emitter.constant(other.ty(), self as u64)
            }
        }
    )*};
}
integer_operands!(i32, u32, i64, u64);

impl<'e> Term<'e> {
    pub fn ty(self) -> Type {
        self.emitter.with(|builder| builder.ty(self.value))
    }

    pub fn as_constant(self) -> Option<u64> {
        self.emitter.with(|builder| builder.function.as_constant(self.value))
    }

    /// A constant of this term's type.
    pub fn like(self, number: impl Operand<'e>) -> Self {
        number.beside(self)
    }

    pub fn unary(self, op: Op, ty: Type) -> Self {
        self.emitter.op(op, &[self], ty)
    }

    pub fn int(self, op: IntOp, other: impl Operand<'e>) -> Self {
        let is_shift = matches!(op, IntOp::Shl | IntOp::ShrS | IntOp::ShrU);
        let other = other.beside(if is_shift { self.emitter.word(0) } else { self });
        self.emitter.op(Op::Int(op), &[self, other], self.ty())
    }

    /// Applies a float operation of one argument.
    pub fn float(self, op: FloatOp) -> Self {
        self.unary(Op::Float(op), self.ty())
    }

    fn arithmetic(self, int: IntOp, float: FloatOp, other: impl Operand<'e>) -> Self {
        if self.ty().is_float() {
            self.emitter.op(Op::Float(float), &[self, other.beside(self)], self.ty())
        } else {
            self.int(int, other)
        }
    }

    pub fn mul_add(self, factor: impl Operand<'e>, addend: impl Operand<'e>) -> Self {
        let args = [self, factor.beside(self), addend.beside(self)];
        self.emitter.op(Op::Float(FloatOp::Fma), &args, self.ty())
    }

    pub fn abs(self) -> Self {
        let op = if self.ty().is_float() { Op::Float(FloatOp::Abs) } else { Op::Int(IntOp::Abs) };
        self.unary(op, self.ty())
    }

    /// The lesser of two signed integers, or of two floats as [`FloatOp::Min`] has it.
    pub fn min(self, other: impl Operand<'e>) -> Self {
        self.arithmetic(IntOp::MinS, FloatOp::Min, other)
    }

    pub fn max(self, other: impl Operand<'e>) -> Self {
        self.arithmetic(IntOp::MaxS, FloatOp::Max, other)
    }

    pub fn shift_right(self, count: impl Operand<'e>, signed: bool) -> Self {
        self.int(if signed { IntOp::ShrS } else { IntOp::ShrU }, count)
    }

    /// The `bits` bits from `offset` on, extended to this term's width.
    pub fn field(self, offset: u32, bits: u32, signed: bool) -> Self {
        let width = self.ty().bits();
        (self << (width - offset - bits)).shift_right(width - bits, signed)
    }

    /// Takes the bits that `mask` has from `other`.
    pub fn blend(self, other: Self, mask: impl Operand<'e>) -> Self {
        self ^ ((self ^ other) & mask)
    }

    pub fn count_ones(self) -> Self {
        self.unary(Op::Int(IntOp::CountOnes), Type::I32)
    }

    pub fn leading_zeros(self) -> Self {
        self.unary(Op::Int(IntOp::LeadingZeros), Type::I32)
    }

    pub fn compare(self, how: IntCompare, other: impl Operand<'e>) -> Self {
        self.emitter.op(Op::Compare(how), &[self, other.beside(self)], Type::Pred)
    }

    pub fn float_compare(self, how: FloatCompare, other: impl Operand<'e>) -> Self {
        self.emitter.op(Op::FloatCompare(how), &[self, other.beside(self)], Type::Pred)
    }

    fn relation(self, int: IntCompare, float: FloatCompare, other: impl Operand<'e>) -> Self {
        if self.ty().is_float() {
            self.float_compare(float, other)
        } else {
            self.compare(int, other)
        }
    }

    pub fn equals(self, other: impl Operand<'e>) -> Self {
        self.relation(IntCompare::Eq, FloatCompare::Eq, other)
    }

    /// False if either is a NaN.
    pub fn differs(self, other: impl Operand<'e>) -> Self {
        self.relation(IntCompare::Ne, FloatCompare::Ne, other)
    }

    /// Compares signed integers or floats.
    pub fn less(self, other: impl Operand<'e>) -> Self {
        self.relation(IntCompare::LtS, FloatCompare::Lt, other)
    }

    pub fn greater(self, other: impl Operand<'e>) -> Self {
        self.relation(IntCompare::GtS, FloatCompare::Gt, other)
    }

    /// Compares unsigned integers.
    pub fn below(self, other: impl Operand<'e>) -> Self {
        self.compare(IntCompare::LtU, other)
    }

    pub fn is_nan(self) -> Self {
        self.float_compare(FloatCompare::Nan, self)
    }

    /// `other` where `condition` holds, and this term elsewhere.
    pub fn unless(self, condition: Self, other: impl Operand<'e>) -> Self {
        self.emitter.op(Op::Select, &[condition, other.beside(self), self], self.ty())
    }

    pub fn cast(self, how: Cast, ty: Type) -> Self {
        self.emitter.term(|builder| builder.cast(how, self.value, ty))
    }

    /// The low bits as `ty`, extended if they are too few.
    pub fn resize(self, ty: Type, signed: bool) -> Self {
        self.emitter.term(|builder| builder.resize(self.value, ty, signed))
    }

    /// The low bits as `ty`, with zeros if they are too few.
    pub fn to(self, ty: Type) -> Self {
        self.resize(ty, false)
    }

    /// The same bits as an integer.
    pub fn bits(self) -> Self {
        self.to(Type::int(self.ty().bits()))
    }

    /// Only the sign bit, as an integer.
    pub fn sign_bit(self) -> Self {
        self.bits() & (1u64 << (self.ty().bits() - 1))
    }

    /// This float's magnitude with the sign of `other`.
    pub fn copysign(self, other: Self) -> Self {
        self.bits().blend(other.bits(), 1u64 << (self.ty().bits() - 1)).to(self.ty())
    }

    /// The low half and the high half.
    pub fn halves(self) -> [Self; 2] {
        [Op::Low, Op::High].map(|op| self.bits().unary(op, Type::int(self.ty().bits() / 2)))
    }

    /// This term as the low half of an integer twice as wide.
    pub fn pack(self, high: Self) -> Self {
        self.emitter.op(Op::Pack, &[self.bits(), high.bits()], Type::int(self.ty().bits() * 2))
    }
}

macro_rules! operators {
    ($($operator:ident, $method:ident, |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<'e, T: Operand<'e>> ops::$operator<T> for Term<'e> {
            type Output = Self;

            fn $method(self, $b: T) -> Self {
                let $a = self;
                $body
            }
        }
    )*};
}
operators! {
    Add, add, |a, b| a.arithmetic(IntOp::Add, FloatOp::Add { fusable: false }, b);
    Sub, sub, |a, b| a.arithmetic(IntOp::Sub, FloatOp::Sub { fusable: false }, b);
    Mul, mul, |a, b| a.arithmetic(IntOp::Mul, FloatOp::Mul { fusable: false }, b);
    Div, div, |a, b| a.arithmetic(IntOp::DivU, FloatOp::Div, b);
    BitAnd, bitand, |a, b| a.int(IntOp::And, b);
    BitOr, bitor, |a, b| a.int(IntOp::Or, b);
    BitXor, bitxor, |a, b| a.int(IntOp::Xor, b);
    Shl, shl, |a, b| a.int(IntOp::Shl, b);
    Shr, shr, |a, b| a.int(IntOp::ShrU, b);
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.int(IntOp::Xor, -1)
    }
}

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.ty().is_float() { self.float(FloatOp::Neg) } else { self.like(0) - self }
    }
}
