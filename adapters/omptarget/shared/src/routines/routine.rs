//! What all of OpenMP's routines need of a front end, and what they do about a failure.

use std::ffi::{c_int, c_void};

use offsim_backend::Port;
use offsim_ports::CoiError;
use offsim_runtime_host::Error;
use offsim_runtime_host::openmp::{Caller, HostSettings};

use crate::activity;
use crate::fatal::{self, Host};
use crate::problem::Problem;

/// A library that exports OpenMP's routines.
pub trait FrontEnd: Host {
    /// The settings of the host's OpenMP library.
    type Settings: HostSettings + 'static;

    /// The code that is calling a routine now. On the host, the devices are then ready for use.
    fn caller() -> Caller<'static, Port, Self::Settings>;

    /// Makes `work` a task that waits for the dependences of some `omp_depend_t` objects.
    ///
    /// # Safety
    /// `objects` is null, or has `count` initialised objects. `work` may run on another thread, and
    /// all that it uses lasts until the task is over.
    unsafe fn later(count: c_int, objects: *const c_void, work: impl FnOnce() + 'static);
}

/// Runs the body of the routine `name`. A routine's result has no room for the cause of a failure,
/// so a warning gives that. Only a dead device ends the program, since its data is lost.
pub fn routine<F: FrontEnd, T>(
    name: &str,
    body: impl FnOnce(Caller<'static, Port, F::Settings>) -> Result<T, Error>,
) -> Option<T> {
    let place = || format!("in {name}");
    match activity::during(&place, || body(F::caller())) {
        Ok(value) => Some(value),
        Err(error @ Error::Port { cause: CoiError::ProcessDied(_), .. }) => {
            fatal::abort::<F>(&Problem::from(error).at(place()))
        }
        Err(error) => {
            tracing::warn!("{name} failed: {}", Problem::from(error));
            None
        }
    }
}

/// Runs a [`routine`] that returns 0 on success, and -1 on failure.
pub fn status<F: FrontEnd>(
    name: &str,
    body: impl FnOnce(Caller<'static, Port, F::Settings>) -> Result<(), Error>,
) -> c_int {
    routine::<F, _>(name, body).map_or(-1, |()| 0)
}
