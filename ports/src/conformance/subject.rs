//! What the suite is run on.

use crate::{CoiPort, SinkProgram};

/// A backend under test.
#[derive(Debug)]
pub struct Subject<P> {
    pub(super) port: P,
    pub(super) program: SinkProgram,
    pub(super) library: Vec<u8>,
}

impl<P: CoiPort> Subject<P> {
    /// `program` must serve the suite's [`functions`](super::functions()), and `library` must be
    /// [`LIBRARY_SOURCE`](super::LIBRARY_SOURCE) built for the device.
    pub fn new(port: P, program: SinkProgram, library: Vec<u8>) -> Self {
        Self { port, program, library }
    }
}
