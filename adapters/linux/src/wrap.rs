//! Wrapping another library's functions at run time, so that a program pays nothing until then.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::interpose::{definition, rebind, redefine};
use crate::modules::Module;

/// A function of ours that can take the calls of another's. [`wrappers!`](crate::wrappers) makes them.
#[derive(Debug)]
pub struct Wrapper {
    /// The other function's name, and a zero byte.
    pub name: &'static str,
    /// Our function.
    pub function: *const (),
    /// Where our function finds the other.
    pub original: &'static AtomicU64,
}

/// Sends the process's calls to `wrappers`, leaving out the functions that no module defines. A
/// function's own module keeps calling the original, and so does each one that `is_spared`.
///
/// # Safety
/// Each wrapper has the type and the meaning of its function, and is never unloaded. No other thread
/// redirects a function meanwhile.
pub unsafe fn install(
    wrappers: &[Wrapper],
    is_spared: impl Fn(Module<'_>) -> bool,
) -> io::Result<()> {
    let functions = find_originals(wrappers.iter().filter(|it| it.original.load(Relaxed) == 0));
    for (name, &(_, ours)) in &functions {
        // SAFETY: both functions have the same type and meaning, and the caller rules out other threads.
        unsafe { redefine(name, ours) }?;
    }
    let choose = |module: Module<'_>, name: &CStr| {
        let &(original, ours) = functions.get(name)?;
        Some(if module.contains(original) || is_spared(module) { original } else { ours })
    };
    // SAFETY: the same holds for each of the names.
    unsafe { rebind(choose) }
}

/// Sends only the calls of the modules that are loaded now, and that `is_meant`, to `wrappers`.
///
/// # Safety
/// The conditions are those of [`install`].
pub unsafe fn install_in(
    wrappers: &[Wrapper],
    is_meant: impl Fn(Module<'_>) -> bool,
) -> io::Result<()> {
    let functions = find_originals(wrappers.iter());
    // SAFETY: each wrapper has the type and the meaning of its function, and the caller rules out other threads.
    unsafe {
        rebind(|module, name| {
            functions.get(name).filter(|_| is_meant(module)).map(|&(_, ours)| ours)
        })
    }
}

/// Tells each wrapper where its function is, and gives that address and the wrapper's by the function's name.
fn find_originals<'a>(
    wrappers: impl Iterator<Item = &'a Wrapper>,
) -> BTreeMap<&'static CStr, (u64, u64)> {
    let find = |wrapper: &Wrapper| {
        let name = CStr::from_bytes_with_nul(wrapper.name.as_bytes()).ok()?;
        let original = definition(name)?.address;
        wrapper.original.store(original, Relaxed);
        Some((name, (original, wrapper.function.addr() as u64)))
    };
    wrappers.filter_map(find).collect()
}

/// Keeps a panic from leaving a wrapper, which must let the program's own exceptions and cancellations pass.
#[derive(Debug)]
pub struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}

/// An array of [`Wrapper`]s. Each entry has the names of some C functions, their prototype and a body.
///
/// In a body, `$call()` passes the call on as it came, and `$original` is the function itself.
/// The prototypes must be right, which is a condition of [`install`].
#[macro_export]
macro_rules! wrappers {
    (|$call:ident, $original:ident| $([$($name:ident)+] $parameters:tt -> $result:ty $body:block)*) => {
        [$($($crate::wrappers!(@one $call $original $name $parameters $result, $body),)+)*]
    };
    (@one $call:ident $original:ident $name:ident ($($parameter:ident: $type:ty),* $(,)?)
        $result:ty, $body:block
    ) => {{
        static ORIGINAL: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);

        #[allow(unused_variables, clippy::unused_unit, reason = "not every body needs everything")]
        unsafe extern "C-unwind" fn wrapper($($parameter: $type),*) -> $result {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            let address = ORIGINAL.load(std::sync::atomic::Ordering::Relaxed);
            // SAFETY: `install` has stored the function's address before any call could come here.
            let $original = unsafe { std::mem::transmute::<u64, Function>(address) };
            // SAFETY: the function gets the arguments that its caller meant for it.
            let $call = || unsafe { $original($($parameter),*) };
            let _guard = $crate::wrap::AbortOnPanic;
            $body
        }

        let name = concat!(stringify!($name), "\0");
        $crate::wrap::Wrapper { name, function: wrapper as *const (), original: &ORIGINAL }
    }};
}
