//! Texture and surface objects.

use warpnest_runtime::{Array, Error, Result, Sampling, Source, Textures};

pub struct GpuTextures;

impl Textures for GpuTextures {
    fn shape_array(&self, _: &Array) -> Result {
        Err(Error::NOT_SUPPORTED)
    }

    fn create_texture(&self, _: &Source, _: &Sampling) -> Result<u64> {
        Err(Error::NOT_SUPPORTED)
    }

    fn destroy_texture(&self, _: u64) {}

    fn create_surface(&self, _: &Array) -> Result<u64> {
        Err(Error::NOT_SUPPORTED)
    }

    fn destroy_surface(&self, _: u64) {}
}
