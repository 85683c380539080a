//! One box of texels in this process's memory, and the only reads of it.

use half::f16;
use warpnest_runtime::{Component, Source, TexelFormat};

pub struct Level {
    start: u64,
    /// How far above their addresses the bytes lie.
    distance: u64,
    /// Texels along each axis; the third may count layers.
    pub counts: [i32; 3],
    row_pitch: u64,
    slice_pitch: u64,
    pub format: TexelFormat,
}

impl Level {
    /// The levels of a source whose bytes lie `distance` above its addresses.
    pub fn all(source: &Source, distance: u64) -> Vec<Self> {
        let format = source.format();
        let level = |address: u64, counts: [u64; 3], row_pitch: u64| Self {
            start: address,
            distance,
            counts: counts.map(|count| count as i32),
            row_pitch,
            slice_pitch: row_pitch * counts[1],
            format,
        };
        match *source {
            Source::Array(array) => array
                .each_level()
                .map(|own| level(own.address, own.counts(), own.row_pitch()))
                .collect(),
            Source::Linear { address, bytes, .. } => {
                vec![level(address, [bytes / format.bytes(), 1, 1], bytes)]
            }
            Source::Pitched { address, width, height, pitch, .. } => {
                vec![level(address, [width, height, 1], pitch)]
            }
        }
    }

    /// The address that device code would use; `None` outside the box.
    #[inline(always)]
    pub fn address(&self, index: [i32; 3]) -> Option<u64> {
        let is_inside = (0..3).all(|axis| (index[axis] as u32) < self.counts[axis] as u32);
        is_inside.then(|| {
            let [x, y, z] = index.map(|own| own as u64);
            self.start + x * self.format.bytes() + y * self.row_pitch + z * self.slice_pitch
        })
    }

    /// Each channel as an extended integer or the bits of an `f32`; zero for those that it lacks.
    #[inline(always)]
    pub fn read(&self, index: [i32; 3]) -> Option<[u32; 4]> {
        let address = self.address(index)? + self.distance;
        // SAFETY: the texel is in the box, which the runtime found within one allocation, and the
        // type has the component's size. Device memory stays mapped when it is freed.
        Some(unsafe {
            match self.format.component {
                Component::U8 => self.channels::<u8>(address, u32::from),
                Component::U16 => self.channels::<u16>(address, u32::from),
                Component::S8 => self.channels(address, |own: i8| own as u32),
                Component::S16 => self.channels(address, |own: i16| own as u32),
                Component::F16 => self.channels(address, |own: f16| own.to_f32().to_bits()),
                Component::U32 | Component::S32 | Component::F32 => {
                    self.channels(address, |own| own)
                }
            }
        })
    }

    /// # Safety
    /// A texel whose channels have the type `T` lies at `address`.
    #[inline(always)]
    unsafe fn channels<T>(&self, address: u64, widen: impl Fn(T) -> u32) -> [u32; 4] {
        let first = address as *const T;
        // SAFETY: the caller's promise.
        let channel = |index| widen(unsafe { first.add(index).read_unaligned() });
        std::array::from_fn(
            |index| if index < self.format.channels as usize { channel(index) } else { 0 },
        )
    }
}
