//! Generated code rounds to nearest and keeps denormals, whatever the program has set for its own
//! threads with `fesetround` or `-ffast-math`. Workers inherit such settings.

use std::arch::asm;

/// MXCSR with every exception masked, rounding to nearest, and no flushing.
const IEEE: u32 = 0x1f80;
const STATUS_FLAGS: u32 = 0x3f;

/// Puts the thread's own mode back when dropped.
pub struct IeeeMode(u32);

impl IeeeMode {
    /// `None` if the mode is right already.
    #[inline]
    pub fn enter() -> Option<Self> {
        let mut own = 0u32;
        // SAFETY: it writes four bytes.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut own, options(nostack)) };
        (own & !STATUS_FLAGS != IEEE).then(|| {
            set(IEEE);
            Self(own)
        })
    }
}

impl Drop for IeeeMode {
    fn drop(&mut self) {
        set(self.0);
    }
}

fn set(mode: u32) {
    // SAFETY: the mode is the one that Rust assumes, or the one that the thread had.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &mode, options(nostack, readonly)) };
}
