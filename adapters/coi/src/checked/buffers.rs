//! Buffers and copies.

use std::ptr::{null, null_mut, without_provenance_mut};

use offsim_domain::plan::Way;
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};

use super::{Arrays, Failure, HostApi, check, first_of};
use crate::raw::{self, ANY_COPY, Buffer, Event, Mapping, NORMAL_BUFFER, Process};

impl HostApi {
    /// # Safety
    /// The handle is live.
    pub(crate) unsafe fn create_buffer(
        &self,
        process: Process,
        len: u64,
    ) -> Result<Buffer, Failure> {
        let (mut buffer, process) = (Buffer::default(), &raw const process);
        // SAFETY: the process is live, and the list of one process and the place for the handle are
        // locals.
        unsafe {
            call!(
                self.0,
                COIBufferCreate(len, NORMAL_BUFFER, 0, null(), 1, process, &raw mut buffer)
            )
        }?;
        Ok(buffer)
    }

    /// # Safety
    /// The handle is live, and `memory` stays writable for as long as the buffer lives.
    pub(crate) unsafe fn wrap_host_memory(
        &self,
        process: Process,
        memory: Span<HostAddr>,
    ) -> Result<Buffer, Failure> {
        // SAFETY: the process is live, and the caller keeps the host's memory writable while the
        // buffer lives.
        unsafe { self.wrap(process, memory.start().as_ptr(), memory.len().get(), 0) }
    }

    /// # Safety
    /// The handle is live.
    pub(crate) unsafe fn wrap_sink_memory(
        &self,
        process: Process,
        memory: Span<DeviceAddr>,
    ) -> Result<Buffer, Failure> {
        let start = without_provenance_mut(memory.start().get() as usize);
        // SAFETY: the process is live, and with this flag the host never follows the pointer.
        unsafe { self.wrap(process, start, memory.len().get(), raw::SINK_MEMORY) }
    }

    /// # Safety
    /// The handle is live. Unless `flags` says that the memory is the sink's, it stays writable for
    /// as long as the buffer lives.
    unsafe fn wrap(
        &self,
        process: Process,
        start: *mut u8,
        len: u64,
        flags: u32,
    ) -> Result<Buffer, Failure> {
        let mut buffer = Buffer::default();
        let (start, process, new) = (start.cast(), &raw const process, &raw mut buffer);
        // SAFETY: the process is live, the memory is valid on the side that `flags` names, and the
        // other two pointers are to locals.
        unsafe {
            call!(
                self.0,
                COIBufferCreateFromMemory(len, NORMAL_BUFFER, flags, start, 1, process, new)
            )
        }?;
        Ok(buffer)
    }

    /// The call blocks for as long as the sink holds a reference.
    ///
    /// # Safety
    /// The handle is live, and is not used afterwards.
    pub(crate) unsafe fn destroy_buffer(&self, buffer: Buffer) -> Result<(), Failure> {
        // SAFETY: the handle is live, and the caller does not use it again.
        unsafe { call!(self.0, COIBufferDestroy(buffer)) }
    }

    /// Makes a new buffer valid on the sink alone, so that writes go there, and gives its
    /// address.
    ///
    /// # Safety
    /// The handles are live, and the buffer wraps no memory.
    pub(crate) unsafe fn place_on_sink(
        &self,
        buffer: Buffer,
        process: Process,
    ) -> Result<DeviceAddr, Failure> {
        let mut address = 0;
        // SAFETY: both handles are live, and the only pointer is to a local. With no event to fill,
        // each call blocks.
        unsafe {
            for (place, state) in [(process, raw::VALID), (Process::SOURCE, raw::INVALID)] {
                call!(
                    self.0,
                    COIBufferSetState(buffer, place, state, raw::NO_MOVE, 0, null(), null_mut())
                )?;
            }
            call!(self.0, COIBufferGetSinkAddress(buffer, &raw mut address))?;
        }
        Ok(DeviceAddr::new(address))
    }

