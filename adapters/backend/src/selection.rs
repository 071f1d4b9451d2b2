//! Choosing among the backends of this build.

use offsim_domain::variables::BACKEND;

use crate::built_in::BUILT_IN;
use crate::options::variable;
use crate::registration::Registration;
use crate::{OpenError, Options, Port, Sink};

/// Opens the host's side of the backend that `options` or `OFFSIM_BACKEND` names, or else of the
/// default one. No device is started yet.
pub fn open(options: &Options) -> Result<Port, OpenError> {
    (select(options)?.open)(options)
}

/// The name of the backend that [`open`] would choose.
pub fn selected(options: &Options) -> Result<&'static str, OpenError> {
    Ok(select(options)?.name)
}

/// The connection to the host, if any backend has started this process as the sink called `name`.
///
/// # Safety
/// No other thread may be running, since a backend changes the environment as it connects.
pub unsafe fn connect(name: &str) -> Option<Sink> {
    // SAFETY: our caller has no other thread, which is all that each `connect` requires.
    backends().find_map(|backend| unsafe { (backend.connect)(name) })
}

fn backends() -> impl Iterator<Item = &'static Registration> {
    let backends = BUILT_IN.iter();
    #[cfg(feature = "external")]
    let backends = backends.chain(crate::external::OFFSIM_BACKENDS.static_slice());
    backends
}

fn select(options: &Options) -> Result<&'static Registration, OpenError> {
    match (&options.backend, variable(BACKEND)) {
        (Some(name), _) => find(name),
        (None, Some(name)) => find(&name).map_err(|error| error.in_variable(BACKEND)),
        (None, None) => find(names().first().unwrap_or(&"sim")),
    }
}

/// The built-in names, and then the others in an order that does not depend on the linker.
fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = backends().map(|backend| backend.name).collect();
    names[BUILT_IN.len()..].sort_unstable();
    names
}

fn find(name: &str) -> Result<&'static Registration, OpenError> {
    let mut matches = backends().filter(|backend| backend.name.eq_ignore_ascii_case(name));
    match (matches.next(), matches.next()) {
        (Some(backend), None) => Ok(backend),
        (Some(backend), Some(_)) => Err(OpenError::AmbiguousBackend(backend.name)),
        (None, _) => Err(OpenError::UnknownBackend { name: name.to_owned(), built: names() }),
    }
}
