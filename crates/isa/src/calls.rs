//! The runtime calls that expansions make: those that an engine answers, and those that
//! [`evaluate`] does.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime};

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use crate::float::Rounding;

/// `() -> I64`, for the engine: the device address of two zeroed words for a cooperative grid's
/// barrier, or zero in any other grid.
pub const GRID_WORKSPACE: &str = "warpnest_grid_workspace";
/// `() -> I32`, for the engine: the device's number of multiprocessors.
pub const MULTIPROCESSOR_COUNT: &str = "warpnest_multiprocessor_count";

/// The calls on a texture or surface object, for the engine. Each takes the object first. All but
/// `Query` then take a layer, in which a cube counts as six, and three coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextureCall {
    /// Float coordinates, a float mipmap level, and a signed byte of offset for each axis. Gives
    /// four channels.
    Sample,
    /// Likewise, with integers for the coordinates and the level.
    Fetch,
    /// As `Sample`, with a channel in place of the level. Gives that channel of four texels.
    Gather,
    /// A [`TextureProperty`] and a level. Gives an `I32`.
    Query,
    /// Integer coordinates with x in bytes, a size and a [`Boundary`]. Gives the address to
    /// access, or zero for none.
    SurfaceAddress,
}

impl TextureCall {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sample => "warpnest_texture_sample",
            Self::Fetch => "warpnest_texture_fetch",
            Self::Gather => "warpnest_texture_gather",
            Self::Query => "warpnest_texture_query",
            Self::SurfaceAddress => "warpnest_surface_address",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let all = [Self::Sample, Self::Fetch, Self::Gather, Self::Query, Self::SurfaceAddress];
        all.into_iter().find(|call| call.name() == name)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum TextureProperty {
    Width,
    Height,
    Depth,
    Layers,
    Levels,
}

/// What an access outside a surface does.
#[derive(Clone, Copy, Debug)]
pub enum Boundary {
    Trap,
    Clamp,
    Zero,
}

/// `() -> I64`: nanoseconds since 1970, never running backwards.
pub const NANOSECONDS: &str = "warpnest_isa_nanoseconds";
/// `() -> I32`, whether it was held: the lock that makes 128-bit atomic operations exclusive.
pub(crate) const TRY_LOCK: &str = "warpnest_isa_try_lock";
pub(crate) const UNLOCK: &str = "warpnest_isa_unlock";
/// `(rounding: I32, F64, F64, F64) -> F64`
pub(crate) const MULTIPLY_ADD: &str = "warpnest_isa_multiply_add";

/// The function behind a call that needs no engine, to be applied to each lane's arguments. Floats
/// go in and out as their bits.
pub fn evaluate(name: &str) -> Option<fn(args: &[u64]) -> u64> {
    static LOCKED: AtomicBool = AtomicBool::new(false);
    Some(match name {
        TRY_LOCK => |_| LOCKED.swap(true, Ordering::Acquire).into(),
        UNLOCK => |_| LOCKED.swap(false, Ordering::Release).into(),
        NANOSECONDS => |_| nanoseconds(),
        MULTIPLY_ADD => multiply_add,
        _ => return None,
    })
}

fn nanoseconds() -> u64 {
    static START: LazyLock<(SystemTime, Instant)> =
        LazyLock::new(|| (SystemTime::now(), Instant::now()));
    let (date, instant) = *START;
    let since_1970 = date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (since_1970 + instant.elapsed()).as_nanos() as u64
}

fn multiply_add(args: &[u64]) -> u64 {
    let round = match args[0] {
        code if code == Rounding::Zero as u64 => Round::TowardZero,
        code if code == Rounding::Down as u64 => Round::TowardNegative,
        code if code == Rounding::Up as u64 => Round::TowardPositive,
        _ => Round::NearestTiesToEven,
    };
    let [a, b, c] = [1, 2, 3].map(|index| Double::from_bits(args[index].into()));
    a.mul_add_r(b, c, round).value.to_bits() as u64
}
