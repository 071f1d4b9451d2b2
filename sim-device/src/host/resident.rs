//! A device on threads of the host's own process.
//!
//! It has no control thread. A library may offload from its constructor, and is unregistered by
//! its destructor, both under the dynamic loader's lock. So only the caller can load and unload.

use std::io;
use std::sync::{Arc, mpsc};

use offsim_ports::RunFunction;
use rustix::thread::{CpuSet, gettid, sched_setaffinity};

use super::helper::Helper;
use super::link::Link;
use crate::device::{Controller, serve_pipeline, stack_size};
use crate::shared::Operation;

/// Where a device runs.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    /// In a process of its own.
    Apart,
    /// On threads of the host's process, where kernels can reach all of the host's memory, and a
    /// kernel's crash is the host's. The threads and the device's memory last as long as that.
    Unified(&'static ResidentSink),
}

/// What takes the place of a device's program in the host's process.
#[derive(Debug)]
pub struct ResidentSink {
    /// The functions that it serves.
    pub functions: &'static [RunFunction<'static>],
    /// Edits an image before the device with this index loads it among the host's libraries.
    pub adapt_image: fn(&mut [u8], u32),
}

#[derive(Debug)]
pub(super) struct Resident {
    sink: &'static ResidentSink,
    index: u32,
    pub(super) cores: Option<CpuSet>,
    controller: Controller<'static>,
}

impl Resident {
    pub(super) fn new(sink: &'static ResidentSink, index: u32, cores: Option<CpuSet>) -> Self {
        Self { sink, index, cores, controller: Controller::new(sink.functions) }
    }

    pub(super) fn adapted(&self, image: &[u8]) -> Vec<u8> {
        let mut image = image.to_vec();
        (self.sink.adapt_image)(&mut image, self.index);
        image
    }

    /// Does on this thread what a device's main thread would.
    pub(super) fn perform(
        &mut self,
        link: &Arc<Link>,
        operation: Operation,
        operand: u64,
        bytes: &[u8],
    ) -> Result<u64, String> {
        let (functions, cores) = (self.sink.functions, self.cores);
        self.controller.perform(&link.board, operation, operand, bytes, |channel| {
            let (link, (introduce, thread)) = (Arc::clone(link), mpsc::channel());
            Helper::spawn_for_kernels(c"offsim-pipeline", stack_size(&link.board), move || {
                let _ = cores.map(|cores| sched_setaffinity(None, &cores));
                let _ = introduce.send(gettid());
                serve_pipeline(&link.board, channel, functions)
            })?;
            thread.recv().map_err(io::Error::other)
        })
    }
}
