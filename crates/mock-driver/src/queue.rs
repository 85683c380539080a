//! Streams and events, over one queue of jobs.

use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{LazyLock, mpsc};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use warpnest_runtime::Error;

use crate::{Status, exports, give};

type Job = Box<dyn FnOnce() -> Result<(), Error> + Send>;

/// A stream or an event: the number of its last job.
#[derive(Default)]
pub struct Marker(AtomicU64);

static LEGACY_STREAM: Marker = Marker(AtomicU64::new(0));
/// When each job that is done ended.
static ENDS: Mutex<Vec<Instant>> = Mutex::new(Vec::new());
static ENDED: Condvar = Condvar::new();
static FAULT: AtomicU32 = AtomicU32::new(0);

/// With the number of jobs so far.
static QUEUE: LazyLock<Mutex<(mpsc::Sender<Job>, u64)>> = LazyLock::new(|| {
    let (sender, jobs) = mpsc::channel::<Job>();
    std::thread::spawn(move || {
        for job in jobs {
            if FAULT.load(SeqCst) == 0 {
                FAULT.store(job().err().map_or(0, |error| error.0), SeqCst);
            }
            ENDS.lock().push(Instant::now());
            ENDED.notify_all();
        }
    });
    Mutex::new((sender, 0))
});

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(*const Marker);

impl Handle {
    fn new() -> Self {
        Self(Box::into_raw(Box::default()))
    }

    fn last_job(self) -> &'static AtomicU64 {
        // SAFETY: any other handle is a marker that is never freed.
        if self.0.addr() <= 2 { &LEGACY_STREAM.0 } else { unsafe { &(*self.0).0 } }
    }

    pub fn enqueue(self, job: impl FnOnce() -> Result<(), Error> + Send + 'static) -> Status {
        let (sender, count) = &mut *QUEUE.lock();
        sender.send(Box::new(job)).expect("the device's thread runs for good");
        *count += 1;
        self.last_job().store(*count, SeqCst);
        FAULT.load(SeqCst)
    }

    pub fn synchronize(self) -> Status {
        wait_for(self.last_job().load(SeqCst))
    }

    fn query(self) -> Status {
        let is_done = ENDS.lock().len() as u64 >= self.last_job().load(SeqCst);
        match FAULT.load(SeqCst) {
            0 if !is_done => Error::NOT_READY.0,
            status => status,
        }
    }
}

fn wait_for(job: u64) -> Status {
    ENDED.wait_while(&mut ENDS.lock(), |ends| (ends.len() as u64) < job);
    FAULT.load(SeqCst)
}

pub fn synchronize_device() -> Status {
    let last = QUEUE.lock().1;
    wait_for(last)
}

exports! {
    fn cuCtxSynchronize() { synchronize_device() }
    fn cuStreamCreateWithPriority(stream: *mut Handle, _: u32, _: i32) { give(stream, Handle::new()) }
    fn cuStreamDestroy_v2(_: Handle) { 0 }
    fn cuStreamSynchronize(stream: Handle) { stream.synchronize() }
    fn cuStreamQuery(stream: Handle) { stream.query() }
    fn cuStreamWaitEvent(stream: Handle, event: Handle, _: u32) {
        stream.last_job().fetch_max(event.last_job().load(SeqCst), SeqCst);
        0
    }
    fn cuLaunchHostFunc(stream: Handle, function: extern "C" fn(usize), token: *mut c_void) {
        let token = token.addr();
        stream.enqueue(move || {
            function(token);
            Ok(())
        })
    }
    fn cuEventCreate(event: *mut Handle, _: u32) { give(event, Handle::new()) }
    fn cuEventDestroy_v2(_: Handle) { 0 }
    fn cuEventRecord(event: Handle, stream: Handle) {
        let status = stream.enqueue(|| Ok(()));
        event.last_job().store(stream.last_job().load(SeqCst), SeqCst);
        status
    }
    fn cuEventSynchronize(event: Handle) { event.synchronize() }
    fn cuEventQuery(event: Handle) { event.query() }
    fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle) {
        let [start, end] = [start, end].map(|event| ENDS.lock()[event.last_job().load(SeqCst) as usize - 1]);
        give(milliseconds, end.duration_since(start).as_secs_f32() * 1000.0)
    }
}
