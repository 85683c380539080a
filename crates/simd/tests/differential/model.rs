//! What a kernel computes, worked out one statement at a time for the threads that reach it.

use warpnest_ir::{Axis, IntCompare, Special, Type};

use crate::kernel::{Expr, INPUTS, LOCALS, Statement, Test, VARIABLES};

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Running,
    Breaking,
    Continuing,
    Exited,
}

#[derive(Clone)]
struct Thread {
    variables: [u32; VARIABLES],
    locals: [u32; LOCALS as usize],
    flow: Flow,
}

pub struct Model<'a> {
    shape: [u32; 3],
    block: u32,
    inputs: &'a [u32],
    threads: Vec<Thread>,
    shared: Vec<u32>,
    total: u32,
}

/// Each thread's variables when it ends, and what the block adds to the total.
pub fn run(kernel: &[Statement], shape: [u32; 3], block: u32, inputs: &[u32]) -> (Vec<u32>, u32) {
    let count = shape.iter().product::<u32>() as usize;
    let thread =
        |rank| Thread { variables: [rank as u32, 1, 2, 3], locals: [0; _], flow: Flow::Running };
    let mut model = Model {
        shape,
        block,
        inputs,
        threads: (0..count).map(thread).collect(),
        shared: vec![0; count],
        total: 0,
    };
    model.run_all(kernel, &(0..count).collect::<Vec<_>>(), false);
    (model.threads.iter().flat_map(|thread| thread.variables).collect(), model.total)
}

pub fn recursive(n: u32) -> u32 {
    if n < 2 { n + 1 } else { recursive(n - 1) * 3 + recursive(n - 2) + n }
}

