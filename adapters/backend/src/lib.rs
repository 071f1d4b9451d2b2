//! The one place where a build of offsim names its backends.
//!
//! A *backend* is what runs kernels: a [`CoiPort`](offsim_ports::CoiPort) for the host's side and a
//! [`SinkPort`](offsim_ports::SinkPort) for the device's. The front ends (the Rust API, the
//! liboffloadmic libraries and the OpenMP library) [`open`] a [`Port`] on the host and [`connect`]
//! a [`Sink`] on the device. Only the OpenMP library names a backend: it uses the
//! simulator's own calls for a unified device, for the host's faults and for a kernel's accesses.
//!
//! | Cargo feature | Adds | `OFFSIM_BACKEND` |
//! |---|---|---|
//! | `sim` | the simulator | `sim` |
//! | `coi` | libcoi | `coi` |
//! | `external` | each `Backend` that a crate in the build has passed to `register!` | its name |
//!
//! The default backend is the first in this table that the build has.
//!
//! The feature `transport` adds the module of that name, which makes both sides of an external
//! backend from a stream of bytes.
//!
//! `Backend`, `Settings`, `register!`, the module `transport` and the features `external` and
//! `transport` follow semantic versioning. The rest of this crate is internal to offsim, and any
//! release may change it. The design choices:
//!
//! - **A build pays only for the backends that it has.** With one feature, [`Port`] is that
//!   backend's own type. Each further feature adds a branch to every call. Only calls to an
//!   external backend are indirect.
//! - **The linker collects the external backends.** No code has to run before they can be found,
//!   so a device can connect from a constructor, and a C library needs no set-up call.
//! - **A setting that the chosen backend cannot honour is an error**, where ignoring it would let a
//!   test pass that was meant to provoke a failure.

mod built_in;
mod error;
#[cfg(feature = "external")]
mod external;
mod host_faults;
mod options;
mod port;
mod registration;
mod selection;
mod sink;
#[cfg(all(doctest, feature = "sim", feature = "external"))]
mod soundness;
#[cfg(feature = "transport")]
pub mod transport;

pub use error::OpenError;
#[cfg(feature = "external")]
pub use external::{Backend, Settings};
pub use host_faults::explain_faults;
pub use offsim_domain::variables::{self, Fault};
pub use options::Options;
pub use port::Port;
pub use selection::{connect, open, selected};
pub use sink::Sink;

/// What only the simulator offers. Each of these is harmless while another backend is in use.
#[cfg(feature = "sim")]
pub mod simulator {
    pub use offsim_sim_device::{
        Config, ConfigError, HostFault, HostView, Placement, UnifiedSink, handle_host_faults,
        host_view, recover_from_host_faults, report_poisoned_access,
    };
}

/// The number of devices that libcoi finds, or why it finds none.
#[cfg(feature = "coi")]
pub fn probe_coi() -> Result<u32, String> {
    let coi = offsim_coi::Coi::new();
    match coi.unavailable() {
        Some(cause) => Err(cause.to_string()),
        None => Ok(offsim_ports::CoiPort::engine_count(&coi)),
    }
}

/// What [`register!`] expands to.
#[cfg(feature = "external")]
#[doc(hidden)]
pub mod __private {
    pub use linkme;

    pub use crate::external::OFFSIM_BACKENDS;
    pub use crate::registration::Registration;
}
