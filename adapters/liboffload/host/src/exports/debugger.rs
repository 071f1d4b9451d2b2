//! What a debugger watches, and the Fortran runtime's traceback.
//!
//! A debugger sets `__dbg_is_attached`, and breaks at the two hooks to follow the sinks.

use std::ffi::{CStr, c_int};
use std::hint::black_box;
use std::sync::atomic::{AtomicI32, AtomicU8, Ordering::SeqCst};

use offsim_linux::library::Symbol;
use offsim_linux::sync::Mutex;

use crate::problem::Code;

#[unsafe(no_mangle)]
static __dbg_api_major_version: c_int = 1;
#[unsafe(no_mangle)]
static __dbg_api_minor_version: c_int = 0;
#[unsafe(no_mangle)]
static __dbg_is_attached: AtomicI32 = AtomicI32::new(0);
#[unsafe(no_mangle)]
static __dbg_target_id: AtomicI32 = AtomicI32::new(-1);
#[unsafe(no_mangle)]
static __dbg_target_so_pid: AtomicI32 = AtomicI32::new(-1);
#[unsafe(no_mangle)]
static __dbg_target_exe_name: [AtomicU8; 512] = [const { AtomicU8::new(0) }; 512];

/// The number of sinks that a debugger was told of. The lock is held while the variables above
/// describe one sink.
static ANNOUNCED: Mutex<u32> = Mutex::new(0);

// The two bodies differ, so that the linker does not fold them into one place to break at.
#[unsafe(no_mangle)]
extern "C" fn __dbg_target_so_loaded() {
    black_box(1);
}

#[unsafe(no_mangle)]
extern "C" fn __dbg_target_so_unloaded() {
    black_box(2);
}

/// Calls a hook by its name, since a tool may have interposed its own definition.
fn call_hook(name: &CStr, own: extern "C" fn()) {
    // SAFETY: the ABI gives both hooks this type, and the hook is called at once.
    let hook = Symbol::global(name).map_or(own, |hook| unsafe { hook.function() });
    black_box(hook)();
}

/// Tells an attached debugger of a sink that has loaded its libraries.
pub(crate) fn announce(device: u32, process: u32, executable: Option<String>) {
    if __dbg_is_attached.load(SeqCst) == 0 {
        return;
    }
    let mut announced = ANNOUNCED.lock();
    let name = executable.unwrap_or_else(|| "offload_main".into());
    let name = name.bytes().take(__dbg_target_exe_name.len() - 1).chain([0]);
    __dbg_target_exe_name.iter().zip(name).for_each(|(place, byte)| place.store(byte, SeqCst));
    __dbg_target_id.store(device.cast_signed(), SeqCst);
    __dbg_target_so_pid.store(process.cast_signed(), SeqCst);
    *announced += 1;
    call_hook(c"__dbg_target_so_loaded", __dbg_target_so_loaded);
}

/// Tells the debugger that each sink that it knows of has ended.
pub(crate) fn announce_exits() {
    for _ in 0..std::mem::take(&mut *ANNOUNCED.lock()) {
        call_hook(c"__dbg_target_so_unloaded", __dbg_target_so_unloaded);
    }
}

const TRACEBACK: &CStr = c"for__continue_traceback";

type Traceback = extern "C" fn(c_int) -> c_int;

/// This definition lets C programs link. It forwards to the real one, if Intel's Fortran runtime is
/// loaded.
#[unsafe(no_mangle)]
extern "C" fn for__continue_traceback(result: c_int) -> c_int {
    // SAFETY: Intel's Fortran runtime defines the function with this type, and it is called at once.
    Symbol::next(TRACEBACK).map_or(0, |next| unsafe { next.function::<Traceback>() }(result))
}

pub(crate) fn show_traceback(result: Code) {
    // SAFETY: every definition of the function has this type, and it is called at once.
    let first = Symbol::global(TRACEBACK).map(|first| unsafe { first.function::<Traceback>() });
    first.unwrap_or(for__continue_traceback)(result as c_int);
}