impl Model<'_> {
    fn run_all(&mut self, statements: &[Statement], ranks: &[usize], in_loop: bool) {
        for statement in statements {
            let running: Vec<usize> = ranks
                .iter()
                .copied()
                .filter(|&rank| self.threads[rank].flow == Flow::Running)
                .collect();
            self.run(statement, &running, in_loop);
        }
    }

    fn run(&mut self, statement: &Statement, ranks: &[usize], in_loop: bool) {
        let warp_of =
            |rank: usize| ranks.iter().copied().filter(move |other| other / 32 == rank / 32);
        match statement {
            Statement::Assign(into, value) => {
                self.assign(*into, ranks, |this, rank| this.eval(value, rank))
            }
            Statement::SetLocal(index, value) => {
                for &rank in ranks {
                    let (index, value) = (self.eval(index, rank) % LOCALS, self.eval(value, rank));
                    self.threads[rank].locals[index as usize] = value;
                }
            }
            Statement::If(test, yes, no) => {
                let (taken, others): (Vec<usize>, Vec<usize>) =
                    ranks.iter().partition(|&&rank| self.holds(test, rank));
                self.run_all(yes, &taken, in_loop);
                self.run_all(no, &others, in_loop);
            }
            Statement::Loop { counter, count, body } => {
                for &rank in ranks {
                    for round in 0..self.eval(count, rank) % 4 {
                        self.threads[rank].variables[*counter] = round;
                        self.run_all(body, &[rank], true);
                        let flow = self.threads[rank].flow;
                        self.threads[rank].flow =
                            if flow == Flow::Exited { flow } else { Flow::Running };
                        if matches!(flow, Flow::Breaking | Flow::Exited) {
                            break;
                        }
                    }
                }
            }
            Statement::Sum { into, start, count } => self.assign(*into, ranks, |this, rank| {
                let inputs =
                    this.inputs[this.eval(start, rank) as usize % 1024..].iter().step_by(32);
                inputs
                    .take(this.eval(count, rank) as usize % 16)
                    .fold(0, |sum, &input| input.wrapping_add(sum))
            }),
            Statement::BreakIf(_) | Statement::ContinueIf(_) if !in_loop => {}
            Statement::BreakIf(test) => self.divert(test, ranks, Flow::Breaking),
            Statement::ContinueIf(test) => self.divert(test, ranks, Flow::Continuing),
            Statement::ExitIf(test) => self.divert(test, ranks, Flow::Exited),
            Statement::Tangle(test, into) => self.assign(*into, ranks, |this, rank| {
                let mut value = this.threads[rank].variables[*into];
                let mut side = this.holds(test, rank);
                for _ in 0..3 {
                    value = if side { value.wrapping_mul(3) } else { value.wrapping_add(5) };
                    side = !side;
                }
                value
            }),
            Statement::Accumulate { value, .. } => {
                self.total = ranks
                    .iter()
                    .fold(self.total, |total, &rank| total.wrapping_add(self.eval(value, rank)));
            }
            Statement::Exchange { into, value, source } => {
                ranks.iter().for_each(|&rank| self.shared[rank] = self.eval(value, rank));
                self.assign(*into, ranks, |this, rank| {
                    this.shared[this.eval(source, rank) as usize % this.shared.len()]
                });
            }
            Statement::Count(into, test) => {
                self.assign(*into, ranks, |this, _| {
                    ranks.iter().filter(|&&rank| this.holds(test, rank)).count() as u32
                });
            }
            Statement::Shuffle { into, value, lane } => self.assign(*into, ranks, |this, rank| {
                let lane = this.eval(lane, rank) as usize % 32;
                warp_of(rank)
                    .find(|other| other % 32 == lane)
                    .map_or(0, |source| this.eval(value, source))
            }),
            Statement::Ballot(into, test) => self.assign(*into, ranks, |this, rank| {
                warp_of(rank)
                    .filter(|&other| this.holds(test, other))
                    .map(|other| 1 << (other % 32))
                    .sum()
            }),
            Statement::Together { count, body, .. } => {
                (0..*count).for_each(|_| self.run_all(body, ranks, false))
            }
        }
    }

    fn assign(&mut self, into: usize, ranks: &[usize], compute: impl Fn(&Self, usize) -> u32) {
        let values: Vec<u32> = ranks.iter().map(|&rank| compute(self, rank)).collect();
        ranks
            .iter()
            .zip(values)
            .for_each(|(&rank, value)| self.threads[rank].variables[into] = value);
    }

    fn divert(&mut self, test: &Test, ranks: &[usize], flow: Flow) {
        for &rank in ranks {
            if self.holds(test, rank) {
                self.threads[rank].flow = flow;
            }
        }
    }

    fn holds(&self, Test(how, a, b): &Test, rank: usize) -> bool {
        IntCompare::evaluate(*how, Type::I32, self.eval(a, rank).into(), self.eval(b, rank).into())
    }

    fn eval(&self, expr: &Expr, rank: usize) -> u32 {
        let eval = |expr| self.eval(expr, rank);
        match expr {
            Expr::Const(value) => *value,
            Expr::Variable(index) => self.threads[rank].variables[*index],
            Expr::Special(Special::ThreadIdx(Axis::X)) => rank as u32 % self.shape[0],
            Expr::Special(Special::ThreadIdx(_)) => rank as u32 / self.shape[0] % self.shape[1],
            Expr::Special(Special::Lane) => rank as u32 % 32,
            Expr::Special(Special::BlockIdx(_)) => self.block,
            Expr::Special(Special::BlockDim(_)) => self.shape[0],
            Expr::Special(_) => rank as u32,
            Expr::Binary(op, a, b) => op.evaluate(Type::I32, eval(a).into(), eval(b).into()) as u32,
            Expr::Select(test, a, b) => eval(if self.holds(test, rank) { a } else { b }),
            Expr::Widened { value, signed, factor } => {
                let wide = if *signed { eval(value) as i32 as u64 } else { eval(value).into() }
                    .wrapping_mul(*factor);
                (wide as u32).wrapping_add((wide >> 32) as u32)
            }
            Expr::Input { index, words } => match eval(index) {
                index if index < INPUTS / words => self.inputs[(index * words) as usize..]
                    [..*words as usize]
                    .iter()
                    .fold(0u32, |sum, &word| sum.wrapping_mul(3).wrapping_add(word)),
                _ => 7,
            },
            Expr::Local(index) => self.threads[rank].locals[(eval(index) % LOCALS) as usize],
            Expr::Recursive(value) => recursive(eval(value) % 8),
        }
    }
}
