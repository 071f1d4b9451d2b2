//! Copying between the host's memory and a device's, on the calling thread.

use std::io;

use offsim_domain::plan::Way;
use offsim_domain::section::{Section, stripes};
use offsim_domain::{Address, HostAddr};
use offsim_linux::memory::{self, Direction, Piece};
use offsim_ports::{CoiError, copy_shaped};

use super::buffer::Placed;
use super::bulk;
use super::link::Link;
use crate::shared::{MAX_PAYLOAD, Operation, Request};

impl Link {
    /// Copies now, between sections of one size.
    ///
    /// # Safety
    /// The bytes of `host` are readable, and are writable and not otherwise in use if they are the
    /// destination. If the device's buffer wraps memory and is the destination, the device has no
    /// other use for those bytes meanwhile.
    #[inline]
    pub(super) unsafe fn copy(
        &self,
        way: Way,
        host: &Section<HostAddr>,
        device: Placed<'_>,
    ) -> Result<(), CoiError> {
        self.check()?;
        self.arena.check_live(device.buffer())?;
        if !self.arena.span().contains(device.buffer().span) {
            // SAFETY: the sections are this function's own, and the callee has the same conditions
            // on the host's bytes and on wrapped memory.
            return unsafe { self.copy_outside_arena(way, host, device) };
        }
        let (here, there) = (host.start().as_ptr::<u8>(), self.arena.host_view(device.start()));
        // SAFETY: the host's side is valid for this direction, by this function's conditions. The
        // device's side lies in its buffer, which lies in the view that `self` keeps mapped.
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

    /// Copies to or from an image's globals, or memory that a kernel has allocated for itself.
    ///
    /// # Safety
    /// The bytes of `host` are valid for the copy, and nothing else uses the destination meanwhile.
    unsafe fn copy_outside_arena(
        &self,
        way: Way,
        host: &Section<HostAddr>,
        device: Placed<'_>,
    ) -> Result<(), CoiError> {
        let pid = self.living_pid().ok_or_else(|| self.death(None))?;
        let direction = if way == Way::ToDevice { Direction::Write } else { Direction::Read };
        // SAFETY: the pieces are the bytes of the two sections, whose destination is free to
        // change.
        let mut outcome =
            unsafe { memory::copy_with_process(pid, direction, pieces(host, device)) };
        if outcome.as_ref().is_err_and(memory::is_denied) {
            outcome = Ok(());
            for piece in pieces(host, device).flat_map(|piece| piece.split(MAX_PAYLOAD)) {
                // SAFETY: the piece is a part of the two sections, whose host side is valid and
                // whose destination is free to change.
                outcome = unsafe { self.have_device_copy(pid, direction, piece) }?;
                if outcome.is_err() {
                    break;
                }
            }
        }
        outcome.map_err(|error| match error {
            _ if memory::is_process_gone(&error) => self.death(None),
            _ if memory::is_bad_address(&error) => CoiError::BadAddress(device.buffer().span),
            _ => CoiError::system("reach the device's globals", error),
        })
    }

    /// Has the device, whose process is `pid`, copy a piece that the host may not reach itself.
    ///
    /// # Safety
    /// The piece's local bytes are valid for the copy, nothing else uses its destination meanwhile,
    /// and it has at most [`MAX_PAYLOAD`] bytes.
    unsafe fn have_device_copy(
        &self,
        pid: u32,
        direction: Direction,
        Piece { local, remote, len }: Piece,
    ) -> Result<io::Result<()>, CoiError> {
        if pid == std::process::id() {
            let (from, to) =
                if direction == Direction::Write { (local, remote) } else { (remote, local) };
            // SAFETY: a unified device's memory is this process's, and the destination is free.
            return Ok(unsafe { memory::copy_own(from, to, len) });
        }
        // The host's bytes may be uninitialised, so they are never borrowed as a slice.
        let (here, mut bytes) = (HostAddr::new(local).as_ptr::<u8>(), vec![0; len]);
        let answer = if direction == Direction::Write {
            // SAFETY: the local bytes are readable, and `bytes` is a new block of their size.
            unsafe { here.copy_to_nonoverlapping(bytes.as_mut_ptr(), len) };
            self.ask(Request::new(Operation::Write, remote, &bytes), &mut [])?
        } else {
            self.ask(Request::new(Operation::Read, remote, &[]), &mut bytes)?
        };
        if direction == Direction::Read && answer == Ok(1) {
            // SAFETY: the local bytes are writable, and `bytes` is another block of their size.
            unsafe { here.copy_from_nonoverlapping(bytes.as_ptr(), len) };
        }
        Ok(match answer {
            Ok(1) => Ok(()),
            Ok(_) => Err(memory::bad_address()),
            Err(reason) => Err(io::Error::other(reason)),
        })
    }
}

/// The runs of bytes that are contiguous on both sides.
fn pieces<'a>(host: &'a Section<HostAddr>, device: Placed<'a>) -> impl Iterator<Item = Piece> {
    stripes(host.shape(), device.shape()).flat_map(move |stripe| {
        stripe.pieces().map(move |(here, there)| Piece {
            local: host.start().wrapping_offset(here).get(),
            remote: device.start().wrapping_offset(there).get(),
            len: stripe.piece.as_usize(),
        })
    })
}
