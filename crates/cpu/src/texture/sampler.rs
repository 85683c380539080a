//! Addressing and filtering, as a GPU's texture unit does them: in fixed point, with eight bits
//! for a position between two texels.

use warpnest_runtime::{Array, Component, Sampling, Source};

use super::level::Level;

const FRACTION_BITS: u32 = 8;
const ONE: i32 = 1 << FRACTION_BITS;
/// A normalized coordinate is cut to 21 bits of fraction before it is scaled.
const NORMALIZED_STEPS: f64 = (1 << 21) as f64;

pub struct Sampler {
    /// Where the program has the texels.
    pub address: u64,
    pub levels: Vec<Level>,
    /// How many coordinates count.
    pub axes: usize,
    sampling: Sampling,
    ranges: Option<Ranges>,
    border: [u32; 4],
}

/// The integers that stand for 1.0, where integers are read as floats.
#[derive(Clone, Copy)]
struct Ranges {
    stored: f32,
    /// The filter works in 16 bits.
    filtered: f32,
}

/// One thread's look-up.
pub struct Request<T> {
    pub layer: u32,
    pub point: [T; 3],
    /// A signed byte for each axis.
    pub offsets: u32,
}

impl<T> Request<T> {
    fn offset(&self, axis: usize) -> i32 {
        ((self.offsets >> (8 * axis)) as i8).into()
    }
}

impl Ranges {
    fn of(component: Component) -> Option<Self> {
        let (stored, filtered) = match component {
            Component::U8 => (u8::MAX.into(), u16::MAX.into()),
            Component::U16 => (u16::MAX.into(), u16::MAX.into()),
            Component::S8 => (i8::MAX.into(), i16::MAX.into()),
            Component::S16 => (i16::MAX.into(), i16::MAX.into()),
            _ => return None,
        };
        Some(Self { stored, filtered })
    }
}

impl Sampler {
    pub fn new(source: &Source, sampling: &Sampling, distance: u64) -> Self {
        let mut sampling = *sampling;
        let axes = match source {
            Source::Array(array) if array.has_layers() => {
                if array.size[1] == 0 {
                    1
                } else {
                    2
                }
            }
            // A plain array of one dimension is a single row, and a filter sees the border beside it.
            Source::Array(array) => {
                if array.size[2] == 0 {
                    2
                } else {
                    3
                }
            }
            Source::Pitched { .. } => 2,
            Source::Linear { .. } => {
                sampling =
                    Sampling { address_modes: [Sampling::BORDER; 3], border: [0.0; 4], ..sampling };
                1
            }
        };
        // These modes need normalized coordinates.
        for mode in
            sampling.address_modes.iter_mut().filter(|_| sampling.normalized_coordinates == 0)
        {
            if matches!(*mode, Sampling::WRAP | Sampling::MIRROR) {
                *mode = Sampling::CLAMP;
            }
        }
        if matches!(source, Source::Array(array) if array.flags & Array::CUBEMAP != 0) {
            sampling.normalized_coordinates = 1;
        }
        let format = source.format();
        let ranges = Ranges::of(format.component).filter(|_| sampling.normalizes_texels != 0);
        // The border is a texel like any other.
        let mut border = sampling.border.map(|own| {
            ranges
                .map_or(own, |ranges| quantize(own.clamp(-1.0, 1.0).into(), ranges.stored))
                .to_bits()
        });
        border[format.channels as usize..].fill(0);
        let levels = Level::all(source, distance);
        Self { address: source.address(), levels, axes, sampling, ranges, border }
    }

    pub fn level(&self, index: i32) -> &Level {
        &self.levels[(index.max(0) as usize).min(self.levels.len() - 1)]
    }

    /// The texel at an index.
    #[inline]
    pub fn fetch(&self, request: &Request<i32>, level: i32) -> [u32; 4] {
        let [x, y, z] =
            [0, 1, 2].map(|axis| request.point[axis].wrapping_add(request.offset(axis)));
        let level = self.level(level);
        match self.axes {
            1 => self.texel(level, [x], request.layer),
            2 => self.texel(level, [x, y], request.layer),
            _ => self.texel(level, [x, y, z], request.layer),
        }
    }

    #[inline]
    pub fn sample(&self, request: &Request<f32>, level: f32) -> [u32; 4] {
        if let [only] = &self.levels[..] {
            return self.sample_level(only, request);
        }
        let Sampling { level_bias, least_level, greatest_level, level_filter, .. } = self.sampling;
        let level = (level + level_bias).min(greatest_level).max(least_level);
        let level = (level * ONE as f32 + 0.5) as i32;
        let at = |level: i32| self.sample_level(self.level(level >> FRACTION_BITS), request);
        if level_filter != Sampling::LINEAR {
            return at(level.saturating_add(ONE / 2));
        }
        let share = level % ONE;
        self.blend([(at(level), ONE - share), (at(level.saturating_add(ONE)), share)].into_iter())
    }

    /// One channel of the four texels that a linear filter would blend.
    pub fn gather(&self, request: &Request<f32>, channel: usize) -> [u32; 4] {
        let level = &self.levels[0];
        let [x, y] = self.in_texels(level, request).map(|own| between(own) >> FRACTION_BITS);
        [[0, 1], [1, 1], [1, 0], [0, 0]]
            .map(|[right, down]| self.texel(level, [x + right, y + down], request.layer)[channel])
    }

    #[inline(always)]
    fn sample_level(&self, level: &Level, request: &Request<f32>) -> [u32; 4] {
        match self.axes {
            1 => self.filter::<1>(level, request),
            2 => self.filter::<2>(level, request),
            _ => self.filter::<3>(level, request),
        }
    }

