//! What device code can ask about the device and its kernels.

use warpnest_ir::DeviceCall;
use warpnest_runtime::api::VERSION;
use warpnest_runtime::{Attribute, Error, FuncAttributes, Limit};

use super::{Caller, Result};

/// `cudaFuncCachePreferNone` and `cudaSharedMemBankSizeFourByte`
const CACHE_CONFIG: u32 = 0;
const SHARED_CONFIG: u32 = 1;

impl Caller<'_, '_, '_> {
    /// Each of these writes its answer through its first argument.
    pub(super) fn query(&mut self, function: DeviceCall) -> Result {
        use DeviceCall::*;
        let context = self.host.cpu.context;
        let answer = match function {
            DeviceGetLimit => {
                let limit = Limit::ALL.get(self.arg(1) as usize).ok_or(Error::UNSUPPORTED_LIMIT)?;
                return self.write(self.arg(0), &context.limit(*limit).to_le_bytes());
            }
            FuncGetAttributes => {
                let attributes = self.kernel(function, self.arg(1))?.attributes();
                // SAFETY: the type is made of integers, with no padding between them.
                let bytes: [u8; size_of::<FuncAttributes>()] =
                    unsafe { std::mem::transmute(attributes) };
                return self.write(self.arg(0), &bytes);
            }
            DeviceGetAttribute if self.arg(2) != 0 => return Err(Error::INVALID_DEVICE.into()),
            DeviceGetAttribute => {
                let value = context.model.attribute(Attribute(self.arg(1) as u32));
                value.ok_or(Error::INVALID_VALUE)? as u32
            }
            Occupancy | OccupancyWithFlags => self
                .kernel(function, self.arg(1))?
                .resident_blocks(self.arg(2) as i32, self.arg(3))?,
            GetDevice => 0,
            GetDeviceCount => 1,
            DeviceGetCacheConfig => CACHE_CONFIG,
            DeviceGetSharedMemConfig => SHARED_CONFIG,
            RuntimeGetVersion => VERSION as u32,
            _ => unreachable!("`{}` is no query", function.name()),
        };
        self.write(self.arg(0), &answer.to_le_bytes())
    }
}
