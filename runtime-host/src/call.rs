//! A plan's call: one message to the sink, and one reply.

use offsim_domain::plan::{Layout, Plan};
use offsim_domain::section::{Section, Shape};
use offsim_domain::wire::{
    Forwarded, SinkTimes, read_reply, read_words, reply_capacity, words_capacity, write_request,
};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{CoiError, CoiPort, MAX_MESSAGE, PipelineOptions, copy_shaped};

use crate::executor::Runner;
use crate::lane::Lane;
use crate::{Device, Error, RawMemory};

/// The storage of a call's messages.
#[derive(Default)]
pub(crate) struct Messages {
    request: Vec<u8>,
    reply: Vec<u8>,
}

impl Messages {
    /// Writes the request of the plan's call, if it has one.
    ///
    /// # Safety
    /// The variables that go in by value are readable.
    #[inline]
    pub(crate) unsafe fn marshal(&mut self, plan: &Plan, addresses: &[DeviceAddr]) {
        // SAFETY: the conditions are the caller's.
        write_request(plan, addresses, &unsafe { RawMemory::new() }, &mut self.request);
    }

    /// Makes the call that was marshalled, and stores the results that come back by value. The
    /// pipeline is made if there is none yet.
    ///
    /// # Safety
    /// The variables that come back by value are writable, and the kernel is sound to run with its
    /// arguments.
    #[inline]
    pub(crate) unsafe fn call<P: CoiPort>(
        &mut self,
        device: &Device<P>,
        pipeline: &mut Option<P::Pipeline>,
        plan: &Plan,
    ) -> Result<SinkTimes, Error> {
        device.port.admit_launch(&device.process)?;
        // SAFETY: the conditions are the caller's.
        let reply = unsafe { self.send(device, pipeline, reply_capacity(plan)) }?;
        // SAFETY: the caller vouches for each variable, and `read_reply` keeps to its length.
        let store = |to: &Section<HostAddr>, value: &[u8]| unsafe {
            let packed = Shape::contiguous(ByteLen::of(value));
            copy_shaped(value.as_ptr(), &packed, to.start().as_ptr(), to.shape());
        };
        Ok(read_reply(plan, reply, store)?)
    }

    /// Sends the request, and returns a reply that has `room` bytes.
    ///
    /// # Safety
    /// The request is sound to run.
    #[inline]
    unsafe fn send<P: CoiPort>(
        &mut self,
        device: &Device<P>,
        pipeline: &mut Option<P::Pipeline>,
        room: usize,
    ) -> Result<&[u8], Error> {
        let Self { request, reply } = self;
        let pipeline = match pipeline {
            Some(pipeline) => pipeline,
            None => pipeline
                .insert(device.port.create_pipeline(&device.process, &PipelineOptions::default())?),
        };
        reply.clear();
        reply.resize(room, 0);
        // SAFETY: the conditions are the caller's.
        unsafe {
            if request.len().max(room) <= MAX_MESSAGE {
                device.exchange(pipeline, request, reply)?;
            } else {
                device.exchange_through_buffer(pipeline, request, reply)?;
            }
        }
        Ok(reply)
    }
}

impl<P: CoiPort> Device<P> {
    /// Sends a request that runs no kernel, and returns the `count` words of its reply.
    pub(crate) fn query(
        &self,
        count: usize,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Vec<u64>, Error> {
        self.in_lane(|Lane { runner: Runner { execution, pipeline }, .. }| {
            write(&mut execution.messages.request);
            // SAFETY: such a request names no memory.
            let reply = unsafe { execution.messages.send(self, pipeline, words_capacity(count)) }?;
            Ok(read_words(reply, count)?)
        })
    }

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
