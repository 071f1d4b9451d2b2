//! Carrying logs from all processes of a run to the command that reports on them.
//!
//! A process makes its log as a file in memory, maps it, and hands the file to the command's
//! [`Collector`] through a Unix socket. That takes two descriptors for a moment. From then on,
//! a [`Writer`] only stores to memory, and the command holds the file. So the log needs no disk, no
//! descriptor and no permission, and it outlives the process however that ends.
//!
//! The design choices:
//!
//! - **The collector has two sockets.** The abstract one is open to any user and any view of the
//!   file system. The one in the temporary folder serves a process in another network namespace.
//! - **A secret in the environment admits a log.** Any user of the machine can reach the sockets.
//! - **No loss is silent.** The collector learns of a log that it could not take, that overflowed,
//!   or whose process still runs. A process that cannot reach the collector ends with an error.

mod address;
mod collector;
mod layout;
mod writer;

pub use self::collector::{Collector, Received, State};
pub use self::writer::Writer;

#[cfg(test)]
mod tests;
