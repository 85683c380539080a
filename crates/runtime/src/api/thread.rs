//! What each host thread has to itself.
//!
//! None of it has a destructor, so it still works in the program's static destructors, which run
//! after the main thread's thread-local ones.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use super::{LaunchRequest, StreamHandle};
use crate::Error;
use crate::findings::FindingId;

type Configurations = SmallVec<[(LaunchRequest, StreamHandle); 2]>;

thread_local! {
    static LAST_ERROR: Cell<(Error, Option<FindingId>)> = const { Cell::new((Error::SUCCESS, None)) };
    static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
    /// A stack, since a launch's arguments may launch.
    static CONFIGURATIONS: ManuallyDrop<RefCell<Configurations>> =
        const { ManuallyDrop::new(RefCell::new(SmallVec::new_const())) };
}

/// `unread` is the finding that the error stands for.
pub fn set_last_error(error: Error, unread: Option<FindingId>) {
    LAST_ERROR.set((error, unread));
}

pub fn last_error() -> (Error, Option<FindingId>) {
    LAST_ERROR.get()
}

pub fn is_in_host_function() -> bool {
    IN_HOST_FUNCTION.get()
}

pub(super) fn run_host_function(function: impl FnOnce()) {
    let outer = IN_HOST_FUNCTION.replace(true);
    function();
    IN_HOST_FUNCTION.set(outer);
}

/// Keeps what stands between `<<<` and `>>>` while the arguments are evaluated.
pub fn push_configuration(request: LaunchRequest, stream: StreamHandle) {
    CONFIGURATIONS.with(|stack| stack.borrow_mut().push((request, stream)));
}

pub fn pop_configuration() -> Option<(LaunchRequest, StreamHandle)> {
    CONFIGURATIONS.with(|stack| stack.borrow_mut().pop())
}
