//! Findings about child launches and device-side waits.

use warpnest_ir::DeviceCall;
use warpnest_report::{Finding, Kind, grouped};

use super::{Trace, refused_launch};
use crate::{Context, Error, Kernel, LaunchConfig, Limit, Limits, Refusal};

pub fn refused(trace: &Trace, by: &str, child: &Kernel, config: &LaunchConfig) -> Finding {
    // The kernel's limit can have been raised since; only that of shared memory ever changes.
    let refusal = child.limits().check(config).err().unwrap_or(Refusal::SharedMemory);
    let label = format!("launched {by} of `{}`", trace.frame.kernel.name);
    refused_launch(child, config, refusal)
        .at(trace.places(&label))
        .note(who_hears(trace, refusal.device_error()))
}

/// The host never hears of a device thread's error.
fn who_hears(trace: &Trace, error: Error) -> String {
    let parent = trace.frame.kernel;
    let readers = [DeviceCall::GetLastError, DeviceCall::PeekAtLastError];
    if readers.iter().any(|call| parent.usage.device_calls.contains(call)) {
        format!("only the launching thread gets `{error}`; the host sees `cudaSuccess`")
    } else {
        format!(
            "the program never reads the error: only the launching thread gets `{error}`, and `{}` \
             does not call `cudaGetLastError`",
            parent.name
        )
    }
}

pub fn pending(context: &Context, trace: &Trace, peak: u64) -> Finding {
    let message = format!(
        "up to {} child launches are pending at once, and NVIDIA's runtime holds {}",
        grouped(peak),
        grouped(context.portable_pending_launches())
    );
    let consequence = match context.settings.limits {
        Limits::Legacy => "before CUDA 12 the rest went to a slower pool; today they are dropped",
        _ => {
            "all of them run here; NVIDIA's runtime may drop the rest and tell the host `cudaSuccess`"
        }
    };
    let help = if peak <= Limit::MOST_PENDING_LAUNCHES {
        format!(
            "before the first launch, call \
             `cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, {peak})`"
        )
    } else {
        format!(
            "no limit is high enough, since NVIDIA's runtime caps it at {}; launch fewer and larger \
             children, or split the parent grid over several launches",
            grouped(Limit::MOST_PENDING_LAUNCHES)
        )
    };
    trace.finding(Kind::PendingLaunchLimit, message, "launched here").note(consequence).help(help)
}

pub fn dropped(context: &Context, trace: &Trace, by: &str) -> Finding {
    let message = format!(
        "a child of `{}` did not run: {} launches were pending already",
        trace.frame.kernel.name,
        grouped(context.portable_pending_launches())
    );
    trace
        .finding(Kind::PendingLaunchLimit, message, &format!("launched {by}"))
        .into_error()
        .note(who_hears(trace, Error::LAUNCH_PENDING_COUNT_EXCEEDED))
        .help(
            "raise `cudaLimitDevRuntimePendingLaunchCount`; a run with `--limits lifted` gives the \
             number",
        )
}

pub fn too_deep_launch(trace: &Trace, by: &str) -> Finding {
    let message = format!(
        "a child of `{}` did not run: before CUDA 12, launches nested at most {} deep",
        trace.frame.kernel.name,
        Limit::LEGACY_NESTING
    );
    trace
        .finding(Kind::LaunchConfig, message, &format!("launched {by}"))
        .note(who_hears(trace, Error::LAUNCH_MAX_DEPTH_EXCEEDED))
        .help("pass the depth down, and finish the work in the thread itself near the limit")
}

pub fn too_deep_wait(context: &Context, trace: &Trace, by: &str, depth: u32) -> Finding {
    let message = format!(
        "`cudaDeviceSynchronize` in `{}` did not wait: the grid is {depth} deep, and the sync \
         depth is {}",
        trace.frame.kernel.name,
        context.limit(Limit::SyncDepth)
    );
    trace
        .finding(Kind::ApiMisuse, message, &format!("called {by}"))
        .note(format!("it returned `{}` at once", Error::SYNC_DEPTH_EXCEEDED))
        .help(format!(
            "before the first launch, call `cudaDeviceSetLimit(cudaLimitDevRuntimeSyncDepth, n)` \
             with the depth of the deepest wait: {depth} or more, and at most {}",
            Limit::LEGACY_NESTING
        ))
}

pub fn runaway(trace: &Trace, pending: u64, depth: u64) -> Finding {
    let message = format!(
        "there is no memory for another child of `{}`: {} launches are pending, {} levels deep",
        trace.frame.kernel.name,
        grouped(pending),
        grouped(depth)
    );
    trace
        .finding(Kind::PendingLaunchLimit, message, "launched here")
        .into_error()
        .help("check that the recursion has a case that ends it, and that every path gets there")
}

pub fn wait(trace: &Trace) -> Finding {
    let message = format!(
        "`{}` waits for its children, which NVIDIA's tools no longer allow",
        trace.frame.kernel.name
    );
    trace
        .finding(Kind::NotPortable, message, "device-side `cudaDeviceSynchronize`")
        .note("it works here; CUDA 12 removed the call, and nvcc alone does not compile this line")
        .help(
            "to do without it, move what follows into a kernel of its own, and launch that into \
             `cudaStreamTailLaunch`",
        )
}

pub fn duplicate(trace: &Trace, child: &Kernel, threads: u32) -> Finding {
    let message = format!(
        "{} threads of one block each launch `{}` with the same arguments",
        grouped(threads),
        child.name
    );
    let label = format!("every thread of `{}` that gets here launches", trace.frame.kernel.name);
    trace
        .finding(Kind::DuplicateLaunch, message, &label)
        .note(format!(
            "`{}` updates memory in place, so the update is applied {} times",
            child.name,
            grouped(threads)
        ))
        .help("if it should run once, put the launch under `if (threadIdx.x == 0)`")
}
