//! A plan's call: one request to the sink, and one reply.

use offsim_domain::plan::Plan;
use offsim_domain::section::{Section, Shape};
use offsim_domain::wire::{
    SinkTimes, blank_reply, read_reply, read_words, reply_capacity, words_capacity, write_request,
};
use offsim_domain::{ByteLen, DeviceAddr, HostAddr};
use offsim_ports::{CoiPort, PipelineOptions, copy_shaped, query};

use super::process::Process;
use crate::{Error, RawMemory};

/// The storage of a call's two messages.
#[derive(Default)]
pub(crate) struct Messages {
    request: Vec<u8>,
    reply: Vec<u8>,
}

impl Messages {
    /// Writes the request of the plan's call, if the plan has one.
    ///
    /// # Safety
    /// The variables that the plan passes by value are readable.
    #[inline]
    pub(super) unsafe fn marshal(&mut self, plan: &Plan, addresses: &[DeviceAddr]) {
        // SAFETY: `write_request` reads only the variables that the plan passes by value.
        write_request(plan, addresses, &unsafe { RawMemory::new() }, &mut self.request);
    }

    /// Starts the call that was marshalled. It is over once the returned event has fired, or at once if there is none.
    ///
    /// # Safety
    /// The plan's kernel is sound to run with its arguments. These messages are neither used nor dropped until a wait
    /// has seen the event fire.
    #[inline]
    pub(super) unsafe fn start_call<P: CoiPort>(
        &mut self,
        process: &Process<P>,
        pipeline: &mut Option<P::Pipeline>,
        plan: &Plan,
    ) -> Result<Option<P::Event>, Error> {
        query::admit_launch(&*process.port, &process.handle)?;
        // SAFETY: the request names only the plan's kernel and arguments, and the caller waits.
        unsafe { self.send(process, pipeline, reply_capacity(plan)) }
    }

    /// Stores the results that have come back by value from a call that is over.
    ///
    /// # Safety
    /// The variables that come back by value are writable.
    #[inline]
    pub(super) unsafe fn store_results(&self, plan: &Plan) -> Result<SinkTimes, Error> {
        let store = |to: &Section<HostAddr>, value: &[u8]| {
            let packed = Shape::contiguous(ByteLen::of(value));
            // SAFETY: `to` is a variable that comes back by value, so it is writable, and `packed`
            // covers exactly the bytes of `value`.
            unsafe { copy_shaped(value.as_ptr(), &packed, to.start().as_ptr(), to.shape()) };
        };
        Ok(read_reply(plan, &self.reply, store)?)
    }

    /// Sends the request that `write` makes, and returns the `count` words of the reply.
    ///
    /// # Safety
    /// The request runs no kernel and names no memory, but for what the front end's sink accepts
    /// in a greeting.
    pub(crate) unsafe fn query<P: CoiPort>(
        &mut self,
        process: &Process<P>,
        pipeline: &mut Option<P::Pipeline>,
        count: usize,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Vec<u64>, Error> {
        write(&mut self.request);
        // SAFETY: such a request names nothing that the sink could misuse, and the wait follows at once.
        process.wait(unsafe { self.send(process, pipeline, words_capacity(count)) }?.as_ref())?;
        Ok(read_words(&self.reply, count)?)
    }

    /// Sends the request, for a reply of `capacity` bytes. The first call makes the
    /// pipeline, so that plans which only move data never need one.
    ///
    /// # Safety
    /// The conditions of [`Process::send`] hold for these messages.
    #[inline]
    unsafe fn send<P: CoiPort>(
        &mut self,
        process: &Process<P>,
        pipeline: &mut Option<P::Pipeline>,
        capacity: usize,
    ) -> Result<Option<P::Event>, Error> {
        let create = || process.port.create_pipeline(&process.handle, &PipelineOptions::default());
        let pipeline = match pipeline {
            Some(pipeline) => pipeline,
            None => pipeline.insert(create()?),
        };
        blank_reply(&mut self.reply, capacity);
        // SAFETY: the conditions are the caller's.
        unsafe { process.send(pipeline, &self.request, &mut self.reply) }
    }
}
