//! Copies that must wait for an event. Only the host can reach its own memory, so a thread of the
//! host plays the DMA engine.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};

use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{HostAddr, Offset};
use offsim_ports::CoiError;

use super::arena::{Buffer, Placed};
use super::helper::Helper;
use super::link::{Event, Link, Work};
use crate::shared::Ticket;

/// A copy whose section lies in its buffer.
#[derive(Debug)]
pub(super) struct Deferred {
    pub(super) way: Way,
    pub(super) host: Section<HostAddr>,
    pub(super) buffer: Buffer,
    pub(super) device: Section<Offset>,
    pub(super) after: Vec<Event>,
}

type Job = (Deferred, Arc<OnceLock<Result<(), CoiError>>>);

/// Makes, in order, the copies that wait for one channel. With one for each, a long kernel holds
/// up no copy that waits for another pipeline.
#[derive(Debug)]
pub(super) struct Copier {
    channel: u16,
    jobs: Sender<Job>,
    submitted: u64,
    thread: Helper,
}

impl Copier {
    pub(super) fn start(link: Arc<Link>, index: u16) -> Result<Self, CoiError> {
        let (jobs, queue) = channel();
        let thread = Helper::spawn(c"offsim-copier", move || work(&link, index, queue));
        let thread =
            thread.map_err(|cause| CoiError::system("start a thread for copies", cause))?;
        Ok(Self { channel: index, jobs, submitted: 0, thread })
    }

    /// # Safety
    /// The copy's host memory stays valid until the returned event has fired.
    pub(super) unsafe fn submit(&mut self, copy: Deferred) -> Event {
        let outcome = Arc::new(OnceLock::new());
        self.jobs.send((copy, Arc::clone(&outcome))).expect("the thread runs until `finish`");
        self.submitted += 1;
        Event(Work::Copy(Ticket { channel: self.channel, number: self.submitted }, outcome))
    }

    /// Returns once no copy is left.
    pub(super) fn finish(self) {
        drop(self.jobs);
        self.thread.join();
    }
}

fn work(link: &Link, index: u16, jobs: Receiver<Job>) {
    for (number, (Deferred { way, host, buffer, device, after }, outcome)) in (1..).zip(jobs) {
        for event in &after {
            // A dependency only orders. Its failure goes to whoever waits for it.
            let _ = link.wait(event);
        }
        // SAFETY: `submit`'s caller keeps the memory valid until `outcome` is set.
        let copy = |device| unsafe { link.copy(way, &host, device) };
        let result = Placed::new(&buffer, &device, &host).and_then(copy);
        outcome.get_or_init(|| result);
        link.board.channels[usize::from(index)].announce_copy(number);
    }
}
