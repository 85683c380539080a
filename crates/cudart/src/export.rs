//! The table form of an exported function.

use std::panic::{AssertUnwindSafe, catch_unwind};

use warpnest_runtime::Error;
use warpnest_runtime::api::{Needs, Outcome, Runtime, thread};

/// Exports functions that return a `cudaError_t`. Each body gives an [`Outcome`], and sees the
/// runtime under the name that comes first. A function may have one of these marks:
///
/// - `#[after_fault]`: it still works once a kernel has faulted.
/// - `#[ptsz(stream)]`: it has a `_ptsz` twin, in which a null `stream` is the thread's own.
/// - `#[ptds(stream)]`: it uses the default stream, called `stream`, and has a `_ptds` twin.
/// - `#[ptsz_implicit(stream)]`: likewise, with a `_ptsz` twin.
macro_rules! exports {
    (
        $runtime:ident;
        $($(#[$mark:ident $(($stream:ident))?])? fn $name:ident $params:tt $body:block)*
    ) => {
        #[cfg(test)]
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];

        $(export!([$($mark $($stream)?)?] $runtime $name $params $body);)*
    };
}

macro_rules! export {
    ([] $runtime:ident $name:ident $params:tt $body:block) => {
        export!(Context "" $runtime $name $params {} $body);
    };
    ([after_fault] $runtime:ident $name:ident $params:tt $body:block) => {
        export!(Nothing "" $runtime $name $params {} $body);
    };
    ([ptsz $stream:ident] $runtime:ident $name:ident $params:tt $body:block) => {
        export!(Context "" $runtime $name $params {} $body);
        export!(Context "_ptsz" $runtime $name $params { $stream = $stream.or_per_thread() } $body);
    };
    ([ptds $stream:ident] $runtime:ident $name:ident $params:tt $body:block) => {
        export!(Context "" $runtime $name $params { $stream = StreamHandle::NULL } $body);
        export!(Context "_ptds" $runtime $name $params { $stream = StreamHandle::PER_THREAD }
            $body);
    };
    ([ptsz_implicit $stream:ident] $runtime:ident $name:ident $params:tt $body:block) => {
        export!(Context "" $runtime $name $params { $stream = StreamHandle::NULL } $body);
        export!(Context "_ptsz" $runtime $name $params { $stream = StreamHandle::PER_THREAD }
            $body);
    };
    (
        $needs:ident $suffix:literal $runtime:ident $name:ident
        ($($param:ident: $type:ty),* $(,)?) { $($bound:ident = $value:expr)? } $body:block
    ) => {
        const _: () = {
            #[unsafe(export_name = concat!(stringify!($name), $suffix))]
            extern "C" fn export($($param: $type),*) -> warpnest_runtime::Error {
                $(let $bound = $value;)?
                let needs = warpnest_runtime::api::Needs::$needs;
                crate::export::call(stringify!($name), needs, |#[allow(unused)] $runtime| $body)
            }
        };
    };
}

#[inline]
pub fn call(
    name: &'static str,
    needs: Needs,
    body: impl FnOnce(&'static Runtime) -> Outcome,
) -> Error {
    let attempt = catch_unwind(AssertUnwindSafe(|| match crate::start::runtime() {
        Ok(runtime) => runtime.call(name, needs, || body(runtime)),
        Err(error) => {
            thread::set_last_error(error, None);
            error
        }
    }));
    attempt.unwrap_or_else(|_| crate::process::after_panic(name))
}
