//! The host's requests for libraries, threads and guard pages.

use std::io;
use std::sync::Arc;

use offsim_linux::sync::Mutex;
use offsim_ports::CoiError;
use zerocopy::IntoBytes;

use super::link::Link;
use super::unified::UnifiedDevice;
use crate::shared::{
    FIRST_PIPELINE, GuardChange, MAX_PAYLOAD, MAX_PIPELINES, Operation, PROTECT_ON_PIPELINE,
    Request,
};

/// Makes requests of a device, from any number of threads. A lock is taken only where a series of
/// requests must stay together, and never while this process's loader runs.
#[derive(Debug)]
pub(super) struct Control {
    link: Arc<Link>,
    /// The device, if it is in this process. Requests then skip the channels.
    unified: Option<UnifiedDevice>,
    /// Held while the parts of an image go to another process, which loads it.
    sending_image: Mutex<()>,
    /// Held until the device has changed its guard pages, so that no kernel starts before that.
    updating_guards: Mutex<()>,
    /// The number of pipelines that have a thread.
    started: Mutex<u16>,
}

impl Control {
    pub(super) fn new(link: Arc<Link>, unified: Option<UnifiedDevice>) -> Self {
        let (sending_image, updating_guards, started) = Default::default();
        Self { link, unified, sending_image, updating_guards, started }
    }

    /// Loads a shared library, and returns its number.
    pub(super) fn load(&self, image: &[u8], shares_symbols: bool) -> Result<u64, CoiError> {
        self.link.check()?;
        if let Some(unified) = &self.unified {
            return unified.load(image, shares_symbols).map_err(CoiError::BadImage);
        }
        let _alone = self.sending_image.lock();
        for part in image.chunks(MAX_PAYLOAD) {
            self.ask(Request::new(Operation::AppendImage, 0, part))?.map_err(CoiError::BadImage)?;
        }
        let load = Request::new(Operation::LoadImage, shares_symbols.into(), &[]);
        self.ask(load)?.map_err(CoiError::BadImage)
    }

    /// Has the device close the guarded buffers that were released, and open the new ones, before a call on the
    /// `pipeline` that has this channel.
    #[cold]
    pub(super) fn update_guards(&self, pipeline: u16) -> Result<(), CoiError> {
        let link = &self.link;
        link.check()?;
        let _alone = self.updating_guards.lock();
        for part in link.arena.take_guard_changes().chunks(MAX_PAYLOAD / size_of::<GuardChange>()) {
            let protect = Request::new(Operation::Protect, 0, part.as_bytes());
            let answer = match link.last_pending(pipeline) {
                None => link.ask_on(pipeline, (PROTECT_ON_PIPELINE, protect.encode().1), &mut []),
                Some(_) => link.ask(protect, &mut []),
            };
            answer?.map_err(|cause| {
                CoiError::system("guard the device's buffers", io::Error::other(cause))
            })?;
        }
        Ok(())
    }

    /// Starts a thread on the next pipeline's channel, and returns that channel.
    pub(super) fn start_channel(&self) -> Result<u16, CoiError> {
        self.link.check()?;
        let mut started = self.started.lock();
        if usize::from(*started) == MAX_PIPELINES {
            return Err(CoiError::Limit { what: "pipelines on one device", limit: MAX_PIPELINES });
        }
        let channel = FIRST_PIPELINE + *started;
        let start = Request::new(Operation::StartPipeline, channel.into(), &[]);
        self.order(start, "start a thread on the device")?;
        *started += 1;
        Ok(channel)
    }

    /// The outer error means that the device is unusable. The inner one is its reason to refuse.
    pub(super) fn ask(&self, request: Request<'_>) -> Result<Result<u64, String>, CoiError> {
        match &self.unified {
            Some(unified) => self.link.check().map(|()| unified.perform(&self.link, request)),
            None => self.link.ask(request, &mut []),
        }
    }

    /// Asks for something that has no result. `action` completes the words "cannot …".
    pub(super) fn order(&self, request: Request<'_>, action: &str) -> Result<(), CoiError> {
        let answer = self.ask(request)?;
        answer.map(drop).map_err(|cause| CoiError::system(action, io::Error::other(cause)))
    }
}
