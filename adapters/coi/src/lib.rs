//! A backend over Intel's COI libraries, or GCC's emulator of them.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! COI is the library through which Intel's compilers reached a Xeon Phi. It calls a device an
//! *engine*, the program on it a *sink*, and a function that the host can call there a *run
//! function*. [`Coi`] is the host's side and [`CoiSink`] the device's. The design choices:
//!
//! - **Nothing links against COI.** Both libraries are opened at run time, by versioned symbol.
//!   Without them there are no engines, and [`Coi::unavailable`] says why.
//! - **There are three layers.** `raw` has the C types and functions. `checked` turns results into
//!   errors and keeps COI's rules on arguments. `host` and `sink` own the handles.
//! - **A sink exports one run function**, `offsim_coi_run`. It serves the front end's functions,
//!   and does for the host what COI has no call for, such as finding a symbol.
//! - **The emulator never sees a failure.** After one it hangs or holds a global lock, so the
//!   `emulator` module gives each process a copy of its own, and answers it for a dead sink.
//!
//! # Locks
//! A library may offload from its constructor, and then holds the dynamic loader's lock. So no lock
//! here is held across a call of the loader, and all are [`offsim_linux::sync`]'s.
//!
//! From the outermost in, the order is: a process's session, the emulator's own lock, the process's
//! liveness. The lock of the emulator's pipes may be taken under the session's, and is the last.

mod checked;
mod emulator;
mod host;
mod liveness;
mod raw;
mod sink;
mod wire;

pub use checked::Status;
pub use host::{Buffer, Coi, Event, Library, Pipeline, Process, Unavailable};
#[doc(hidden)]
pub use offsim_linux::before_main;
pub use raw::LoadError;
pub use sink::{CoiSink, ConnectError};
