//! What a backend can do.

use offsim_backend::Port;
use offsim_ports::CoiPort;

/// What a runtime's backend can do beyond running kernels. Asking for something that it cannot do
/// gives [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// Whether the runtime can [check](crate::Builder::check) for mapping bugs.
    pub checking: bool,
    /// Whether a stream can be [confined](crate::Device::stream_on_threads) to some threads.
    pub confined_streams: bool,
}

impl Capabilities {
    pub(crate) fn of(port: &Port) -> Self {
        let checking = port.extensions().inspection.is_some();
        Self { checking, confined_streams: port.capabilities().cpu_masks }
    }
}
