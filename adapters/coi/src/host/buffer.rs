//! Buffers: their memory, their state and their lifetime.

use offsim_domain::plan::Layout;
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};
use offsim_ports::CoiError;

use super::call::Request;
use super::process::Link;
use super::session::{Fault, Holding, Session, check_listed};
use crate::checked::{Failure, Status};
use crate::emulator::check_spare_files;
use crate::raw::{self, PAGE};
use crate::wire::Operation;

/// Memory in a process.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub(super) span: Span<DeviceAddr>,
    /// COI's buffer, and where in it the span starts. With none, the sink does the copying.
    pub(super) place: Option<(raw::Buffer, u64)>,
}

impl Link {
    pub(super) fn create_buffer(&self, layout: Layout) -> Result<Buffer, CoiError> {
        // COI gives whole pages, so a greater alignment takes room to move in.
        let slack = layout.align().saturating_sub(PAGE) + layout.phase() % PAGE;
        let size = layout.size().get().max(1).checked_add(slack);
        let size = size.and_then(|size| size.checked_next_multiple_of(PAGE));
        let (handle, size) = self.with_session(|session| {
            let free = self.memory.get() - session.used;
            let (requested, total) = (layout.size(), self.memory);
            let full = || CoiError::OutOfMemory { requested, free: ByteLen::new(free), total };
            let size = size.filter(|&size| size <= free).ok_or_else(full)?;
            match self.add_buffer(session, size, size) {
                Err(Fault::Coi(Failure {
                    status: Status::OutOfMemory | Status::ResourceExhausted,
                    ..
                })) => Err(full().into()),
                handle => Ok((handle?, size)),
            }
        })?;
        let placed = self.place(handle, if layout.is_zeroed() { size } else { 0 });
        let buffer = placed.and_then(|base| {
            let offset = layout.phase().wrapping_sub(base.get()) % layout.align();
            let span = Span::new(base.wrapping_offset(offset.cast_signed()), layout.size());
            let span = span.map_err(|_| CoiError::BadAddress(Span::empty(base)))?;
            Ok(Buffer { span, place: Some((handle, offset)) })
        });
        // The first failure is the one to report.
        buffer.inspect_err(|_| _ = self.remove_buffer(handle))
    }

    fn add_buffer(
        &self,
        session: &mut Session,
        size: u64,
        charge: u64,
    ) -> Result<raw::Buffer, Fault> {
        if self.emulation.is_some() {
            check_spare_files()?;
        }
        // SAFETY: the session's process is live.
        let handle = unsafe { session.api.create_buffer(session.process, size) }?;
        session.buffers.insert(handle, Holding { charge, pinned_at: None });
        session.used += charge;
        Ok(handle)
    }

    /// Puts a new buffer on the device for good, with `zeros` bytes cleared.
    fn place(&self, handle: raw::Buffer, zeros: u64) -> Result<DeviceAddr, CoiError> {
        // SAFETY: nobody else has the handle, so it is live for as long as the session is.
        let place = |it: &mut Session| Ok(unsafe { it.api.place_on_sink(handle, it.process) }?);
        let address = self.with_session(place)?;
        // The emulator's buffers are new files, and never leave.
        if self.emulation.is_none() {
            let pin = Request::new(Operation::Pin, zeros, &[]).with_buffer(handle);
            self.order(pin, "keep a buffer on the device")?;
            self.with_session(|session| {
                session.buffers.entry(handle).and_modify(|it| it.pinned_at = Some(address));
                Ok(())
            })?;
        }
        Ok(address)
    }

    pub(super) fn wrap_memory(&self, span: Span<DeviceAddr>) -> Result<Buffer, CoiError> {
        self.with_session(|session| {
            // The emulator crashes on a copy to such a buffer, and unmaps its memory at the end.
            if self.emulation.is_some() || span.is_empty() {
                return Ok(Buffer { span, place: None });
            }
            // SAFETY: the session's process is live.
            let handle = unsafe { session.api.wrap_sink_memory(session.process, span) }?;
            session.buffers.insert(handle, Holding::default());
            Ok(Buffer { span, place: Some((handle, 0)) })
        })
    }

    pub(super) fn destroy_buffer(&self, buffer: Buffer) -> Result<(), CoiError> {
        buffer.place.map_or(Ok(()), |(handle, _)| self.remove_buffer(handle))
    }

    pub(super) fn remove_buffer(&self, handle: raw::Buffer) -> Result<(), CoiError> {
        let pinned_at = self.with_session(|session| {
            Ok(session.buffers.get_mut(&handle).and_then(|holding| holding.pinned_at.take()))
        })?;
        if let Some(address) = pinned_at {
            let unpin = Request::new(Operation::Unpin, address.get(), &[]);
            self.order(unpin, "release a buffer on the device")?;
        }
        self.with_session(|session| {
            let holding = session.buffers.remove(&handle);
            check_listed(holding.is_some(), "COIBufferDestroy")?;
            session.used -= holding.unwrap_or_default().charge;
            // SAFETY: the handle was listed until now.
            Ok(unsafe { session.api.destroy_buffer(handle) }?)
        })
    }

    /// Lends `body` a buffer to carry `len` bytes to or from one of the sink's services. It is not
    /// charged, so a full device can still be served.
    pub(super) fn with_carrier<T>(
        &self,
        len: ByteLen,
        body: impl FnOnce(raw::Buffer) -> Result<T, CoiError>,
    ) -> Result<T, CoiError> {
        let carrier = self.with_session(|session| self.add_buffer(session, len.get().max(1), 0))?;
        let outcome = body(carrier);
        let removed = self.remove_buffer(carrier);
        outcome.and_then(|value| removed.map(|()| value))
    }
}
