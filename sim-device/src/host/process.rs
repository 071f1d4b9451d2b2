//! A running device: its pipelines, its deferred copies, and stopping it.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use offsim_domain::{CpuMask, HostAddr, Span};
use offsim_linux::sync::Mutex;
use offsim_ports::{Cause, CoiError};

use super::control::Control;
use super::copier::{Copier, Deferred};
use super::helper::Helper;
use super::inspector::View;
use super::link::{Event, Link};
use super::queue::Call;
use super::registry::Registration;
use crate::shared::{CONTROL_CHANNEL, Operation, Request};

/// How long an idle device may take over its destructors before it is killed.
const EXIT_TIME_LIMIT: Duration = Duration::from_secs(10);

/// The process of a simulated device.
#[derive(Debug)]
pub struct Process {
    pub(super) link: Arc<Link>,
    pub(super) control: Control,
    pub(super) shares_symbols: bool,
    /// The checker's view, if the device is checked.
    pub(super) inspector: Option<Arc<View>>,
    pub(super) registration: Option<Registration>,
    /// The channels whose threads are running, and which no [`Pipeline`] has.
    idle_channels: Mutex<Vec<u16>>,
    /// The copier of each channel that a deferred copy has waited for.
    copiers: Mutex<HashMap<u16, Copier>>,
    /// The thread that waits for the device's process, and ends once it has recorded the exit
    /// status. A unified device has none. The lock lets only one thread stop the device.
    watcher: Option<Mutex<Helper>>,
}

/// A pipeline of a simulated device.
#[derive(Debug)]
pub struct Pipeline {
    pub(super) channel: u16,
    is_confined: bool,
}

impl Process {
    pub(super) fn new(link: Arc<Link>, control: Control, watcher: Option<Helper>) -> Self {
        Self {
            link,
            control,
            shares_symbols: false,
            inspector: None,
            registration: None,
            idle_channels: Mutex::default(),
            copiers: Mutex::default(),
            watcher: watcher.map(Mutex::new),
        }
    }

    #[inline]
    pub(super) fn is_unified(&self) -> bool {
        self.watcher.is_none()
    }

    pub(super) fn create_pipeline(&self, cpus: Option<CpuMask>) -> Result<Pipeline, CoiError> {
        let pipeline = Pipeline { channel: self.take_channel()?, is_confined: cpus.is_some() };
        if let Some(Err(error)) = cpus.map(|cpus| self.confine(pipeline.channel, cpus)) {
            self.destroy_pipeline(pipeline);
            return Err(error);
        }
        Ok(pipeline)
    }

    fn take_channel(&self) -> Result<u16, CoiError> {
        self.link.check()?;
        let idle = self.idle_channels.lock().pop();
        idle.map_or_else(|| self.control.start_channel(), Ok)
    }

    /// Keeps a channel's thread on `cpus`. An empty mask lets it use all cores again.
    fn confine(&self, channel: u16, cpus: CpuMask) -> Result<(), CoiError> {
        let positions: Vec<u8> = cpus.threads().flat_map(u32::to_ne_bytes).collect();
        let request = Request::new(Operation::ConfinePipeline, channel.into(), &positions);
        self.control.order(request, "confine a pipeline")
    }

    pub(super) fn destroy_pipeline(&self, Pipeline { channel, is_confined }: Pipeline) {
        let reset = || {
            self.link.check()?;
            self.link.last_pending(channel).map_or(Ok(()), |call| self.link.wait_for(call))?;
            if is_confined { self.confine(channel, CpuMask::default()) } else { Ok(()) }
        };
        if reset().is_ok() {
            self.idle_channels.lock().push(channel);
        }
    }

    /// Leaves a copy to the copier of `channel`.
    ///
    /// # Safety
    /// The copy meets the conditions of [`Link::copy`] until the returned event has fired.
    pub(super) unsafe fn defer(&self, channel: u16, copy: Deferred) -> Result<Event, CoiError> {
        let mut copiers = self.copiers.lock();
        let copier = match copiers.entry(channel) {
            Entry::Occupied(copier) => copier.into_mut(),
            Entry::Vacant(place) => place.insert(Copier::start(Arc::clone(&self.link), channel)?),
        };
        // SAFETY: the event that is returned is the one until which the copy stays valid.
        Ok(unsafe { copier.submit(copy) })
    }

    pub(super) fn stop(&self) {
        if self.link.check_owner().is_err() {
            return;
        }
        let watcher = self.watcher.as_ref().map(Mutex::lock);
        self.link.is_stopping.store(true, SeqCst);
        // A unified device's threads cannot be killed. They get no more calls, and nobody waits
        // for them.
        let Some(watcher) = watcher else { return self.link.record_end(Ok(Cause::Stopped)) };
        let has_exited = self.link.is_idle() && {
            let exit =
                Call::new(Operation::Exit as u16, &[0; 8], Span::empty(HostAddr::default()), &[]);
            // SAFETY: the call's output is empty, so nothing will be written.
            let _ = exit.and_then(|exit| unsafe { self.link.submit(CONTROL_CHANNEL, exit) });
            watcher.ends_within(EXIT_TIME_LIMIT)
        };
        if !has_exited {
            if let Some(pid) = self.link.living_pid() {
                offsim_linux::child::kill(pid);
            }
            watcher.join();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.link.check_owner().is_ok() {
            self.stop();
            self.copiers.get_mut().drain().for_each(|(_, copier)| copier.finish());
        } else {
            // A forked child has neither the threads nor the mappings that these would release.
            std::mem::forget((Arc::clone(&self.link), std::mem::take(self.copiers.get_mut())));
        }
    }
}
