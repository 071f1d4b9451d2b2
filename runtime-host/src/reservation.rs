//! Sharing devices with other runtimes and programs.

use std::sync::Arc;

use offsim_ports::CoiPort;

use crate::{Device, Error};

/// Decides who may use a device, as Intel's ORSL calls do. Devices have their backend's numbers.
pub trait Reservation: Send + Sync {
    /// Takes the device for one offload, waiting for it if need be. `false` refuses the offload.
    fn reserve(&self, device: u32) -> bool;

    /// Takes the device for one optional offload if it is free now.
    fn try_reserve(&self, device: u32) -> bool;

    /// Ends one reservation. It is called on the thread that finishes the offload.
    fn release(&self, device: u32);
}

/// A reservation, which lasts until this is dropped.
pub(crate) struct Reserved(Arc<dyn Reservation>, u32);

impl Drop for Reserved {
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

impl<P: CoiPort> Device<P> {
    /// There is nothing to hold if nobody decides.
    #[inline]
    pub(crate) fn reserve(&self, waits: bool) -> Result<Option<Reserved>, Error> {
        let Some(hook) = &self.hooks.reservation else { return Ok(None) };
        let engine = self.engine;
        if if waits { hook.reserve(engine) } else { hook.try_reserve(engine) } {
            Ok(Some(Reserved(Arc::clone(hook), engine)))
        } else {
            Err(Error::NotReserved(self.index))
        }
    }
}
