use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpnest_ir::{Location, Module};

/// What is known of the block's shape when the kernel is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BlockShape {
    Exact([u32; 3]),
    /// Any number of threads along x, and one along y and z.
    Row,
    Any,
}

/// The processor that code is generated for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target;
impl Target {
    /// This machine, or less of it if `WARPNEST_CPU_ISA` says so.
    pub fn host() -> Result<Self, Error> {
        Ok(Self)
    }
}

/// Everything besides the module that decides the generated code: `key()` belongs in a cache key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    pub shape: BlockShape,
    /// `cudaLimitStackSize`, which bounds recursion.
    pub stack_bytes: u32,
    pub fuse_multiply_add: bool,
    /// `false` is for differential tests.
    pub optimize: bool,
    pub target: Target,
}
impl Options {
    pub fn key(&self) -> Vec<u8> {
        Vec::new()
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the CPU engine does not support {what}")]
    Unsupported { what: String, location: Location },
    /// LLVM is missing, or the like; the text says what to do.
    #[error("{0}")]
    Setup(String),
    #[error("internal error: {0}")]
    Internal(String),
}

/// Flattens, expands (`warpnest-isa`), vectorises. Safe to call from several threads at once.
pub fn compile(_module: Module, _options: &Options) -> Result<Object, Error> {
    Err(Error::Internal("no code generator yet".into()))
}

/// Where LLVM was found and its version, for `doctor`.
pub fn find_llvm() -> Result<String, Error> {
    Err(Error::Internal("no code generator yet".into()))
}

pub struct Object;
impl Object {
    pub fn to_bytes(&self) -> Vec<u8> {
        Vec::new()
    }
    pub fn from_bytes(_bytes: &[u8]) -> Option<Self> {
        None
    }
}

/// An `Op::Runtime` in the kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallSite {
    pub name: Arc<str>,
    pub location: Location,
}

/// Loaded code: `Send + Sync`.
pub struct Code;
impl Code {
    pub fn load(_object: Object) -> Result<Self, Error> {
        Ok(Self)
    }
    /// Indexed by `Call::site`: resolve the names once, after loading.
    pub fn call_sites(&self) -> &[CallSite] {
        &[]
    }
}

/// One grid's launch.
#[derive(Clone, Copy)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// The parameter buffer, laid out as `Kernel::params` says. It needs no alignment.
    pub params: *const u8,
    /// The address of each global and constant variable, indexed by `GlobalId`.
    pub globals: *const u64,
}

/// The memory of one running block. Reuse it: `start` allocates only to grow. It is `Send`.
#[derive(Default)]
pub struct Block;
impl Block {
    /// # Safety
    /// `code` and the launch's pointers outlive the block's run, and the block shape fits `code`.
    pub unsafe fn start(&mut self, _code: &Code, _launch: &Launch, _index: [u32; 3]) {}
    /// Runs until the outcome; call again after `Waiting` or `Polling`.
    pub fn run(&mut self, _host: &mut dyn Host) -> Outcome {
        Outcome::Done
    }
}

#[derive(Debug)]
pub enum Outcome {
    Done,
    /// No thread can go on until the block's children are complete. The next `run` takes them to be.
    Waiting,
    /// The threads that can run only poll memory: let other blocks run, then come back.
    Polling,
    /// No thread can ever go on.
    Deadlock(Vec<Stuck>),
    Fault(Fault),
    /// `Host::call` broke off.
    Stopped,
}

/// Threads that wait at one place.
#[derive(Debug)]
pub struct Stuck {
    pub threads: Vec<u32>,
    /// `__syncthreads`, a shuffle, ...
    pub what: &'static str,
    pub location: Location,
}

#[derive(Debug)]
pub enum Fault {
    /// The processor refused an access.
    Illegal {
        address: u64,
    },
    Misaligned {
        address: u64,
        bytes: u32,
        thread: u32,
        location: Location,
    },
    Trap {
        thread: u32,
        location: Location,
    },
}

/// The engine, as device code sees it.
pub trait Host {
    /// `Break` ends the block at once, with `Outcome::Stopped`.
    fn call(&mut self, call: &mut Call) -> ControlFlow<()>;
}

/// Neighbouring threads (a warp, more or fewer) at one `Op::Runtime`. Threads are named by their
/// rank in the block. Values are bits, zero-extended. Pointers are generic, that is, host addresses.
/// A call below `Effects::Ordered` with the same arguments in all threads names only one of them.
pub struct Call;
impl Call {
    pub fn site(&self) -> usize {
        0
    }
    /// In rising order. It does not borrow the call.
    pub fn threads(&self) -> impl Iterator<Item = u32> + use<> {
        0..0
    }
    pub fn arg(&self, _thread: u32, _index: usize) -> u64 {
        0
    }
    pub fn set_result(&mut self, _thread: u32, _index: usize, _value: u64) {}
    /// The generic addresses of the block's shared memory, and of all its threads' local memory.
    pub fn shared_memory(&self) -> Range<u64> {
        0..0
    }
    pub fn local_memory(&self) -> Range<u64> {
        0..0
    }
}
