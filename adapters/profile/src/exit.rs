//! Saving the accounts of a program that exits without stopping its devices.

use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;

use super::Profiler;

static ALL: Mutex<Vec<Weak<Profiler>>> = Mutex::new(Vec::new());

/// Has `profiler` finish when the process exits, if it is still there.
pub(super) fn finish_then(profiler: &Arc<Profiler>) {
    static AT_EXIT: Once = Once::new();
    extern "C" fn finish_all() {
        // A forked child may have inherited the lock from a thread that it lacks.
        if let Some(all) = ALL.try_lock() {
            all.iter().filter_map(Weak::upgrade).for_each(|profiler| profiler.finish());
        }
    }
    // SAFETY: libc runs the handler before it unloads the module that has it.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(finish_all) });
    let mut all = ALL.lock();
    all.retain(|other| other.strong_count() > 0);
    all.push(Arc::downgrade(profiler));
}
