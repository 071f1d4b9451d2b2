//! The handle that an entry is called with.

use offsim_domain::wire::Failure;
use offsim_runtime_sink::Region;

/// `OFFLOAD`: one run of an entry.
pub(crate) struct Run<'run, 'call> {
    pub(crate) region: &'run mut Region<'call>,
    /// What went wrong after the kernel.
    pub(crate) outcome: Result<(), Failure>,
}
