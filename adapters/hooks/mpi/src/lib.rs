//! Wrappers that say what each of MPI's calls does with the program's buffers, and let it reach a device's.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! An instrumented program's hooks install the wrappers. In any other program the runtime does, as its first
//! device starts. The design choices:
//!
//! - **Neither MPI needs a new build.** The wrappers stand in front of the C functions, which Fortran's
//!   bindings call too, and know MPICH's binary interface and Open MPI's.
//! - **MPI itself says which bytes a datatype has,** by unpacking one element.
//! - **A device's memory stays closed to the host.** A GPU-aware MPI is given the address at which the runtime
//!   sees those bytes, so the program's own access still faults.

mod datatypes;
mod library;
mod monitor;
mod operations;
mod reach;
mod requests;
mod statuses;

use std::ffi::{CStr, CString};
use std::sync::atomic::AtomicU64;

use offsim_linux::interpose::{calls_any, defines, definition};
use offsim_linux::modules::{self, Module};
use offsim_linux::wrap::{self, Wrapper};
use offsim_ports::hooks::Event;

pub use crate::monitor::Monitor;

/// Parts of the names of the functions that take a buffer, and whose use of it is not described.
const UNSEEN: [&str; 14] = [
    "mpi_rput",
    "mpi_rget",
    "mpi_raccumulate",
    "_get_accumulate",
    "_fetch_and_op",
    "_compare_and_swap",
    "_isendrecv",
    "mpi_file_read",
    "mpi_file_write",
    "mpi_file_iread",
    "mpi_file_iwrite",
    "neighbor_all",
    "_pready",
    "pack_external",
];

/// Wraps MPI's functions, if the process has them and that is not done. It tells `monitor` if the program
/// may still give MPI buffers that it will not hear of. Only the first call's monitor hears of buffers.
///
/// # Safety
/// No other thread redirects a function meanwhile.
pub unsafe fn wrap(monitor: &'static dyn Monitor) {
    if definition(c"PMPI_Send").is_none() {
        return;
    }
    monitor::set(monitor);
    let is_wrapped = library::find().is_some() && {
        let all: Vec<_> = operations::wrappers()
            .chain(requests::wrappers())
            .chain(datatypes::wrappers())
            .chain(reach::wrappers())
            .collect();
        let aliases: Vec<_> = all.iter().filter_map(alias).collect();
        // SAFETY: each wrapper takes the words that its function does, and passes the call on. An alias is
        // installed after its wrapper. This library is never unloaded, and the caller rules out other threads.
        [all, aliases].iter().all(|it| unsafe { wrap::install(it, |_| false) }.is_ok())
    };
    if !is_wrapped || calls_unseen_function() {
        monitor.announce(&Event::UnseenMpi);
    }
}

/// The same wrapper under the name without `P`, unless a profiling tool has that. The tool calls `wrapper`.
fn alias(wrapper: &Wrapper) -> Option<Wrapper> {
    let address =
        |name: &str| Some(definition(&CString::from_vec_with_nul(name.into()).ok()?)?.address);
    let (name, original) = (&wrapper.name[1..], address(wrapper.name)?);
    let is_new = original != wrapper.function.addr() as u64;
    (is_new && address(name)? == original).then(|| Wrapper {
        name,
        function: wrapper.function,
        original: Box::leak(Box::new(AtomicU64::new(0))),
    })
}

fn calls_unseen_function() -> bool {
    let is_unseen = |name: &CStr| {
        let name = name.to_string_lossy().to_lowercase();
        name.starts_with("mpi_")
            && (name.ends_with("_c") || UNSEEN.iter().any(|it| name.contains(it)))
    };
    // These are of MPI itself, and of its bindings. An executable may have a copy of the last.
    let is_mpis = |it: Module<'_>| {
        [c"PMPI_Send", c"pmpi_send_", c"pmpi_send_f08_", c"_ZN3MPI10COMM_WORLDE"]
            .iter()
            .any(|name| defines(it, name))
            && !it.name().is_empty()
    };
    modules::find_map(|module| (!is_mpis(module) && calls_any(module, is_unseen)).then_some(()))
        .is_some()
}
