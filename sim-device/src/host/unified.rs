//! A unified device: one that runs on threads of the host's own process.
//!
//! It has no control thread. A library may offload from its constructor, and is unregistered by
//! its destructor, both under the dynamic loader's lock. So only the calling thread can load and
//! unload images.

use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

use offsim_linux::library::Image;
use offsim_linux::process::thread_id;
use offsim_linux::thread::Cores;
use offsim_ports::RunFunction;

use super::helper::Helper;
use super::link::Link;
use crate::device::{Controller, serve_pipeline, stack_size};
use crate::shared::Request;

/// Where a device runs.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    /// In a process of its own.
    Separate,
    /// On threads of the host's process. Kernels can then reach all of the host's memory, and a
    /// kernel's crash ends the host. The threads and the device's memory last until the host exits.
    Unified(&'static UnifiedSink),
}

/// What takes the place of a device's program in the host's process.
#[derive(Debug)]
pub struct UnifiedSink {
    /// The functions that it serves.
    pub functions: &'static [RunFunction<'static>],
    /// Edits an image before the device with this index loads it among the host's libraries.
    pub adapt_image: fn(&mut [u8], u32),
}

#[derive(Debug)]
pub(super) struct UnifiedDevice {
    sink: &'static UnifiedSink,
    index: u32,
    cores: Cores,
    /// Threads cannot be killed, so a kernel may outlive its device. Its library stays loaded.
    controller: ManuallyDrop<Controller<'static>>,
}

impl UnifiedDevice {
    pub(super) fn new(sink: &'static UnifiedSink, index: u32, cores: Cores) -> Self {
        Self { sink, index, cores, controller: ManuallyDrop::new(Controller::new(sink.functions)) }
    }

    /// Loads `image` on this thread, and returns the library's number.
    pub(super) fn load(&self, image: &[u8], shares_symbols: bool) -> Result<u64, String> {
        let mut adapted = image.to_vec();
        (self.sink.adapt_image)(&mut adapted, self.index);
        let image = Image::new().and_then(|mut image| image.append(&adapted).map(|()| image));
        self.controller.load(image.map_err(|error| error.to_string())?, shares_symbols)
    }

    /// Does on this thread what a device's main thread would.
    pub(super) fn perform(&self, link: &Arc<Link>, request: Request<'_>) -> Result<u64, String> {
        let (functions, cores) = (self.sink.functions, self.cores);
        self.controller.perform(&link.header, request, &mut [], |channel| {
            let thread = Arc::new(OnceLock::new());
            let (link, id) = (Arc::clone(link), Arc::clone(&thread));
            Helper::spawn_for_kernels(c"offsim-pipeline", stack_size(&link.header), move || {
                cores.adopt();
                id.get_or_init(thread_id);
                serve_pipeline(&link.header, channel, functions)
            })?;
            Ok(*thread.wait())
        })
    }
}
