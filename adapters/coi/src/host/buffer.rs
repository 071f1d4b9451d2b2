//! Buffers: their memory, their state and their lifetime.

use offsim_domain::plan::Layout;
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};
use offsim_ports::CoiError;

use super::call::Request;
use super::process::Link;
use super::session::{BufferId, Session, SessionError};
use crate::checked::{Failure, Status};
use crate::emulator::check_spare_files;
use crate::raw::PAGE;
use crate::wire::Operation;

/// Memory in a process.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub(super) span: Span<DeviceAddr>,
    /// COI's buffer, and where in it the span starts. If there is no such buffer, the sink does
    /// the copying.
    pub(super) place: Option<(BufferId, u64)>,
}

impl Link {
    pub(super) fn create_buffer(&self, layout: Layout) -> Result<Buffer, CoiError> {
        // COI gives whole pages, so a greater alignment needs extra bytes to choose a start from.
        let slack = layout.align().saturating_sub(PAGE) + layout.phase() % PAGE;
        let size = layout.size().get().max(1).checked_add(slack);
        let size = size.and_then(|size| size.checked_next_multiple_of(PAGE));
        let (id, size) = self.with_session(|session| {
            let free = self.memory.get() - session.used;
            let (requested, total) = (layout.size(), self.memory);
            let full = || CoiError::OutOfMemory { requested, free: ByteLen::new(free), total };
            let size = size.filter(|&size| size <= free).ok_or_else(full)?;
            match self.add_buffer(session, size, size) {
                Err(SessionError::Coi(Failure {
                    status: Status::OutOfMemory | Status::ResourceExhausted,
                    ..
                })) => Err(full().into()),
                id => Ok((id?, size)),
            }
        })?;
        let placed = self.place(id, if layout.is_zeroed() { size } else { 0 });
        let buffer = placed.and_then(|base| {
            let offset = layout.phase().wrapping_sub(base.get()) % layout.align();
            let span = Span::new(base.wrapping_offset(offset.cast_signed()), layout.size());
            let span = span.map_err(|_| CoiError::BadAddress(Span::empty(base)))?;
            Ok(Buffer { span, place: Some((id, offset)) })
        });
        // The first failure is the one to report.
        buffer.inspect_err(|_| _ = self.remove_buffer(id))
    }

    fn add_buffer(
        &self,
        session: &mut Session,
        size: u64,
        charge: u64,
    ) -> Result<BufferId, SessionError> {
        if self.emulation.is_some() {
            check_spare_files()?;
        }
        // SAFETY: a session exists only until its process is destroyed, so that handle is live.
        let handle = unsafe { session.api.create_buffer(session.process, size) }?;
        Ok(session.list_buffer(handle, size, charge))
    }

    /// Puts a new buffer on the device for good, clears its first `zeros` bytes, and gives its
    /// address.
    fn place(&self, id: BufferId, zeros: u64) -> Result<DeviceAddr, CoiError> {
        let address = self.with_session(|session| {
            let handle = session.buffer(id, "COIBufferSetState")?.handle;
            // SAFETY: both handles are listed, and `add_buffer` makes buffers that wrap no memory.
            Ok(unsafe { session.api.place_on_sink(handle, session.process) }?)
        })?;
        // The emulator's buffers are new files of zeros, and never leave the device.
        if self.emulation.is_none() {
            let pin = Request::new(Operation::Pin, zeros, &[]).with_buffer(id);
            self.order(pin, "keep a buffer on the device")?;
            self.with_session(|session| {
                session.buffers.entry(id).and_modify(|it| it.pinned_at = Some(address));
                Ok(())
            })?;
        }
        Ok(address)
    }

    pub(super) fn wrap_memory(&self, span: Span<DeviceAddr>) -> Result<Buffer, CoiError> {
        self.with_session(|session| {
            // The emulator crashes on a copy to a buffer that wraps the sink's memory, and unmaps
            // that memory when the buffer is destroyed.
            if self.emulation.is_some() || span.is_empty() {
                return Ok(Buffer { span, place: None });
            }
            // SAFETY: a session exists only until its process is destroyed, so that handle is live.
            let handle = unsafe { session.api.wrap_sink_memory(session.process, span) }?;
            Ok(Buffer { span, place: Some((session.list_buffer(handle, span.len().get(), 0), 0)) })
        })
    }

    pub(super) fn destroy_buffer(&self, buffer: Buffer) -> Result<(), CoiError> {
        buffer.place.map_or(Ok(()), |(id, _)| self.remove_buffer(id))
    }

    pub(super) fn remove_buffer(&self, id: BufferId) -> Result<(), CoiError> {
        let pinned_at = self.with_session(|session| {
            Ok(session.buffers.get_mut(&id).and_then(|record| record.pinned_at.take()))
        })?;
        if let Some(address) = pinned_at {
            let unpin = Request::new(Operation::Unpin, address.get(), &[]);
            self.order(unpin, "release a buffer on the device")?;
        }
        self.with_session(|session| {
            let record = session.buffer(id, "COIBufferDestroy")?;
            session.buffers.remove(&id);
            session.used -= record.charge;
            // SAFETY: the handle was listed until now, and nothing can find it any more.
            Ok(unsafe { session.api.destroy_buffer(record.handle) }?)
        })
    }

    /// Lends `body` a staging buffer, in which `len` bytes go to or from one of the sink's
    /// services. It is not charged, so a full device can still be served.
    pub(super) fn with_staging_buffer<T>(
        &self,
        len: ByteLen,
        body: impl FnOnce(BufferId) -> Result<T, CoiError>,
    ) -> Result<T, CoiError> {
        let staging = self.with_session(|session| self.add_buffer(session, len.get().max(1), 0))?;
        let outcome = body(staging);
        let removed = self.remove_buffer(staging);
        outcome.and_then(|value| removed.map(|()| value))
    }
}
