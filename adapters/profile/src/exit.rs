//! Saving the accounts of a program that exits without stopping its devices.

use std::sync::{Arc, Once, Weak};

use offsim_linux::process::at_exit;
use offsim_linux::sync::Mutex;

use crate::account::AccountKeeper;

static ALL: Mutex<Vec<Weak<AccountKeeper>>> = Mutex::new(Vec::new());

/// Finishes the account of `keeper` when the process exits, if the keeper still exists then.
pub(crate) fn finish_at_exit(keeper: &Arc<AccountKeeper>) {
    static REGISTRATION: Once = Once::new();
    REGISTRATION.call_once(|| at_exit(finish_all));
    let mut all = ALL.lock();
    all.retain(|other| other.strong_count() > 0);
    all.push(Arc::downgrade(keeper));
}

extern "C" fn finish_all() {
    // A forked child may have inherited the lock from a thread that it lacks.
    if let Some(all) = ALL.try_lock() {
        all.iter().filter_map(Weak::upgrade).for_each(|keeper| keeper.finish());
    }
}
