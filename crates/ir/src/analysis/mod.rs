//! Facts about a function. An analysis changes nothing, and is stale once the function changes.

mod cfg;
mod dominators;
mod in_place;
mod liveness;
mod loops;
mod polling;
mod ranges;

pub use cfg::Cfg;
pub use dominators::Dominators;
pub use in_place::updates_in_place;
pub use liveness::Liveness;
pub use loops::{Loop, LoopId, Loops};
pub use polling::polling_latches;
pub use ranges::{Geometry, Range, Ranges};
