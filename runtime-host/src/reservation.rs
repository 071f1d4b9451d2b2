//! Sharing devices with other runtimes and programs.

use std::sync::Arc;

/// Decides who may use a device, as Intel's ORSL calls do. Devices have their backend's numbers.
pub trait Reservation: Send + Sync {
    /// Takes the device for one offload, waiting for it if need be. `false` refuses the offload.
    fn reserve(&self, device: u32) -> bool;

    /// Takes the device for one optional offload, if the device is free now.
    fn try_reserve(&self, device: u32) -> bool;

    /// Ends one reservation. It is called on the thread that finishes the offload.
    fn release(&self, device: u32);
}

/// A reservation of one device, which lasts until this is dropped.
pub(crate) struct Reserved {
    hook: Arc<dyn Reservation>,
    device: u32,
}

impl Reserved {
    pub(crate) fn take(hook: &Arc<dyn Reservation>, device: u32, waits: bool) -> Option<Self> {
        let is_granted = if waits { hook.reserve(device) } else { hook.try_reserve(device) };
        is_granted.then(|| Self { hook: Arc::clone(hook), device })
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        self.hook.release(self.device);
    }
}
