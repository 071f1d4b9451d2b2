//! The device's view of the host.

use std::fmt;

/// A function that the host can call on a pipeline.
#[derive(Clone, Copy)]
pub struct RunFunction<'a> {
    /// The name by which the host finds it.
    pub name: &'a str,
    /// Takes the call's input and a buffer for its output, and returns the output's length.
    #[allow(clippy::type_complexity, reason = "an alias would hide the signature")]
    pub body: &'a (dyn Fn(&[u8], &mut [u8]) -> usize + Sync),
}

impl fmt::Debug for RunFunction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunFunction").field(&self.name).finish()
    }
}

/// The connection of a device's process, which COI calls the *sink*, to its host.
///
/// A run function may trust the addresses in its input, and any type can implement this trait. So
/// whatever hands such functions to a `SinkPort` is `unsafe`, and its caller promises that the port
/// passes on only what the host gave to [`CoiPort::run`](crate::CoiPort::run).
pub trait SinkPort {
    /// The index of the engine on which this process runs.
    fn engine_index(&self) -> u32;

    /// The number of engines that the host has.
    fn engine_count(&self) -> u32;

    /// Runs the host's calls, each pipeline on a thread of its own. When the host stops the
    /// process, this exits as C's `exit` does.
    fn serve(self, functions: &[RunFunction<'_>]) -> !;
}
