//! The OpenMP routines that the host calls here.
//!
//! OpenMP keeps its settings for each thread, and any of the device's threads may run the next
//! kernel. So each thread applies the host's latest settings before it runs one.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::wire::Failure;
use offsim_liboffload_shared::descriptors::{self, Kind, VarDesc};
use offsim_liboffload_shared::libc_support::say;
use offsim_liboffload_shared::routines::Call;
use offsim_linux::sync::Mutex;
use offsim_runtime_sink::Region;

use crate::run::Run;

/// The last call of each routine that sets something, with its position among all such calls.
static SETTINGS: Mutex<Vec<(u64, Call)>> = Mutex::new(Vec::new());
static NEWEST: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static APPLIED: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn apply_new_settings() {
    if APPLIED.get() != NEWEST.load(Relaxed) {
        for &(number, mut call) in SETTINGS.lock().iter().filter(|it| it.0 > APPLIED.get()) {
            // SAFETY: only routines that change a setting are remembered, and none of those takes a
            // lock.
            let _ = unsafe { call.perform() };
            APPLIED.set(number);
        }
    }
}

/// # Safety
/// `run` must be the host's call of a routine.
pub(crate) unsafe extern "C" fn entry(run: &mut Run<'_, '_>) {
    // SAFETY: the region is that of our caller's run, which is the host's call of a routine.
    run.outcome = unsafe { answer(run.region) };
}

/// # Safety
/// `region` must be the host's call of a routine.
unsafe fn answer(region: &mut Region<'_>) -> Result<(), Failure> {
    let mut call = Call::default();
    let call = &raw mut call;
    // SAFETY: the host sends exactly one `Call`, which `call` can hold until the region is left.
    // Any lock in it is a copy of the program's, in the state that the routine needs.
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

/// Makes the call in this process, since a kernel is on its target already, whichever it names.
///
/// # Safety
/// A lock in `call` must be in the state that its routine needs.
unsafe fn perform_here(_: c_int, _: c_int, call: &mut Call) {
    // SAFETY: our caller has any lock in the state that the routine needs.
    if let Err(cause) = unsafe { call.perform() } {
        say("warning", cause);
    }
}

offsim_liboffload_shared::export_target_routines!(perform_here);
