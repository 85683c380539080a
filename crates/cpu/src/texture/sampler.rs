//! Addressing and filtering, as a GPU's texture unit does them: in fixed point, with eight bits
//! for a position between two texels.

use warpnest_runtime::{Component, Sampling, Source};

use super::level::Level;

const FRACTION_BITS: u32 = 8;
const ONE: i32 = 1 << FRACTION_BITS;

pub struct Sampler {
    /// Where the program has the texels.
    pub address: u64,
    pub levels: Vec<Level>,
    /// How many coordinates count.
    pub axes: usize,
    sampling: Sampling,
    /// What an integer is divided by, if it is read as a float.
    range: Option<f32>,
    border: [u32; 4],
}

/// One thread's look-up.
#[derive(Clone, Copy)]
pub struct Request<T> {
    pub layer: u32,
    pub point: [T; 3],
    pub offsets: [i8; 3],
}

impl Sampler {
    pub fn new(source: &Source, sampling: &Sampling, distance: u64) -> Self {
        let mut sampling = *sampling;
        let axes = match source {
            Source::Array(array) => array
                .size
                .iter()
                .take(3 - usize::from(array.has_layers()))
                .filter(|&&count| count != 0)
                .count(),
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
        let range = match source.format().component {
            _ if sampling.normalizes_texels == 0 => None,
            Component::U8 => Some(u8::MAX.into()),
            Component::U16 => Some(u16::MAX.into()),
            Component::S8 => Some(i8::MAX.into()),
            Component::S16 => Some(i16::MAX.into()),
            _ => None,
        };
        let (levels, border) = (Level::all(source, distance), sampling.border.map(f32::to_bits));
        Self { address: source.address(), levels, axes, sampling, range, border }
    }

    pub fn level(&self, index: i32) -> &Level {
        &self.levels[(index.max(0) as usize).min(self.levels.len() - 1)]
    }

    /// The texel at an index.
    #[inline]
    pub fn fetch(&self, request: Request<i32>, level: i32) -> [u32; 4] {
        let index =
            [0, 1, 2].map(|axis| request.point[axis].wrapping_add(request.offsets[axis].into()));
        self.texel(self.level(level), index, request.layer)
    }

    #[inline]
    pub fn sample(&self, request: Request<f32>, level: f32) -> [u32; 4] {
        if let [only] = &self.levels[..] {
            return self.sample_level(only, request);
        }
        let Sampling { level_bias, least_level, greatest_level, level_filter, .. } = self.sampling;
        let level = ((level + level_bias).min(greatest_level).max(least_level) * ONE as f32) as i32;
        let at = |level: i32| self.sample_level(self.level(level >> FRACTION_BITS), request);
        if level_filter != Sampling::LINEAR {
            return at(level.saturating_add(ONE / 2));
        }
        let share = level % ONE;
        blend([(at(level), ONE - share), (at(level.saturating_add(ONE)), share)].into_iter())
    }

    /// One channel of the four texels that a linear filter would blend.
    pub fn gather(&self, request: Request<f32>, channel: usize) -> [u32; 4] {
        let level = &self.levels[0];
        let [x, y, _] = self.between(level, request).map(|position| position >> FRACTION_BITS);
        [[0, 1], [1, 1], [1, 0], [0, 0]].map(|[right, down]| {
            self.texel(level, [x + right, y + down, 0], request.layer)[channel]
        })
    }

    #[inline]
    fn sample_level(&self, level: &Level, request: Request<f32>) -> [u32; 4] {
        if self.sampling.filter != Sampling::LINEAR {
            let index = self.in_texels(level, request).map(floor);
            return self.texel(level, index, request.layer);
        }
        let position = self.between(level, request);
        let weights = corner_weights(position.map(|own| own & (ONE - 1)));
        let corners = weights.into_iter().enumerate().filter(|&(_, weight)| weight != 0);
        blend(corners.map(|(corner, weight)| {
            let index = [0, 1, 2]
                .map(|axis| (position[axis] >> FRACTION_BITS) + (corner as i32 >> axis & 1));
            (self.texel(level, index, request.layer), weight)
        }))
    }

    #[inline]
    fn in_texels(&self, level: &Level, request: Request<f32>) -> [f64; 3] {
        std::array::from_fn(|axis| {
            let scale =
                if self.sampling.normalized_coordinates != 0 { level.counts[axis] } else { 1 };
            f64::from(request.point[axis]) * f64::from(scale) + f64::from(request.offsets[axis])
        })
    }

    /// The position in fixed point, counted from the middle of the first texel.
    #[inline]
    fn between(&self, level: &Level, request: Request<f32>) -> [i32; 3] {
        let position = self.in_texels(level, request);
        let fixed = |axis: usize| floor((position[axis] - 0.5) * f64::from(ONE) + 0.5);
        std::array::from_fn(|axis| if axis < self.axes { fixed(axis) } else { 0 })
    }

    /// Reads a texel at any index, as the address modes and the read mode say.
    #[inline]
    fn texel(&self, level: &Level, mut index: [i32; 3], layer: u32) -> [u32; 4] {
        for (axis, own) in index.iter_mut().enumerate() {
            let count = level.counts[axis];
            *own = match axis < self.axes {
                true => bring_inside(*own, count, self.sampling.address_modes[axis]),
                false => layer.min(count as u32 - 1) as i32,
            };
        }
        let Some(channels) = level.read(index) else { return self.border };
        let Some(range) = self.range else { return channels };
        let mut fractions = channels.map(|own| (own as i32 as f32 / range).max(-1.0));
        if self.sampling.srgb != 0 && level.format.component == Component::U8 {
            fractions[..3].iter_mut().for_each(|own| *own = linear_light(*own));
        }
        fractions.map(f32::to_bits)
    }
}

/// Saturates, and takes a NaN as zero. `f64::floor` is a call on plain x86-64.
#[inline]
fn floor(number: f64) -> i32 {
    let truncated = number as i32;
    truncated.saturating_sub((f64::from(truncated) > number).into())
}

/// An index outside the texture stays there if the border is to be seen.
#[inline]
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

/// The weights of a cell's corners, which sum to [`ONE`]; bit 0 of a corner's index is its x.
#[inline]
fn corner_weights([x, y, z]: [i32; 3]) -> [i32; 8] {
    let split = |weight: i32, fraction: i32| {
        let far = (weight * fraction + ONE / 2) >> FRACTION_BITS;
        [weight - far, far]
    };
    std::array::from_fn(|corner| {
        let slice = split(ONE, z)[corner >> 2];
        split(split(slice, x)[corner & 1], y)[corner >> 1 & 1]
    })
}

#[inline]
fn blend(texels: impl Iterator<Item = ([u32; 4], i32)>) -> [u32; 4] {
    let sums = texels.fold([0.0; 4], |sums: [f64; 4], (texel, weight)| {
        std::array::from_fn(|own| {
            sums[own] + f64::from(f32::from_bits(texel[own])) * f64::from(weight)
        })
    });
    sums.map(|sum| ((sum / f64::from(ONE)) as f32).to_bits())
}

/// Decodes sRGB.
fn linear_light(encoded: f32) -> f32 {
    if encoded <= 0.04045 { encoded / 12.92 } else { ((encoded + 0.055) / 1.055).powf(2.4) }
}
