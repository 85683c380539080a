//! What nvcc's generated code calls as a file is loaded, and around a `<<<>>>`.

use std::ffi::{c_char, c_void};

use warpnest_fatbin::Binary;
use warpnest_runtime::api::registry::Registration;
use warpnest_runtime::api::{LaunchRequest, LaunchStyle, Needs, StreamHandle, thread};
use warpnest_runtime::{Dim3, Error};

use crate::abi::{In, Out};
use crate::{export, process};

/// The generated code treats it as opaque.
type Handle = &'static Registration;

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(wrapper: *const c_void) -> Handle {
    process::note_device_code();
    let wrapper = wrapper.expose_provenance();
    Registration::new(move || {
        // SAFETY: this runs when the program uses one of the file's symbols, so it is loaded.
        let binary = unsafe { Binary::from_wrapper(std::ptr::with_exposed_provenance(wrapper)) };
        binary.map_err(|error| error.to_string())
    })
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(_: Handle) {}

#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(handle: Handle) {
    handle.retire();
}

/// The further arguments of this and the next two repeat what the device code says.
#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(handle: Handle, host: u64, _: u64, name: In<c_char>) {
    handle.add_symbol(host, name.text().unwrap_or_default());
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterVar(handle: Handle, host: u64, _: u64, name: In<c_char>) {
    handle.add_symbol(host, name.text().unwrap_or_default());
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterManagedVar(handle: Handle, slot: *mut u64, _: u64, name: In<c_char>) {
    let slot = slot.expose_provenance();
    handle.add_managed(name.text().unwrap_or_default(), move |address| {
        // SAFETY: the slot is a static variable of the file whose device code is being loaded.
        unsafe { std::ptr::with_exposed_provenance_mut::<u64>(slot).write(address) }
    });
}

/// Called before host code first touches a managed variable. Gives 1 on success.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(handle: Handle) -> c_char {
    let load = export::call("__cudaInitModule", Needs::Nothing, |rt| rt.load(handle).map(drop));
    (load == Error::SUCCESS).into()
}

/// A kernel's handle is its host function's address, so this need not start the runtime.
#[unsafe(no_mangle)]
extern "C" fn __cudaGetKernel(kernel: Out<u64>, function: u64) -> Error {
    kernel.offer(function);
    Error::SUCCESS
}

/// The user's own line calls this, whereas the launch itself is called from generated code.
#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared_bytes: u64,
    stream: StreamHandle,
) -> Error {
    let request = LaunchRequest::here(grid, block, shared_bytes, LaunchStyle::Chevrons);
    thread::push_configuration(request, stream);
    Error::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPopCallConfiguration(
    grid: Out<Dim3>,
    block: Out<Dim3>,
    shared_bytes: Out<u64>,
    stream: Out<StreamHandle>,
) -> Error {
    let Some((request, handle)) = thread::pop_configuration() else {
        return export::call("__cudaPopCallConfiguration", Needs::Nothing, |_| {
            let reason = "a kernel was called without `<<<>>>`";
            Err(warpnest_runtime::api::Failure::misuse(Error::MISSING_CONFIGURATION, reason))
        });
    };
    grid.offer(request.config.grid);
    block.offer(request.config.block);
    shared_bytes.offer(request.config.shared_bytes.into());
    stream.offer(handle);
    Error::SUCCESS
}
