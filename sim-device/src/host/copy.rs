//! Copying between the host's memory and a device's, on the calling thread.

use offsim_domain::HostAddr;
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_ports::{CoiError, copy_shaped};
use rustix::io::Errno;

use super::arena::Placed;
use super::link::Link;
use super::{bulk, remote};

impl Link {
    /// Copies now, between sections of one size.
    ///
    /// # Safety
    /// The bytes of `host` are readable, or writable if they are the destination.
    #[inline]
    pub(super) unsafe fn copy(
        &self,
        way: Way,
        host: &Section<HostAddr>,
        device: Placed<'_>,
    ) -> Result<(), CoiError> {
        self.check()?;
        if !self.arena.span().contains(device.buffer()) {
            // SAFETY: the conditions are the caller's.
            return unsafe { self.copy_outside_arena(way, host, device) };
        }
        let (here, there) = (host.start().as_ptr::<u8>(), self.arena.host_view(device.start()));
        // SAFETY: the caller vouches for the host's side. The other lies in its buffer, which
        // lies in the view that `self` keeps alive.
        unsafe {
            match way {
                _ if bulk::suits(host.shape(), device.shape()) => {
                    bulk::copy(way, here, there, host.shape().run().as_usize(), &self.cores);
                }
                Way::ToDevice => copy_shaped(here, host.shape(), there, device.shape()),
                Way::ToHost => copy_shaped(there, device.shape(), here, host.shape()),
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::copy`].
    unsafe fn copy_outside_arena(
        &self,
        way: Way,
        host: &Section<HostAddr>,
        device: Placed<'_>,
    ) -> Result<(), CoiError> {
        let pid = self.living_pid().ok_or_else(|| self.death(None))?;
        // SAFETY: the conditions are the caller's.
        unsafe { remote::copy(pid, way, host, device) }.map_err(|errno| match errno {
            Errno::SRCH => self.death(None),
            Errno::FAULT => CoiError::BadAddress(device.buffer()),
            _ => CoiError::system("reach the device's globals with process_vm_readv/writev", errno),
        })
    }
}