    /// Calls `body` with the host's view of a whole buffer.
    ///
    /// # Safety
    /// The handle is live, and nothing else on the host uses it meanwhile.
    pub(crate) unsafe fn with_mapped(
        &self,
        buffer: Buffer,
        body: impl FnOnce(*mut u8),
    ) -> Result<(), Failure> {
        let (mut mapping, mut view) = (Mapping::default(), null_mut());
        let (kind, new, at) = (raw::MAP_READ_WRITE, &raw mut mapping, &raw mut view);
        // SAFETY: the handle is live and not otherwise in use, and both results go to locals.
        unsafe { call!(self.0, COIBufferMap(buffer, 0, 0, kind, 0, null(), null_mut(), new, at)) }?;
        body(view.cast());
        // SAFETY: the mapping was just made, and `body`, its only user, has returned.
        unsafe { call!(self.0, COIBufferUnmap(mapping, 0, null(), null_mut())) }
    }

    /// Starts a copy between `host`, which is not empty, and a buffer.
    ///
    /// # Safety
    /// The handles are live, the buffer has those bytes, and `host` stays valid for the copy until
    /// the event has fired.
    pub(crate) unsafe fn transfer(
        &self,
        way: Way,
        (buffer, offset): (Buffer, u64),
        host: Span<HostAddr>,
        after: &[Event],
    ) -> Result<Event, Failure> {
        let mut event = Event::default();
        let (at, len, done) = (host.start().as_ptr(), host.len().get(), &raw mut event);
        let (count, after) = (after.len() as u32, first_of(after));
        // SAFETY: the handles are live, the bytes lie in the buffer, and the caller keeps `host`
        // valid until the event fires. COI copies the list of events.
        unsafe {
            match way {
                Way::ToDevice => {
                    call!(
                        self.0,
                        COIBufferWrite(buffer, offset, at, len, ANY_COPY, count, after, done)
                    )
                }
                Way::ToHost => {
                    call!(
                        self.0,
                        COIBufferRead(buffer, offset, at, len, ANY_COPY, count, after, done)
                    )
                }
            }
        }?;
        Ok(event)
    }

    /// Starts a multi-dimensional copy, if the library has those.
    ///
    /// # Safety
    /// The handles are live, and the buffer has the bytes that `arrays` describes. `arrays`, and
    /// the host's bytes that it describes, stay valid until the event has fired.
    pub(crate) unsafe fn transfer_arrays(
        &self,
        way: Way,
        buffer: Buffer,
        arrays: *mut Arrays,
        after: &[Event],
    ) -> Option<Result<Event, Failure>> {
        let mut event = Event::default();
        let (count, after, done) = (after.len() as u32, first_of(after), &raw mut event);
        // SAFETY: the handles are live, and the caller keeps both descriptors, and the host's bytes
        // that they describe, valid until the event fires.
        let started = unsafe {
            let (host, device) = (&raw mut (*arrays).host, &raw mut (*arrays).device);
            let offset = (*arrays).offset;
            match way {
                Way::ToDevice => {
                    let (write, any) = (self.0.COIBufferWriteMultiD?, Process::default());
                    let code =
                        write(buffer, any, offset, device, host, ANY_COPY, count, after, done);
                    check("COIBufferWriteMultiD", code)
                }
                Way::ToHost => {
                    let read = self.0.COIBufferReadMultiD?;
                    let code = read(buffer, offset, host, device, ANY_COPY, count, after, done);
                    check("COIBufferReadMultiD", code)
                }
            }
        };
        Some(started.map(|()| event))
    }

    /// Starts to copy `len` bytes, which is not 0, to the start of another buffer.
    ///
    /// # Safety
    /// The handles are live, and both buffers have those bytes.
    pub(crate) unsafe fn copy(
        &self,
        (from, offset): (Buffer, u64),
        to: Buffer,
        len: u64,
    ) -> Result<Event, Failure> {
        let mut done = Event::default();
        // SAFETY: both handles are live and have `len` bytes at these offsets, and the event goes
        // to a local.
        unsafe {
            call!(
                self.0,
                COIBufferCopy(to, from, 0, offset, len, ANY_COPY, 0, null(), &raw mut done)
            )
        }?;
        Ok(done)
    }
}
