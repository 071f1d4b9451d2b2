//! The device's side of whichever backend started this process.

use std::convert::Infallible;
use std::fmt;

use offsim_ports::{RunFunction, SinkPort};

/// A device's connection to its host, on any backend of this build.
///
/// It passes its functions only the inputs that the host gave to
/// [`CoiPort::run`](offsim_ports::CoiPort::run), which is what `offsim_runtime_sink::serve` needs.
pub struct Sink {
    engine_index: u32,
    engine_count: u32,
    serve: Box<Serve>,
}

type Serve = dyn FnOnce(&[RunFunction<'_>]) -> Infallible;

impl Sink {
    #[cfg(any(feature = "sim", feature = "coi", feature = "external"))]
    pub(crate) fn new(port: impl SinkPort + 'static) -> Self {
        Self {
            engine_index: port.engine_index(),
            engine_count: port.engine_count(),
            serve: Box::new(|functions| port.serve(functions)),
        }
    }
}

impl SinkPort for Sink {
    fn engine_index(&self) -> u32 {
        self.engine_index
    }

    fn engine_count(&self) -> u32 {
        self.engine_count
    }

    fn serve(self, functions: &[RunFunction<'_>]) -> ! {
        match (self.serve)(functions) {}
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sink")
            .field("engine_index", &self.engine_index)
            .field("engine_count", &self.engine_count)
            .finish_non_exhaustive()
    }
}
