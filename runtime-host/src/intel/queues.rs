//! One device's signalled offloads: their tags, and the order that they keep.
//!
//! A thread's kernels run in the order in which it offloads them, signalled or not. So do the
//! transfers that run an entry. All other transfers run beside them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offsim_domain::HostAddr;
use offsim_linux::sync::Mutex;
use offsim_ports::CoiPort;
use rustc_hash::FxHashMap;

use crate::{Device, Error, Signal, Stream};

/// Under observation, this many owners each keep a stream of their own.
const MAX_OBSERVED_STREAMS: usize = 64;

pub(super) struct Queues<P: CoiPort> {
    /// A tag stays after its offload is over, as it may be waited for again.
    tags: Mutex<FxHashMap<HostAddr, Signal>>,
    /// An idle stream may go to another owner, so threads that come and go leave no streams behind.
    streams: Mutex<Vec<(Owner, Stream<P>)>>,
    /// Lets a program that signals nothing skip the lock. A thread asks only about its own streams,
    /// so it needs to see only its own stores.
    has_streams: AtomicBool,
}

/// Identifies offloads that keep their order: one thread's kernels, or one thread's transfers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Owner {
    pub(super) thread: u64,
    pub(super) runs_on_sink: bool,
}

impl<P: CoiPort> Queues<P> {
    /// Gives `signal` a tag, and returns the signal that had it.
    pub(super) fn set_tag(&self, tag: HostAddr, signal: &Signal) -> Result<Option<Signal>, Error> {
        let mut tags = self.tags.lock();
        if tags.get(&tag).is_some_and(|earlier| !earlier.has_ended()) {
            return Err(Error::SignalPending(tag));
        }
        Ok(tags.insert(tag, signal.clone()))
    }

    /// The signal of the last offload that had this tag.
    pub(super) fn signal(&self, tag: HostAddr) -> Option<Signal> {
        self.tags.lock().get(&tag).cloned()
    }

    /// Undoes [`set_tag`](Self::set_tag).
    pub(super) fn restore_tag(&self, tag: HostAddr, earlier: Option<Signal>) {
        match earlier {
            Some(earlier) => self.tags.lock().insert(tag, earlier),
            None => self.tags.lock().remove(&tag),
        };
    }

    /// The signal of the owner's last offload. With `is_observed`, that may be one which is over.
    #[inline]
    pub(super) fn last_of(&self, owner: Owner, is_observed: bool) -> Option<Signal> {
        let streams = self.has_streams.load(Relaxed).then(|| self.streams.lock())?;
        let (_, stream) = streams.iter().find(|(its, _)| *its == owner)?;
        if is_observed { stream.last() } else { stream.pending() }
    }

    /// Lets `queue` push on the stream of `owner`, which no other owner can take meanwhile.
    pub(super) fn on_stream_of(
        &self,
        device: &Arc<Device<P>>,
        owner: Owner,
        queue: impl FnOnce(Result<&Stream<P>, Error>),
    ) {
        let mut streams = self.streams.lock();
        let own = streams.iter().position(|(its, _)| *its == owner);
        // To an observer, the new owner's work would seem to follow the old one's whenever that was quick.
        let may_reuse = !device.is_observed() || streams.len() >= MAX_OBSERVED_STREAMS;
        let is_free = |(_, stream): &(_, Stream<P>)| may_reuse && stream.pending().is_none();
        let at = match own.or_else(|| streams.iter().position(is_free)) {
            Some(at) => at,
            None => match Stream::new(device, None) {
                Ok(stream) => {
                    streams.push((owner, stream));
                    streams.len() - 1
                }
                Err(error) => return queue(Err(error)),
            },
        };
        self.has_streams.store(true, Relaxed);
        streams[at].0 = owner;
        queue(Ok(&streams[at].1));
    }

    /// Waits for the offloads, and ends their threads.
    pub(super) fn clear(&self) {
        let streams = std::mem::take(&mut *self.streams.lock());
        drop(streams);
    }
}

impl<P: CoiPort> Default for Queues<P> {
    fn default() -> Self {
        Self { tags: Mutex::default(), streams: Mutex::default(), has_streams: false.into() }
    }
}
