//! Random kernels that are free of races, and so have one right result.

use proptest::prelude::*;
use warpnest_ir::{Axis, IntCompare, IntOp, Special};

pub const VARIABLES: usize = 4;
/// Words of input, and of each thread's local array. Both are powers of two.
pub const INPUTS: u32 = 4096;
pub const LOCALS: u32 = 4;

#[derive(Clone, Debug)]
pub enum Expr {
    Const(u32),
    Variable(usize),
    Special(Special),
    Binary(IntOp, Box<Expr>, Box<Expr>),
    Select(Box<Test>, Box<Expr>, Box<Expr>),
    /// Widens, multiplies, and folds the halves together, to show any wrap inside a vector.
    Widened {
        value: Box<Expr>,
        signed: bool,
        factor: u64,
    },
    /// The input at this index, if there is one; otherwise 7. `words` is 1, 2 or 4, summed.
    Input {
        index: Box<Expr>,
        words: u32,
    },
    Local(Box<Expr>),
    /// A recursive function of the value's low bits.
    Recursive(Box<Expr>),
}

#[derive(Clone, Debug)]
pub struct Test(pub IntCompare, pub Expr, pub Expr);

#[derive(Clone, Debug)]
pub enum Statement {
    Assign(usize, Expr),
    SetLocal(Expr, Expr),
    If(Test, Vec<Statement>, Vec<Statement>),
    /// Runs `count % 4` times, counting in the variable.
    Loop {
        counter: usize,
        count: Expr,
        body: Vec<Statement>,
    },
    /// Sums `count % 16` inputs from `start` on, 32 apart, in a loop that is unrolled as nvcc does it.
    Sum {
        into: usize,
        start: Expr,
        count: Expr,
    },
    BreakIf(Test),
    ContinueIf(Test),
    ExitIf(Test),
    /// A cycle of two blocks, entered at either.
    Tangle(Test, usize),
    /// Adds to a global total, atomically or under a spin lock.
    Accumulate {
        value: Expr,
        locked: bool,
    },
    /// The rest must be reached by all living threads at once.
    Exchange {
        into: usize,
        value: Expr,
        source: Expr,
    },
    Count(usize, Test),
    Shuffle {
        into: usize,
        value: Expr,
        lane: Expr,
    },
    Ballot(usize, Test),
    /// Runs `count` times, which the compiler can tell is uniform only if it is not `hidden`.
    Together {
        count: u32,
        hidden: bool,
        body: Vec<Statement>,
    },
}

fn expr() -> BoxedStrategy<Expr> {
    use IntOp::*;
    use proptest::sample::select;
    let constant = || {
        select(vec![0, 1, 2, 3, 4, 5, 8, 16, 31, 32, 64, 100, 0x7fff_fff0, 0xffff_fff0, u32::MAX])
            .prop_map(Expr::Const)
    };
    let specials = vec![
        Special::ThreadRank,
        Special::ThreadIdx(Axis::X),
        Special::ThreadIdx(Axis::X),
        Special::ThreadIdx(Axis::Y),
        Special::Lane,
        Special::BlockIdx(Axis::X),
        Special::BlockDim(Axis::X),
    ];
    let leaf = prop_oneof![1 => constant(), 2 => (0..VARIABLES).prop_map(Expr::Variable), 2 => select(specials).prop_map(Expr::Special)];
    leaf.prop_recursive(3, 8, 2, move |inner| {
        let ops = || select(vec![Add, Add, Add, Sub, Mul, And, Or, Xor, Xor, Shl, ShrS, ShrU, DivU, DivS, RemU, RemS, MinS, MaxU, MulHiU]);
        let binary = |(op, a, b)| Expr::Binary(op, Box::new(a), Box::new(b));
        let boxed = || inner.clone().prop_map(Box::new);
        prop_oneof![
            12 => (ops(), inner.clone(), constant()).prop_map(binary),
            8 => (ops(), inner.clone(), inner.clone()).prop_map(binary),
            2 => (test_of(inner.clone()), boxed(), boxed()).prop_map(|(test, a, b)| Expr::Select(test.into(), a, b)),
            4 => (boxed(), any::<bool>(), select(vec![1, 4, u64::MAX])).prop_map(|(value, signed, factor)| Expr::Widened { value, signed, factor }),
            6 => (boxed(), select(vec![1, 1, 2, 4])).prop_map(|(index, words)| Expr::Input { index, words }),
            1 => boxed().prop_map(Expr::Local),
        ]
    })
    .boxed()
}

fn test_of(expr: BoxedStrategy<Expr>) -> impl Strategy<Value = Test> {
    use IntCompare::*;
    let how = proptest::sample::select(vec![Eq, Ne, LtS, LeS, GtS, GeS, LtU, LeU, GtU, GeU]);
    (how, expr.clone(), expr).prop_map(|(how, a, b)| Test(how, a, b))
}

/// Statements that threads may run apart. With `wild`, also those that need the scheduler.
fn free_statement(wild: bool) -> BoxedStrategy<Statement> {
    let (test, rare) = (|| test_of(expr()), u32::from(wild));
    let leaf = prop_oneof![
            16 => (0..VARIABLES, expr()).prop_map(|(into, value)| Statement::Assign(into, value)),
            2 => (expr(), expr()).prop_map(|(index, value)| Statement::SetLocal(index, value)),
            2 => (0..VARIABLES, expr(), expr()).prop_map(|(into, start, count)| Statement::Sum { into, start, count }),
    3 => test().prop_map(Statement::BreakIf),
            2 => test().prop_map(Statement::ContinueIf),
            1 => test().prop_map(Statement::ExitIf),
            2 => (expr(), 0..=rare).prop_map(|(value, locked)| Statement::Accumulate { value, locked: locked == 1 }),
            rare => (test(), 0..VARIABLES).prop_map(|(test, variable)| Statement::Tangle(test, variable)),
            rare => (0..VARIABLES, expr()).prop_map(|(into, value)| Statement::Assign(into, Expr::Recursive(value.into()))),
        ];
    leaf.prop_recursive(3, 12, 3, move |inner| {
        let body = || prop::collection::vec(inner.clone(), 0..4);
        prop_oneof![
            (test(), body(), body()).prop_map(|(test, yes, no)| Statement::If(test, yes, no)),
            (0..VARIABLES, expr(), body()).prop_map(|(counter, count, body)| Statement::Loop {
                counter,
                count,
                body
            }),
        ]
    })
    .boxed()
}

pub fn kernel(wild: bool) -> impl Strategy<Value = Vec<Statement>> {
    let leaf = prop_oneof![
        8 => free_statement(wild),
        3 => (0..VARIABLES, expr(), expr()).prop_map(|(into, value, source)| Statement::Exchange { into, value, source }),
        1 => (0..VARIABLES, test_of(expr())).prop_map(|(into, test)| Statement::Count(into, test)),
        1 => (0..VARIABLES, expr(), expr()).prop_map(|(into, value, lane)| Statement::Shuffle { into, value, lane }),
        1 => (0..VARIABLES, test_of(expr())).prop_map(|(into, test)| Statement::Ballot(into, test)),
    ];
    let statement = leaf.prop_recursive(2, 6, 3, move |inner| {
        (0..4u32, any::<bool>(), prop::collection::vec(inner, 1..4)).prop_map(
            move |(count, hidden, body)| Statement::Together {
                count,
                hidden: hidden && wild,
                body,
            },
        )
    });
    prop::collection::vec(statement, 1..6)
}
