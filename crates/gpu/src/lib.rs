//! The GPU engine: runs programs through NVIDIA's driver, with a device runtime of our own.
//!
//! - A `cudaStream_t` is the driver's stream, and a kernel that launches nothing goes straight to it.
//! - A launch tree runs in *waves*, which merge only the heads of streams, so order is never traded
//!   for speed. What follows a tree in its host stream is held back until the tree is complete.
//! - The bookkeeping for each child launch is done on the device (`device/`); the host's work grows
//!   only with the number of waves.
//! - Each module variable has one address, and generated code depends on none, so it can be cached.
//! - Device code reports through the host's memory, so a finding survives a trap.
//! - Only `driver` calls NVIDIA's driver, and no rule or message of CUDA's is written here.

mod attendant;
mod backlog;
mod codegen;
mod constants;
mod direct;
mod driver;
mod engine;
mod foreign;
mod layout;
mod library;
mod loader;
mod services;
mod streams;
mod timing;
mod tools;
mod waves;

use warpnest_runtime::{Context, Engine, Model};

use self::driver::Device;
use self::engine::GpuEngine;

/// The machine's first GPU.
pub struct Gpu {
    device: Device,
    model: Model,
}

impl Gpu {
    /// The error says why there is none.
    pub fn open() -> Result<Self, String> {
        let device = Device::find()?;
        let model = device.model().map_err(|error| format!("the GPU does not answer: {error}"))?;
        Ok(Self { device, model })
    }

    pub fn model(&self) -> Model {
        self.model.clone()
    }

    pub fn start(self, context: &'static Context) -> Result<Box<dyn Engine>, String> {
        self.device.activate().map_err(|error| format!("the GPU cannot be used: {error}"))?;
        Ok(Box::new(GpuEngine::start(context)?))
    }
}

/// The GPU's name, architecture and driver, or why there is none.
pub fn describe() -> Result<String, String> {
    let Gpu { device, model } = Gpu::open()?;
    let (major, minor) = (device.driver_version / 1000, device.driver_version % 1000 / 10);
    Ok(format!("{}, sm_{}, driver for CUDA {major}.{minor}", model.name, model.architecture()))
}
