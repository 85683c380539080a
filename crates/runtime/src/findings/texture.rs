//! Faults of texture and surface instructions.

use warpnest_report::{Finding, Kind};

use super::{Trace, sticky_note};
use crate::{Allocation, Error};

#[derive(Clone)]
pub enum TextureFault {
    /// No live texture or surface object has this handle.
    NoObject { handle: u64 },
    /// The object outlived its array or memory, which is named if it is still remembered.
    Freed(Option<Allocation>),
    /// An access to a surface with `cudaBoundaryModeTrap`, by byte, row and slice.
    Outside { asked: [i32; 3], room: [i32; 3] },
    /// An access to a surface, at a byte that is no multiple of its size.
    Misaligned { x: i32, bytes: i32 },
}

const X_IN_BYTES: &str = "a surface's x counts bytes: multiply it by the size of the texel";

impl TextureFault {
    /// The sticky error. `None` if a GPU misses the fault; the instruction then gives zeros.
    pub fn error(&self) -> Option<Error> {
        match self {
            Self::NoObject { handle: 0 } | Self::Freed(_) => None,
            Self::NoObject { .. } | Self::Outside { .. } => Some(Error::ILLEGAL_ADDRESS),
            Self::Misaligned { .. } => Some(Error::MISALIGNED_ADDRESS),
        }
    }

    pub(super) fn explain(&self, trace: &Trace, by: &str) -> Finding {
        let name = &trace.frame.kernel.name;
        let finding = |kind, what: String| {
            trace.finding(kind, format!("`{name}` {what}"), &format!("used {by}"))
        };
        let finding = match self {
            Self::NoObject { handle: 0 } => {
                finding(Kind::NullPointer, "uses a null texture or surface object".into())
            }
            Self::NoObject { handle } => finding(
                Kind::UseAfterFree,
                format!(
                    "uses texture or surface object {handle:#x}, which was destroyed or never created"
                ),
            ),
            Self::Freed(allocation) => {
                let places = allocation.iter().flat_map(|own| {
                    [
                        own.freed.as_ref().and_then(|site| site.place("freed here")),
                        own.made.place("allocated here"),
                    ]
                });
                finding(
                    Kind::UseAfterFree,
                    "uses a texture or surface whose memory was freed".into(),
                )
                .at(places.flatten())
            }
            Self::Outside { asked: [x, y, z], room: [bytes, rows, slices] } => finding(
                Kind::OutOfBounds,
                format!(
                    "accesses ({x}, {y}, {z}) in a surface of {bytes} bytes x {rows} x {slices}"
                ),
            )
            .help("guard the access, or pass `cudaBoundaryModeClamp` or `cudaBoundaryModeZero`"),
            Self::Misaligned { x, bytes } => {
                finding(Kind::Misaligned, format!("accesses {bytes} bytes of a surface at x = {x}"))
                    .help(X_IN_BYTES)
            }
        };
        self.error().map(sticky_note).into_iter().fold(finding, Finding::note)
    }
}
