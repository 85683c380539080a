//! Brings a kernel down to what the planner takes: one function of core operations, in which a
//! thread knows only its rank, and shared and local memory are laid out.

mod lanes;
mod layout;
mod locals;
mod remainders;
mod signs;

use warpnest_check::{LaunchWords, Parameters};
use warpnest_ir::analysis::Geometry;
use warpnest_ir::passes::{flatten, simplify};
use warpnest_ir::{Function, Kernel, Module};

use self::lanes::{choose_lanes, warp_lanes};
use self::layout::Layout;
pub use self::layout::MemoryLayout;
use self::locals::place_locals;
pub use self::remainders::FIRST_LANE;
use self::remainders::group_by_remainder;
use self::signs::drop_signs;
use crate::options::most_blocks;
use crate::plan::shape::Lanes;
use crate::{BlockShape, Error, Instrument, Options};

pub fn prepare(
    mut module: Module,
    options: &Options,
    instrument: Option<Instrument>,
) -> Result<(Function, MemoryLayout, Lanes), Error> {
    flatten(&mut module, options.stack_bytes);
    let isa = warpnest_isa::Options { fuse_multiply_add: options.fuse_multiply_add };
    warpnest_isa::expand(module.body_mut(), isa).map_err(|lack| Error::Unsupported {
        what: format!("`{}`", lack.instruction),
        location: lack.location,
    })?;
    let block = if let BlockShape::Exact(block) = options.shape { Some(block) } else { None };
    if options.optimize {
        let geometry =
            Geometry::new(&module.declaration().kernel.clone().unwrap_or_default(), block);
        drop_signs(module.body_mut(), Geometry { most_blocks: block.map(most_blocks), ..geometry });
    }
    let instrument = instrument.map(|pass| (pass, module.body().clone()));
    let launch_words = options.checks.map_or(LaunchWords::default(), |hidden_distance| {
        let checks =
            warpnest_check::Options { block, parameters: Parameters::AtLaunch, hidden_distance };
        warpnest_check::instrument(&mut module, &checks)
    });
    instrument.as_ref().inspect(|(pass, unchecked)| pass(unchecked, module.body_mut()));
    let mut layout = Layout::new(&module, options.shape);
    layout.sizes.launch_words = launch_words;

    layout.sizes.param_bytes = module.declaration().kernel.as_ref().map_or(0, Kernel::param_bytes);
    layout.sizes.global_count = module.symbols.globals.len() as u32;
    let mut kernel = std::mem::take(module.body_mut());
    kernel.rewrite(|builder, inst| layout.lower(builder, inst, &module));
    simplify(&mut kernel);
    let warp = warp_lanes(options.shape);
    if options.optimize && warp.width > 1 && instrument.is_none() {
        group_by_remainder(&mut kernel, warp);
    }
    let lanes = if instrument.is_some() { warp } else { choose_lanes(&kernel, options) };
    place_locals(&mut kernel, layout.sizes.local_bytes_per_thread, lanes.width, options.optimize);
    simplify(&mut kernel);
    Ok((kernel, layout.sizes, lanes))
}
