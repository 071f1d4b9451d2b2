//! Copies, each by the best way that the library has.
//!
//! | | Intel's library | The emulator |
//! |---|---|---|
//! | one run | a read or a write; a large read goes straight to wrapped host memory | the same |
//! | a section | a multi-dimensional transfer, or else one for each run | through a mapping |
//! | the sink's own memory | the same ways, on a buffer that wraps it | the sink copies it |

use std::ptr;

use offsim_domain::plan::Way;
use offsim_domain::section::{Section, Shape, paired_runs};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset};
use offsim_ports::{CoiError, copy_shaped};

use super::call::Request;
use super::event::Transfers;
use super::process::Link;
use super::session::{BufferId, BufferRecord, Session};
use super::{Buffer, Event};
use crate::checked::{Arrays, Failure, HostApi};
use crate::raw;
use crate::wire::{self, Operation};

/// From this size on, a read wraps its destination, so that COI needs no memory in between. A
/// write never does, since wrapped memory must be writable.
const LARGE_READ: ByteLen = ByteLen::new(2 << 20);

/// A copy that is not empty, and that fits COI's buffer.
struct Job<'a> {
    way: Way,
    host: &'a Section<HostAddr>,
    buffer: BufferId,
    /// Where in the buffer the first run is.
    offset: u64,
    shape: &'a Shape,
}

impl Link {
    /// # Safety
    /// The bytes of `host` stay valid for the copy until the returned event has fired.
    pub(super) unsafe fn copy(
        &self,
        way: Way,
        host: &Section<HostAddr>,
        buffer: &Buffer,
        device: &Section<Offset>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        let refusal = || CoiError::OutOfRange(buffer.span.len());
        if device.extent().end().get() > buffer.span.len().get() {
            return Err(refusal());
        }
        device.check_same_size(host).map_err(|_| refusal())?;
        let (shape, events) = (device.shape(), self.dependencies(after));
        self.liveness.check()?;
        if shape.bytes() == ByteLen::ZERO {
            // COI refuses an empty copy. Its event must still follow the others.
            let transfers = Transfers { events, ..Transfers::default() };
            return Ok(Event::of_copy(transfers));
        }
        let Some((id, base)) = buffer.place else {
            let start = buffer.span.start().wrapping_offset(device.start().get().cast_signed());
            let device = Section::new(start, shape.clone()).map_err(|_| refusal())?;
            // SAFETY: the two sides have one size, and `host` is valid for the copy, which is over
            // before this returns.
            let is_accessible = unsafe { self.copy_by_sink(way, host, &device) }?;
            return if is_accessible {
                Ok(Event::DONE)
            } else {
                Err(CoiError::BadAddress(buffer.span))
            };
        };
        let copy = Job { way, host, buffer: id, offset: base + device.start().get(), shape };
        // SAFETY: the job fits its buffer, as was checked above. The caller keeps `host` valid, and
        // writable for a read, until the returned event has fired.
        unsafe {
            if way == Way::ToHost
                && copy.is_one_run()
                && shape.run() >= LARGE_READ
                && events.is_empty()
            {
                self.read_into_wrapper(&copy).map(|()| Event::DONE)
            } else {
                self.start(&copy, &events)
            }
        }
    }

    /// # Safety
    /// The host's side of the job stays valid until the returned event has fired.
    unsafe fn start(&self, copy: &Job<'_>, after: &[raw::Event]) -> Result<Event, CoiError> {
        self.with_session(|session| {
            let buffer = copy.record(session)?;
            // SAFETY: the buffer is listed and has the job's bytes, and the session's lock keeps
            // other users away from its mapping. The host's side stays valid until the event fires.
            unsafe {
                if self.emulation.is_some() && !copy.is_one_run() {
                    // The emulator would map the whole buffer for each run.
                    session.api.with_mapped(buffer.handle, |view| copy.through(view))?;
                    return Ok(Event::DONE);
                }
                Ok(self.event_of(copy.transfer(&session.api, buffer, after)?))
            }
        })
    }

    /// The emulator copies before it returns, and its waits are not safe among threads.
    fn event_of(&self, transfers: Transfers) -> Event {
        if self.emulation.is_some() { Event::DONE } else { Event::of_copy(transfers) }
    }

    /// Reads straight into the host's memory. It waits for the copy, since the buffer that wraps
    /// that memory must be destroyed before the caller may free it.
    ///
    /// # Safety
    /// The bytes of the host's side are writable.
    unsafe fn read_into_wrapper(&self, copy: &Job<'_>) -> Result<(), CoiError> {
        let memory = copy.host.extent();
        let wrapper = self.with_session(|session| {
            // SAFETY: the process is live, and the memory stays writable until this function, which
            // destroys the wrapper, has returned.
            let wrapper = unsafe { session.api.wrap_host_memory(session.process, memory) }?;
            Ok(session.list_buffer(wrapper, memory.len().get(), 0))
        })?;
        let started = self.with_session(|session| {
            let from = (copy.record(session)?.handle, copy.offset);
            let to = session.buffer(wrapper, "COIBufferCopy")?.handle;
            // SAFETY: both buffers are listed, and have these bytes.
            let event = unsafe { session.api.copy(from, to, memory.len().get()) }?;
            Ok(self.event_of(Transfers { events: vec![event], ..Transfers::default() }))
        });
        let outcome = started.and_then(|event| self.wait(&event));
        outcome.and(self.remove_buffer(wrapper))
    }

