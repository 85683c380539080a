//! Chooses how many threads run as one vector.

use warpnest_ir::Function;

use super::shape::Lanes;
use crate::{BlockShape, Options};

const WARP: u32 = 32;
/// With more rows than this, scalar code for each costs more than it saves.
const MOST_ROWS: u32 = 4;

pub fn choose(_kernel: &Function, options: &Options) -> Lanes {
    let width =
        options.shape.threads().map_or(WARP, |threads| threads.next_power_of_two().min(WARP));
    let row = match options.shape {
        BlockShape::Exact([x, y, z]) if y * z > 1 => width.min(1 << x.trailing_zeros()),
        _ => width,
    };
    Lanes { width, row: if width / row > MOST_ROWS { width } else { row } }
}
