//! Texture and surface objects.

use super::handles::Handles;
use super::{ChannelFormat, Failure, Outcome, Runtime};
use crate::{Array, Attribute, Error, Sampling, Source, Target, TexelFormat};

/// `cudaResourceDesc`, with its union laid out as the member for pitched memory, of which each other
/// member is a prefix.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Resource {
    kind: u32,
    /// An array's handle, or a pointer.
    address: u64,
    format: ChannelFormat,
    /// For linear memory, its bytes.
    width: u64,
    height: u64,
    pitch: u64,
    reserved: [u64; 9],
    flags: u32,
}

impl Resource {
    const ARRAY: u32 = 0;
    const MIPMAPPED_ARRAY: u32 = 1;
    const LINEAR: u32 = 2;
    const PITCHED: u32 = 3;
}

pub(super) struct Objects {
    textures: Handles<(Resource, Sampling)>,
    surfaces: Handles<Resource>,
}

impl Default for Objects {
    fn default() -> Self {
        Self {
            textures: Handles::new("texture object", Error::INVALID_VALUE),
            surfaces: Handles::new("surface object", Error::INVALID_VALUE),
        }
    }
}

impl Runtime {
    pub fn create_texture(&self, resource: Resource, sampling: Sampling) -> Outcome<u64> {
        let source = self.source(resource)?;
        check_sampling(&sampling, &source)?;
        let texture = self.engine.textures().create_texture(&source, &sampling)?;
        self.objects.lock().textures.insert(texture, (resource, sampling));
        Ok(texture)
    }

    pub fn texture(&self, texture: u64) -> Outcome<(Resource, Sampling)> {
        self.objects.lock().textures.get(texture).copied()
    }

    pub fn destroy_texture(&self, texture: u64) -> Outcome {
        if texture != 0 {
            self.objects.lock().textures.remove(texture)?;
            self.engine.synchronize(Target::Device)?;
            self.engine.textures().destroy_texture(texture);
        }
        Ok(())
    }

    pub fn create_surface(&self, resource: Resource) -> Outcome<u64> {
        if resource.kind != Resource::ARRAY {
            return Err(Failure::invalid("the resource of a surface must be an array"));
        }
        let surface = self.engine.textures().create_surface(&self.array(resource.address)?)?;
        self.objects.lock().surfaces.insert(surface, resource);
        Ok(surface)
    }

    pub fn surface(&self, surface: u64) -> Outcome<Resource> {
        self.objects.lock().surfaces.get(surface).copied()
    }

    pub fn destroy_surface(&self, surface: u64) -> Outcome {
        if surface != 0 {
            self.objects.lock().surfaces.remove(surface)?;
            self.engine.synchronize(Target::Device)?;
            self.engine.textures().destroy_surface(surface);
        }
        Ok(())
    }

    /// Ends every object and forgets every array, whose memory a reset frees with the rest.
    pub(super) fn forget_textures(&self) {
        let Objects { textures, surfaces } = std::mem::take(&mut *self.objects.lock());
        let engine = self.engine.textures();
        textures.handles().into_iter().for_each(|texture| engine.destroy_texture(texture));
        surfaces.handles().into_iter().for_each(|surface| engine.destroy_surface(surface));
        *self.arrays.lock() = Default::default();
    }

    /// The most texels of a texture on linear memory.
    pub fn widest_linear_texture(&self) -> u64 {
        self.context.model.get(Attribute::MAX_TEXTURE_1D_LINEAR_WIDTH).into()
    }

    fn source(&self, resource: Resource) -> Outcome<Source> {
        let Resource { kind, address, width, height, pitch, .. } = resource;
        match kind {
            Resource::ARRAY => self.array(address).map(Source::Array),
            Resource::MIPMAPPED_ARRAY => self.mipmapped_array(address).map(Source::Array),
            Resource::LINEAR => {
                let format = resource.format.parse()?;
                check_at_most("texels", width / format.bytes(), self.widest_linear_texture())?;
                // The size may be overstated; what lies past the allocation reads as zero.
                let bytes =
                    self.allocation_at(address).map_or(width, |own| width.min(own.end() - address));
                self.check_texels(address, bytes)?;
                Ok(Source::Linear { address, format, bytes })
            }
            Resource::PITCHED => {
                let format = resource.format.parse()?;
                self.check_rows(resource, format)?;
                Ok(Source::Pitched { address, format, width, height, pitch })
            }
            _ => Err(Failure::invalid(format!("{kind} is no `cudaResourceType`"))),
        }
    }

    fn check_rows(&self, resource: Resource, format: TexelFormat) -> Outcome {
        let Resource { address, width, height, pitch, .. } = resource;
        let limit = |attribute| u64::from(self.context.model.get(attribute));
        check_at_most("bytes in a pitch", pitch, limit(Attribute::MAX_TEXTURE_2D_LINEAR_PITCH))?;
        check_at_most("rows", height, limit(Attribute::MAX_TEXTURE_2D_LINEAR_HEIGHT))?;
        check_at_most("texels in a row", width, limit(Attribute::MAX_TEXTURE_2D_LINEAR_WIDTH))?;
        check_multiple("pitch", pitch, limit(Attribute::TEXTURE_PITCH_ALIGNMENT))?;
        if width == 0 || height == 0 {
            return Err(Failure::invalid("the texture has no texels"));
        }
        self.check_texels(address, (height - 1) * pitch + width * format.bytes())
    }

    fn check_texels(&self, address: u64, bytes: u64) -> Outcome {
        if self.check_range("texture's memory", address, bytes)?.is_none() {
            return Err(Failure::invalid("the texture's memory is not device memory"));
        }
        check_multiple(
            "address",
            address,
            self.context.model.get(Attribute::TEXTURE_ALIGNMENT).into(),
        )
    }
}

fn check_at_most(what: &str, count: u64, most: u64) -> Outcome {
    match count > most {
        true => {
            Err(Failure::invalid(format!("the texture has {count} {what}, and {most} is the most")))
        }
        false => Ok(()),
    }
}

fn check_multiple(what: &str, value: u64, step: u64) -> Outcome {
    match value.is_multiple_of(step) {
        true => Ok(()),
        false => Err(Failure::invalid(format!("the texture's {what} is not a multiple of {step}"))
            .help("`cudaMalloc` and `cudaMallocPitch` give memory that a texture can use")),
    }
}

fn check_sampling(sampling: &Sampling, source: &Source) -> Outcome {
    let switches = [sampling.filter, sampling.level_filter, sampling.normalizes_texels];
    if sampling.address_modes.iter().any(|&mode| mode > Sampling::BORDER)
        || switches.iter().any(|&mode| mode > 1)
    {
        return Err(Failure::invalid("a mode in the `cudaTextureDesc` is out of range")
            .help("clear the struct before filling it in"));
    }
    let component = source.format().component;
    let normalizes = sampling.normalizes_texels != 0;
    if normalizes && component.bytes() == 4 {
        let reason = "only channels of 8 or 16 bits can be read as normalized floats";
        return Err(Failure::misuse(Error::INVALID_NORM_SETTING, reason));
    }
    let is_mipmapped = matches!(source, Source::Array(Array { levels: Some(_), .. }));
    let blends = sampling.filter == Sampling::LINEAR
        || is_mipmapped && sampling.level_filter == Sampling::LINEAR;
    if blends && !normalizes && !component.is_float() {
        return Err(Failure::misuse(Error::INVALID_FILTER_SETTING, "integers cannot be filtered")
            .help("use `cudaFilterModePoint`, or read them with `cudaReadModeNormalizedFloat`"));
    }
    Ok(())
}
