//! The rival in `cargo xtask bench flat --against opencl`.
//!
//! Preloaded into a flat workload, this answers the few CUDA calls that the workload makes, and
//! launches the OpenCL kernel in the file that `OPENCL_TWIN` names. So both sides of the comparison
//! have the same sizes, data, launch shapes, timing and check of the result.
//!
//! It assumes what those workloads do: one host thread, one kernel, 32-bit scalars, and pointers
//! only to the start of an allocation. A device pointer is a `cl_mem`. Any failure aborts.

#![expect(clippy::missing_safety_doc, reason = "each function has the contract of CUDA's own")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::time::Instant;
use std::{env, fs};

use opencl3::command_queue::{self, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_CPU, Device, get_all_devices};
use opencl3::kernel::{self, CL_KERNEL_ARG_ADDRESS_GLOBAL, Kernel};
use opencl3::memory::{self, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

const SUCCESS: c_int = 0;
const HOST_TO_DEVICE: c_int = 1;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Dim3([u32; 3]);

struct Peer {
    context: Context,
    queue: CommandQueue,
    kernel: Kernel,
    argument_sizes: Vec<usize>,
}

thread_local! {
    // Leaked, since the OpenCL runtime may be gone when the thread ends.
    static PEER: &'static Peer = Box::leak(Box::new(Peer::open()));
    static SHAPE: Cell<[Dim3; 2]> = Cell::default();
}

impl Peer {
    fn open() -> Self {
        let devices = get_all_devices(CL_DEVICE_TYPE_CPU).expect("an OpenCL runtime is installed");
        let device = Device::new(*devices.first().expect("OpenCL has a CPU device"));
        let context = Context::from_device(&device).expect("a context");
        let queue = CommandQueue::create_default(&context, 0).expect("a queue");
        let source = fs::read_to_string(env::var("OPENCL_TWIN").expect("OPENCL_TWIN is set"));
        let source = source.expect("the twin can be read");
        let program =
            Program::create_and_build_from_source(&context, &source, "-cl-kernel-arg-info");
        let program = program.expect("the twin builds");
        let kernel = Kernel::create(&program, program.kernel_names()).expect("it has one kernel");
        let size = |index| match kernel.get_arg_address_qualifier(index) {
            Ok(CL_KERNEL_ARG_ADDRESS_GLOBAL) => size_of::<*mut c_void>(),
            _ => size_of::<u32>(),
        };
        let argument_sizes = (0..kernel.num_args().expect("its arguments")).map(size).collect();
        Self { context, queue, kernel, argument_sizes }
    }

    fn get() -> &'static Self {
        PEER.with(|peer| *peer)
    }
}

/// Defines calls that have nothing to do here. They ignore their arguments.
macro_rules! succeed {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() -> usize {
            0
        }
    )*};
}

succeed!(__cudaRegisterFatBinary, __cudaRegisterFatBinaryEnd, __cudaUnregisterFatBinary);
succeed!(__cudaRegisterFunction, __cudaGetKernel, cudaGetLastError, cudaFree);
succeed!(cudaEventSynchronize, cudaEventDestroy);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cudaMalloc(pointer: &mut *mut c_void, size: usize) -> c_int {
    // SAFETY: no host memory is involved.
    let buffer = unsafe {
        memory::create_buffer(Peer::get().context.get(), CL_MEM_READ_WRITE, size, null_mut())
    };
    *pointer = buffer.expect("a buffer");
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cudaMemcpy(
    to: *mut c_void,
    from: *mut c_void,
    size: usize,
    kind: c_int,
) -> c_int {
    let queue = Peer::get().queue.get();
    // SAFETY: one side is a buffer and the other is host memory, both of this size.
    let copy = unsafe {
        match kind {
            HOST_TO_DEVICE => command_queue::enqueue_write_buffer(
                queue,
                to,
                CL_BLOCKING,
                0,
                size,
                from,
                0,
                null(),
            ),
            _ => {
                command_queue::enqueue_read_buffer(queue, from, CL_BLOCKING, 0, size, to, 0, null())
            }
        }
    };
    copy.expect("a copy");
    SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaPushCallConfiguration(grid: Dim3, block: Dim3) -> c_int {
    SHAPE.set([grid, block]);
    SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaPopCallConfiguration(grid: &mut Dim3, block: &mut Dim3) -> c_int {
    [*grid, *block] = SHAPE.get();
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __cudaLaunchKernel(
    _kernel: *const c_void,
    Dim3(grid): Dim3,
    Dim3(block): Dim3,
    arguments: *const *const c_void,
) -> c_int {
    let peer = Peer::get();
    let local = block.map(|threads| threads as usize);
    let global = [0, 1, 2].map(|axis| grid[axis] as usize * local[axis]);
    let axes = global.iter().rposition(|&threads| threads > 1).unwrap_or(0) as u32 + 1;
    // SAFETY: the twin takes the same arguments as the CUDA kernel.
    unsafe {
        for (index, &size) in peer.argument_sizes.iter().enumerate() {
            kernel::set_kernel_arg(peer.kernel.get(), index as u32, size, *arguments.add(index))
                .expect("an argument");
        }
        let (global, local) = (global.as_ptr(), local.as_ptr());
        peer.queue
            .enqueue_nd_range_kernel(peer.kernel.get(), axes, null(), global, local, &[])
            .expect("a launch");
    }
    SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn cudaEventCreate(event: &mut *mut Instant) -> c_int {
    *event = Box::into_raw(Box::new(Instant::now()));
    SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn cudaEventRecord(event: &mut Instant) -> c_int {
    Peer::get().queue.finish().expect("the queue ends");
    *event = Instant::now();
    SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn cudaEventElapsedTime(
    milliseconds: &mut f32,
    start: &Instant,
    stop: &Instant,
) -> c_int {
    *milliseconds = (*stop - *start).as_secs_f32() * 1000.0;
    SUCCESS
}