    /// Copies by way of a buffer that has the bytes packed, and says whether all of `device` was
    /// accessible.
    ///
    /// # Safety
    /// The bytes of `host` are valid for the copy, and are as many as `device` has.
    unsafe fn copy_by_sink(
        &self,
        way: Way,
        host: &Section<HostAddr>,
        device: &Section<DeviceAddr>,
    ) -> Result<bool, CoiError> {
        let operation = if way == Way::ToDevice { Operation::Scatter } else { Operation::Gather };
        let section = wire::write_section(device);
        self.with_staging_buffer(device.shape().bytes(), |staging| {
            let request = Request::new(operation, 0, &section).with_buffer(staging);
            let serve = || self.order(request, "copy the device's own memory").map(|it| it != 0);
            // SAFETY: the staging buffer has as many bytes as `host`, which is valid for the copy
            // and is not empty.
            let stage = || unsafe { self.copy_staged(way, host, staging) };
            match way {
                Way::ToDevice => stage().and_then(|()| serve()),
                Way::ToHost if serve()? => stage().map(|()| true),
                Way::ToHost => Ok(false),
            }
        })
    }

    /// Copies between `host` and the start of a staging buffer, and waits.
    ///
    /// # Safety
    /// The staging buffer is as large as `host`, which is not empty and is valid for the copy.
    pub(super) unsafe fn copy_staged(
        &self,
        way: Way,
        host: &Section<HostAddr>,
        staging: BufferId,
    ) -> Result<(), CoiError> {
        let shape = &Shape::contiguous(host.shape().bytes());
        // SAFETY: the caller keeps `host` valid, and this function waits for the event before it
        // returns.
        self.wait(&unsafe {
            self.start(&Job { way, host, buffer: staging, offset: 0, shape }, &[])
        }?)
    }
}

impl Job<'_> {
    fn is_one_run(&self) -> bool {
        self.host.shape().is_contiguous() && self.shape.is_contiguous()
    }

    fn record(&self, session: &Session) -> Result<BufferRecord, Failure> {
        let function = if self.way == Way::ToDevice { "COIBufferWrite" } else { "COIBufferRead" };
        session.buffer(self.buffer, function)
    }

    /// # Safety
    /// `view` is a mapping of the whole buffer, and the host's side is valid for the copy.
    unsafe fn through(&self, view: *mut u8) {
        let (here, there) = (self.host.start().as_ptr(), view.wrapping_add(self.offset as usize));
        // SAFETY: the job fits the buffer that `view` maps, and the host's side is valid in this
        // direction.
        unsafe {
            match self.way {
                Way::ToDevice => copy_shaped(here, self.host.shape(), there, self.shape),
                Way::ToHost => copy_shaped(there, self.shape, here, self.host.shape()),
            }
        }
    }

    /// Starts the job. The result is an error only if no part of it was started.
    ///
    /// # Safety
    /// `buffer` is the job's and is live, and the host's side stays valid until the events have
    /// fired.
    unsafe fn transfer(
        &self,
        api: &HostApi,
        buffer: BufferRecord,
        after: &[raw::Event],
    ) -> Result<Transfers, Failure> {
        let mut transfers = Transfers::default();
        let arrays = Arrays::new(self.host, self.shape, self.offset, buffer.size);
        if let Some(arrays) = arrays.filter(|_| !self.is_one_run()) {
            let arrays = ptr::from_mut(&mut **transfers.arrays.insert(Box::new(arrays)));
            // SAFETY: the buffer is live and has the job's bytes. Until the event fires, the caller
            // keeps the host's side valid, and `transfers` keeps the descriptors.
            let started = unsafe { api.transfer_arrays(self.way, buffer.handle, arrays, after) };
            if let Some(event) = started {
                transfers.events.push(event?);
                return Ok(transfers);
            }
        }
        let device = Section::new(Offset::new(self.offset), self.shape.clone());
        let device = device.expect("the copy fits its buffer");
        for (here, there) in paired_runs(self.host, &device) {
            let to = (buffer.handle, there.start().get());
            // SAFETY: the buffer is live and has this run, and the caller keeps the host's side
            // valid until the event fires.
            match unsafe { api.transfer(self.way, to, here, after) } {
                Ok(event) => transfers.events.push(event),
                Err(failure) if transfers.events.is_empty() => return Err(failure),
                Err(failure) => return Ok(Transfers { refusal: Some(failure), ..transfers }),
            }
        }
        Ok(transfers)
    }
}
