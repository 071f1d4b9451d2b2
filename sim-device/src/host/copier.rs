//! Copies that must wait for an event. Only the host can reach its own memory, so a thread of the
//! host does the work of a DMA controller.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{HostAddr, Offset};
use offsim_linux::sync::{Condvar, Mutex};
use offsim_ports::CoiError;

use super::buffer::{Buffer, Placed};
use super::helper::Helper;
use super::link::{Event, Link, Work};
use crate::shared::Ticket;

/// A copy that is to be made once the events in `after` have fired.
#[derive(Debug)]
pub(super) struct Deferred {
    pub(super) way: Way,
    pub(super) host: Section<HostAddr>,
    pub(super) buffer: Buffer,
    pub(super) device: Section<Offset>,
    pub(super) after: Vec<Event>,
}

/// A copy, and the place for its outcome.
type Job = (Deferred, Arc<OnceLock<Result<(), CoiError>>>);

/// Makes, in order, the copies that wait for one channel. Each channel has its own copier, so a
/// long kernel holds up no copy that waits for another pipeline.
#[derive(Debug)]
pub(super) struct Copier {
    channel: u16,
    jobs: Arc<Jobs>,
    submitted: u64,
    thread: Helper,
}

#[derive(Debug, Default)]
struct Jobs {
    /// `None` tells the thread to end.
    queue: Mutex<VecDeque<Option<Job>>>,
    added: Condvar,
}

impl Jobs {
    fn add(&self, job: Option<Job>) {
        self.queue.lock().push_back(job);
        self.added.notify_all();
    }

    fn next(&self) -> Option<Job> {
        self.added.wait_while(self.queue.lock(), |queue| queue.is_empty()).pop_front().flatten()
    }
}

impl Copier {
    pub(super) fn start(link: Arc<Link>, channel: u16) -> Result<Self, CoiError> {
        let jobs = Arc::new(Jobs::default());
        let theirs = Arc::clone(&jobs);
        let thread = Helper::spawn(c"offsim-copier", move || work(&link, channel, &theirs));
        let thread =
            thread.map_err(|cause| CoiError::system("start a thread for copies", cause))?;
        Ok(Self { channel, jobs, submitted: 0, thread })
    }

    /// # Safety
    /// The copy meets the conditions of [`Link::copy`] until the returned event has fired.
    pub(super) unsafe fn submit(&mut self, copy: Deferred) -> Event {
        let outcome = Arc::new(OnceLock::new());
        self.jobs.add(Some((copy, Arc::clone(&outcome))));
        self.submitted += 1;
        Event(Work::Copy(Ticket { channel: self.channel, number: self.submitted }, outcome))
    }

    /// Returns once no copy is left.
    pub(super) fn finish(self) {
        self.jobs.add(None);
        self.thread.join();
    }
}

fn work(link: &Link, channel: u16, jobs: &Jobs) {
    for (number, (copy, outcome)) in (1..).zip(std::iter::from_fn(|| jobs.next())) {
        let Deferred { way, host, buffer, device, after } = copy;
        for event in &after {
            // A dependency only orders the work. Its failure goes to whoever waits for it.
            let _ = link.wait(event);
        }
        // SAFETY: `submit`'s caller keeps both sides valid until the event fires, which is when
        // `outcome` is set below.
        let copy = |device| unsafe { link.copy(way, &host, device) };
        let result = Placed::new(&buffer, &device, &host).and_then(copy);
        outcome.get_or_init(|| result);
        link.header.channels[usize::from(channel)].announce_copy(number);
    }
}
