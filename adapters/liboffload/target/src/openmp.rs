//! The OpenMP routines that the host calls here.
//!
//! OpenMP keeps its settings for each thread, and any of the device's may run the next kernel. So
//! each thread repeats the host's latest settings before it does.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::wire::Failure;
use offsim_liboffload_shared::descriptors::{self, Kind, VarDesc};
use offsim_liboffload_shared::libc_support::say;
use offsim_liboffload_shared::routines::Call;
use offsim_runtime_sink::Region;
use parking_lot::Mutex;

use crate::kernels::Run;

/// The last call of each routine that sets something, with its number.
static SETTINGS: Mutex<Vec<(u64, Call)>> = Mutex::new(Vec::new());
static NEWEST: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static APPLIED: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn catch_up() {
    if APPLIED.get() != NEWEST.load(Relaxed) {
        for &(number, mut call) in SETTINGS.lock().iter().filter(|it| it.0 > APPLIED.get()) {
            // SAFETY: it has no lock. It has succeeded before, on another thread.
            let _ = unsafe { call.perform() };
            APPLIED.set(number);
        }
    }
}

/// # Safety
/// `run` is that of the host's call of a routine.
pub(crate) unsafe extern "C" fn entry(run: &mut Run<'_, '_>) {
    // SAFETY: the conditions are the caller's.
    run.outcome = unsafe { answer(run.region) };
}

unsafe fn answer(region: &mut Region<'_>) -> Result<(), Failure> {
    let mut call = Call::default();
    let call = &raw mut call;
    // SAFETY: the host sends one call, and vouches for its lock.
    unsafe {
        descriptors::enter(region, &[VarDesc::new(Kind::Data, call)])?;
        (*call).perform().map_err(Failure::Refused)?;
        remember(*call);
        region.leave()
    }
}

fn remember(call: Call) {
    if call.is_setting() {
        let mut settings = SETTINGS.lock();
        settings.retain(|(_, earlier)| earlier.name() != call.name());
        settings.push((NEWEST.fetch_add(1, Relaxed) + 1, call));
    }
}

/// A kernel is on its target already, whichever it names.
unsafe fn perform_here(_: c_int, _: c_int, call: &mut Call) {
    // SAFETY: the conditions are the caller's.
    if let Err(cause) = unsafe { call.perform() } {
        say("warning", cause);
    }
}

offsim_liboffload_shared::export_target_routines!(perform_here);
