//! Which device this process is, if it is one.

use std::sync::OnceLock;

use offsim_runtime_host::openmp::DeviceIdentity;

static IDENTITY: OnceLock<DeviceIdentity> = OnceLock::new();

/// The host has no identity, and neither has a unified device, which runs in the host's process.
#[inline]
pub fn get() -> Option<DeviceIdentity> {
    IDENTITY.get().copied()
}

/// Makes this process a device for good.
pub fn set(identity: DeviceIdentity) {
    IDENTITY.get_or_init(|| identity);
}
