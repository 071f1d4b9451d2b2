//! A backend over Intel's COI libraries, or GCC's emulator of them.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! [`Coi`] is the host's side and [`CoiSink`] the device's. The design choices:
//!
//! - **Nothing links against COI.** Both libraries are opened at run time, by versioned symbol.
//!   Without them there are no engines, and [`Coi::unavailable`] says why.
//! - **There are three layers.** `raw` has the C types and functions, `checked` makes errors of
//!   results and keeps COI's rules on arguments, and `host` and `sink` own the handles.
//! - **A sink exports one run function**, `offsim_coi_run`. It serves the front end's functions,
//!   and does for the host what COI has no call for, such as finding a symbol.
//! - **The emulator is never let fail.** After an error it hangs or holds a global lock, so the
//!   `emulator` module gives each process a copy of its own, and answers it for a dead sink.
//!
//! Locks, outermost first: a process's session, the emulator's own, the process's vital signs.
//! The stand-in's may be taken under the session's, and nothing is taken under it.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("the COI backend needs x86-64 Linux with glibc");

mod checked;
mod emulator;
mod host;
mod raw;
mod sink;
mod system;
mod vitals;
mod wire;

pub use checked::Status;
pub use host::{Buffer, Coi, Event, Library, Pipeline, Process, Unavailable};
pub use raw::LoadError;
pub use sink::{CoiSink, ConnectError};
