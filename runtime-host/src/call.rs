//! A plan's call: one message to the sink, and one reply.

use offsim_domain::plan::{Layout, Plan};
use offsim_domain::wire::{Forwarded, read_reply, reply_capacity, write_request};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{CoiError, CoiPort, MAX_MESSAGE};

use crate::{Device, Error, RawMemory};

/// A lane's pipeline, made at its first call, and the storage of its messages.
pub(crate) struct Caller<P: CoiPort> {
    pipeline: Option<P::Pipeline>,
    request: Vec<u8>,
    reply: Vec<u8>,
}

impl<P: CoiPort> Caller<P> {
    /// Runs the plan's kernel, and stores the results that come back by value.
    ///
    /// # Safety
    /// The variables that travel by value are valid for their directions, and the kernel is sound
    /// to run with its arguments.
    #[inline]
    pub(crate) unsafe fn call(
        &mut self,
        device: &Device<P>,
        plan: &Plan,
        addresses: &[DeviceAddr],
    ) -> Result<(), Error> {
        let Self { pipeline, request, reply } = self;
        let pipeline = match pipeline {
            Some(pipeline) => pipeline,
            None => pipeline.insert(device.port.create_pipeline(&device.process)?),
        };
        reply.clear();
        reply.resize(reply_capacity(plan), 0);
        // SAFETY: the conditions are the caller's.
        unsafe {
            write_request(plan, addresses, &RawMemory::new(), request);
            if request.len().max(reply.len()) <= MAX_MESSAGE {
                device.exchange(pipeline, request, reply)?;
            } else {
                device.exchange_through_buffer(pipeline, request, reply)?;
            }
        }
        // SAFETY: the caller vouches for each variable, and `read_reply` keeps to its length.
        let store = |to: HostAddr, value: &[u8]| unsafe {
            to.as_ptr::<u8>().copy_from_nonoverlapping(value.as_ptr(), value.len());
        };
        Ok(read_reply(plan, reply, store)?)
    }
}

impl<P: CoiPort> Device<P> {
    /// # Safety
    /// The request is sound to run.
    #[inline]
    unsafe fn exchange(
        &self,
        pipeline: &mut P::Pipeline,
        request: &[u8],
        reply: &mut [u8],
    ) -> Result<(), CoiError> {
        let Self { port, process, run_function, .. } = self;
        // SAFETY: `reply` is borrowed until the wait is over.
        let event = unsafe {
            port.run(process, pipeline, run_function, request, Span::of_mut(reply), &[])
        }?;
        port.wait(process, &event)
    }

    /// Sends messages that are too long for the port by way of device memory.
    ///
    /// # Safety
    /// The request is sound to run.
    #[cold]
    unsafe fn exchange_through_buffer(
        &self,
        pipeline: &mut P::Pipeline,
        request: &[u8],
        reply: &mut [u8],
    ) -> Result<(), Error> {
        let Self { port, process, .. } = self;
        let (request_len, reply_len) = (ByteLen::of(request), ByteLen::of(reply));
        let layout = Layout::new(ByteLen::new(request_len.get() + reply_len.get()));
        let buffer = port.create_buffer(process, layout.with_zeroed(true))?;
        let mut exchange = || {
            let request_at = Span::new(Offset::new(0), request_len)?;
            let reply_at = Span::new(request_at.end(), reply_len)?;
            let on_device = Span::new(port.buffer_address(&buffer), request_len)?;
            let mut note = Vec::new();
            Forwarded { request: on_device, reply: Span::new(on_device.end(), reply_len)? }
                .write(&mut note);
            let (request, reply) = (Span::of(request).into(), Span::of_mut(reply).into());
            // SAFETY: both messages are borrowed until each wait is over, and the note only leads
            // the sink to the caller's request.
            unsafe {
                port.wait(
                    process,
                    &port.write(process, &buffer, &request_at.into(), &request, &[])?,
                )?;
                self.exchange(pipeline, &note, &mut [])?;
                Ok(port
                    .wait(process, &port.read(process, &buffer, &reply_at.into(), &reply, &[])?)?)
            }
        };
        let outcome = exchange();
        port.destroy_buffer(process, buffer);
        outcome
    }
}

impl<P: CoiPort> Default for Caller<P> {
    fn default() -> Self {
        Self { pipeline: None, request: Vec::new(), reply: Vec::new() }
    }
}
