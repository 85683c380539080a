//! Streams and events.

use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut, without_provenance_mut};

use cudarc::driver::sys;
use warpnest_runtime::{Error, Event, Result, Stream, Target};

use super::call;

pub(super) fn raw(stream: Stream) -> sys::CUstream {
    with_exposed_provenance_mut(stream.0 as usize)
}

fn raw_event(event: Event) -> sys::CUevent {
    with_exposed_provenance_mut(event.0 as usize)
}

pub fn create(blocking: bool, priority: i32) -> Result<Stream> {
    let mut stream = null_mut();
    // SAFETY: the pointer is to a live handle.
    unsafe { call!(cuStreamCreateWithPriority(&mut stream, u32::from(!blocking), priority)) }?;
    Ok(Stream(stream.expose_provenance() as u64))
}

/// A stream for the engine's own work, which the program's never holds up.
pub fn create_private() -> Result<Stream> {
    create(false, 0)
}

pub fn destroy(stream: Stream) -> Result {
    // SAFETY: the handle is live, and is not used again.
    unsafe { call!(cuStreamDestroy_v2(raw(stream))) }
}

pub fn create_event(timing: bool) -> Result<Event> {
    let flags = if timing { 0 } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 };
    let mut event = null_mut();
    // SAFETY: the pointer is to a live handle.
    unsafe { call!(cuEventCreate(&mut event, flags)) }?;
    Ok(Event(event.expose_provenance() as u64))
}

pub fn destroy_event(event: Event) -> Result {
    // SAFETY: the handle is live, and is not used again.
    unsafe { call!(cuEventDestroy_v2(raw_event(event))) }
}

pub fn record(stream: Stream, event: Event) -> Result {
    // SAFETY: the handles are live.
    unsafe { call!(cuEventRecord(raw_event(event), raw(stream))) }
}

pub fn wait(stream: Stream, event: Event) -> Result {
    // SAFETY: the handles are live.
    unsafe { call!(cuStreamWaitEvent(raw(stream), raw_event(event), 0)) }
}

pub fn elapsed(start: Event, end: Event) -> Result<f32> {
    let mut milliseconds = 0.0;
    // SAFETY: the handles are live, and the pointer is to a live number.
    unsafe { call!(cuEventElapsedTime(&mut milliseconds, raw_event(start), raw_event(end))) }?;
    Ok(milliseconds)
}

/// Has the driver's thread call `function` with `token`. It must not call the driver.
pub fn call_back(stream: Stream, function: extern "C" fn(*mut c_void), token: usize) -> Result {
    // SAFETY: the handle is live, and nobody reads through the token.
    unsafe { call!(cuLaunchHostFunc(raw(stream), Some(function), without_provenance_mut(token))) }
}

pub fn synchronize(target: Target) -> Result {
    // SAFETY: the handles are live.
    unsafe {
        match target {
            Target::Device => call!(cuCtxSynchronize()),
            Target::Stream(stream) => call!(cuStreamSynchronize(raw(stream))),
            Target::Event(event) => call!(cuEventSynchronize(raw_event(event))),
        }
    }
}

fn readiness(answer: Result) -> Result<bool> {
    match answer {
        Err(Error::NOT_READY) => Ok(false),
        other => other.map(|()| true),
    }
}

pub fn is_idle(stream: Stream) -> Result<bool> {
    // SAFETY: the handle is live.
    readiness(unsafe { call!(cuStreamQuery(raw(stream))) })
}

pub fn is_reached(event: Event) -> Result<bool> {
    // SAFETY: the handle is live.
    readiness(unsafe { call!(cuEventQuery(raw_event(event))) })
}
