//! One backend of a build.

use crate::{OpenError, Options, Port, Sink};

/// A backend's name, and the ways into its two sides.
#[derive(Debug)]
#[cfg_attr(not(feature = "external"), expect(unreachable_pub, reason = "`register!` names it"))]
pub struct Registration {
    pub(crate) name: &'static str,
    pub(crate) open: fn(&Options) -> Result<Port, OpenError>,
    /// Takes the sink's name. It may change the environment, so no other thread may be running.
    pub(crate) connect: unsafe fn(&str) -> Option<Sink>,
}
