//! How far an address may lie from its root, to prove an access to a variable safe.

use warpnest_ir::analysis::Range;
use warpnest_ir::{Function, IntOp, Op, Value};

use crate::provenance::Provenance;

/// Longer sums are not worth following.
const MOST_TERMS: usize = 16;

pub fn offset_range(
    function: &Function,
    provenance: &Provenance,
    mut address: Value,
    root: Value,
    mut range_of: impl FnMut(Value) -> Range,
) -> Option<Range> {
    let mut offset = Range::new(0, 0);
    for _ in 0..MOST_TERMS {
        if address == root {
            return Some(offset);
        }
        let inst = function.producer(address)?;
        let (pointer, other) = provenance.pointer_and_other(inst)?;
        match (&inst.op, other) {
            (Op::Int(op @ (IntOp::Add | IntOp::Sub)), Some(other)) => {
                offset = offset.apply(*op, range_of(other))?
            }
            (Op::Select, _) | (_, Some(_)) => return None,
            (_, None) => {}
        }
        address = pointer;
    }
    None
}
