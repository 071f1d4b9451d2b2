//! What all of OpenMP's routines do about a failure.

use std::ffi::c_int;

use offsim_ports::CoiError;
use offsim_runtime_host::Error;

use crate::problem::Problem;
use crate::runtime::Caller;
use crate::{activity, fatal, start};

/// Runs the body of the routine `name`. A routine's result has no room for the cause of a failure,
/// so a warning gives that. Only a dead device ends the program, since its data is lost.
pub(super) fn routine<T>(name: &str, body: impl FnOnce(Caller) -> Result<T, Error>) -> Option<T> {
    let place = || format!("in {name}");
    start::library().inspect(|library| library.watch_for_exit());
    match activity::during(&place, || body(start::caller())) {
        Ok(value) => Some(value),
        Err(error @ Error::Port { cause: CoiError::ProcessDied(_), .. }) => {
            fatal::abort(&Problem::from(error).at(place()))
        }
        Err(error) => {
            tracing::warn!("{name} failed: {}", Problem::from(error));
            None
        }
    }
}

/// Runs a [`routine`] that returns 0 on success, and -1 on failure.
pub(super) fn status(name: &str, body: impl FnOnce(Caller) -> Result<(), Error>) -> c_int {
    routine(name, body).map_or(-1, |()| 0)
}