    #[inline(always)]
    fn filter<const AXES: usize>(&self, level: &Level, request: &Request<f32>) -> [u32; 4] {
        let position = self.in_texels::<AXES>(level, request);
        if self.sampling.filter != Sampling::LINEAR {
            return self.texel(level, position.map(|own| floor(own) as i32), request.layer);
        }
        let (mut first, mut fractions) = ([0; AXES], [0; AXES]);
        for (axis, own) in position.into_iter().enumerate() {
            let last = f64::from(level.counts[axis]) - 0.5;
            let clamps = self.sampling.address_modes[axis] == Sampling::CLAMP;
            let fixed = between(if clamps { own.min(last).max(0.5) } else { own });
            (first[axis], fractions[axis]) = (fixed >> FRACTION_BITS, fixed & (ONE - 1));
        }
        if fractions == [0; AXES] {
            return self.texel(level, first, request.layer);
        }
        self.blend((0..1 << AXES).map(|corner| {
            let steps: [i32; AXES] = std::array::from_fn(|axis| corner >> axis & 1);
            let index: [i32; AXES] = std::array::from_fn(|axis| first[axis] + steps[axis]);
            (self.texel(level, index, request.layer), weight(steps, fractions))
        }))
    }

    #[inline(always)]
    fn blend(&self, texels: impl Iterator<Item = ([u32; 4], i32)>) -> [u32; 4] {
        // A texel of no weight is left out, even if it is infinite.
        let sums =
            texels.filter(|&(_, weight)| weight != 0).fold([0.0; 4], |sums, (texel, weight)| {
                let share = f64::from(weight) / f64::from(ONE);
                std::array::from_fn(|own| sums[own] + f64::from(f32::from_bits(texel[own])) * share)
            });
        let blended = match self.ranges {
            Some(Ranges { filtered, .. }) => sums.map(|sum| quantize(sum, filtered)),
            None => sums.map(|sum| sum as f32),
        };
        blended.map(f32::to_bits)
    }

    #[inline(always)]
    fn in_texels<const AXES: usize>(&self, level: &Level, request: &Request<f32>) -> [f64; AXES] {
        let mut positions = [0.0; AXES];
        for (axis, result) in positions.iter_mut().enumerate() {
            let own = f64::from(request.point[axis]);
            let own = if own.is_nan() { 0.0 } else { own };
            let position = match self.sampling.normalized_coordinates {
                0 => own,
                _ => {
                    floor(own * NORMALIZED_STEPS) / NORMALIZED_STEPS * f64::from(level.counts[axis])
                }
            };
            *result = position + f64::from(request.offset(axis));
        }
        positions
    }

    /// Reads a texel at any index, as the address modes and the read mode say.
    #[inline(always)]
    fn texel<const AXES: usize>(&self, level: &Level, index: [i32; AXES], layer: u32) -> [u32; 4] {
        let mut inside = [0, 0, layer.min(level.counts[2] as u32 - 1) as i32];
        for (axis, own) in index.into_iter().enumerate() {
            inside[axis] = bring_inside(own, level.counts[axis], self.sampling.address_modes[axis]);
        }
        let Some(channels) = level.read(inside) else { return self.border };
        let Some(Ranges { stored, .. }) = self.ranges else { return channels };
        let mut fractions = channels.map(|own| (own as i32 as f32 / stored).max(-1.0));
        if self.sampling.srgb != 0 && level.format.component == Component::U8 {
            fractions[..3].iter_mut().for_each(|own| *own = linear_light(*own));
        }
        fractions.map(f32::to_bits)
    }
}

/// `f64::floor` is a call on plain x86-64.
#[inline]
fn floor(number: f64) -> f64 {
    let truncated = number as i64 as f64;
    if truncated > number { truncated - 1.0 } else { truncated }
}

/// An index outside the texture stays there if the border is to be seen.
#[inline(always)]
fn bring_inside(index: i32, count: i32, mode: u32) -> i32 {
    match mode {
        _ if (0..count).contains(&index) => index,
        Sampling::WRAP => index.rem_euclid(count),
        Sampling::CLAMP => index.clamp(0, count - 1),
        Sampling::MIRROR => {
            let folded = index.rem_euclid(2 * count);
            folded.min(2 * count - 1 - folded)
        }
        _ => index,
    }
}

/// A position in fixed point, counted from the middle of the first texel.
#[inline]
fn between(position: f64) -> i32 {
    floor((position - 0.5) * f64::from(ONE) + 0.5) as i32
}

/// The weight of the corner that lies `steps` from a cell's first. A cell's weights sum to [`ONE`].
#[inline(always)]
fn weight<const AXES: usize>(steps: [i32; AXES], fractions: [i32; AXES]) -> i32 {
    // Each axis splits the weight so far in two. One side is rounded, and the other has the rest.
    [2, 0, 1].into_iter().filter(|&axis| axis < AXES).fold(ONE, |whole, axis| {
        let rounded_side = if axis == 1 { steps[0] } else { 1 };
        let share = if rounded_side == 1 { fractions[axis] } else { ONE - fractions[axis] };
        let rounded = (whole * share + ONE / 2) >> FRACTION_BITS;
        if steps[axis] == rounded_side { rounded } else { whole - rounded }
    })
}

/// The nearest of `range` steps between zero and one.
fn quantize(fraction: f64, range: f32) -> f32 {
    floor(fraction * f64::from(range) + 0.5) as f32 / range
}

/// Decodes sRGB.
fn linear_light(encoded: f32) -> f32 {
    if encoded <= 0.04045 { encoded / 12.92 } else { ((encoded + 0.055) / 1.055).powf(2.4) }
}
