//! CUDA arrays and texture objects, as an engine sees them.
//!
//! An array is an allocation of [`MemoryKind::Array`](crate::MemoryKind), in which texels have the
//! addresses of a dense box, one mipmap level after the other. Copies name them by those addresses,
//! wherever an engine keeps them. The program never gets such an address as a pointer.

use crate::Result;

/// The part of an [`Engine`](crate::Engine) that has textures and surfaces. The runtime has checked
/// the arguments, and destroys an object only when the device is idle.
pub trait Textures {
    /// Tells the shape of an array that was just allocated. Freeing the allocation ends it.
    fn shape_array(&self, array: &Array) -> Result;
    /// Gives the handle that device code uses, which is not zero.
    fn create_texture(&self, source: &Source, sampling: &Sampling) -> Result<u64>;
    fn destroy_texture(&self, texture: u64);
    fn create_surface(&self, array: &Array) -> Result<u64>;
    fn destroy_surface(&self, surface: u64);
}

/// The type of one channel of a texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    U8,
    U16,
    U32,
    S8,
    S16,
    S32,
    F16,
    F32,
}

impl Component {
    pub fn bytes(self) -> u64 {
        match self {
            Self::U8 | Self::S8 => 1,
            Self::U16 | Self::S16 | Self::F16 => 2,
            Self::U32 | Self::S32 | Self::F32 => 4,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelFormat {
    pub component: Component,
    /// 1, 2 or 4.
    pub channels: u32,
}

impl TexelFormat {
    pub fn bytes(self) -> u64 {
        self.component.bytes() * u64::from(self.channels)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array {
    pub address: u64,
    pub format: TexelFormat,
    /// As the program gave it: zero along an axis that the array lacks. The third counts layers or
    /// faces, if there are any.
    pub size: [u64; 3],
    pub flags: u32,
    /// `None` for a plain array, and for one level of a mipmapped array.
    pub levels: Option<u32>,
}

impl Array {
    pub const LAYERED: u32 = 1;
    pub const SURFACE: u32 = 2;
    pub const CUBEMAP: u32 = 4;
    pub const GATHER: u32 = 8;

    /// Whether the third axis picks a layer or a face.
    pub fn has_layers(&self) -> bool {
        self.flags & (Self::LAYERED | Self::CUBEMAP) != 0
    }

    /// The texels along each axis.
    pub fn counts(&self) -> [u64; 3] {
        self.size.map(|count| count.max(1))
    }

    pub fn row_pitch(&self) -> u64 {
        self.size[0] * self.format.bytes()
    }

    pub fn slice_pitch(&self) -> u64 {
        self.row_pitch() * self.counts()[1]
    }

    /// Where the first level ends.
    pub fn end(&self) -> u64 {
        self.address + self.slice_pitch() * self.counts()[2]
    }

    /// Each level as an array of its own. A plain array is its only level.
    pub fn each_level(&self) -> impl Iterator<Item = Self> + use<> {
        let halve = |level: &Self| {
            let [width, height, depth] = level.size.map(|count| (count / 2).max(count.min(1)));
            let size = [width, height, if level.has_layers() { level.size[2] } else { depth }];
            Some(Self { address: level.end(), size, ..*level })
        };
        std::iter::successors(Some(Self { levels: None, ..*self }), halve)
            .take(self.levels.unwrap_or(1) as usize)
    }
}

/// What a texture reads.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Array(Array),
    /// Ordinary memory, which is read by index alone.
    Linear {
        address: u64,
        format: TexelFormat,
        bytes: u64,
    },
    /// Rows in ordinary memory.
    Pitched {
        address: u64,
        format: TexelFormat,
        width: u64,
        height: u64,
        pitch: u64,
    },
}

impl Source {
    pub fn address(&self) -> u64 {
        match *self {
            Self::Array(Array { address, .. })
            | Self::Linear { address, .. }
            | Self::Pitched { address, .. } => address,
        }
    }

    pub fn format(&self) -> TexelFormat {
        match *self {
            Self::Array(Array { format, .. })
            | Self::Linear { format, .. }
            | Self::Pitched { format, .. } => format,
        }
    }
}

/// `cudaTextureDesc`. The driver numbers its modes in the same way.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Sampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    /// 1 if integers are read as fractions of their range.
    pub normalizes_texels: u32,
    pub srgb: u32,
    pub border: [f32; 4],
    pub normalized_coordinates: u32,
    pub max_anisotropy: u32,
    pub level_filter: u32,
    pub level_bias: f32,
    pub least_level: f32,
    pub greatest_level: f32,
    pub exact_trilinear: u32,
    pub seamless_cubemap: u32,
}

impl Sampling {
    pub const WRAP: u32 = 0;
    pub const CLAMP: u32 = 1;
    pub const MIRROR: u32 = 2;
    pub const BORDER: u32 = 3;
    /// Of a filter; zero takes the nearest texel.
    pub const LINEAR: u32 = 1;
}
