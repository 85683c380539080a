//! Functions of the program that run in a stream's order.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Outcome, Runtime, StreamHandle, thread};
use crate::{Command, Context, Error};

/// A function of the program's, with its argument.
#[derive(Clone, Copy)]
pub struct HostCall {
    pub function: extern "C" fn(u64),
    pub data: u64,
}

impl Runtime {
    /// A command that calls the program's `function`, after printing what earlier kernels printed.
    pub(super) fn host_function(&self, function: impl Fn() + Send + Sync + 'static) -> Command {
        let context = self.context;
        Command::HostFunction(Arc::new(move || {
            context.output.flush();
            thread::run_host_function(&function);
        }))
    }

    /// Unlike a host function, a callback also runs after a fault, and is told of it.
    pub fn add_callback(
        &self,
        handle: StreamHandle,
        callback: impl Fn(Error) + Send + Sync + 'static,
    ) -> Outcome {
        let stream = self.resolve(handle)?;
        self.refuse_during_capture(stream, "a callback cannot be added")?;
        let callback = Callback { context: self.context, function: Some(callback).into() };
        self.enqueue(stream, self.host_function(move || callback.run(Error::SUCCESS))).map(drop)
    }
}

/// Runs once: when its turn comes, or when the engine drops it because of a fault.
struct Callback<F: Fn(Error)> {
    context: &'static Context,
    function: Mutex<Option<F>>,
}

impl<F: Fn(Error)> Callback<F> {
    fn run(&self, status: Error) {
        if let Some(function) = self.function.lock().take() {
            self.context.output.flush();
            thread::run_host_function(|| function(status));
        }
    }
}

impl<F: Fn(Error)> Drop for Callback<F> {
    fn drop(&mut self) {
        if let Some(error) = self.context.fault() {
            self.run(error);
        }
    }
}
