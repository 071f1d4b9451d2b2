//! One device's signalled offloads: their tags, and the order that they keep.
//!
//! A thread's kernels run in the order in which it offloads them, signalled or not. So do the
//! transfers that run an entry. All other transfers run beside them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offsim_domain::HostAddr;
use offsim_ports::CoiPort;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Host;
use crate::{Device, Error, Signal, Stream};

pub(super) struct Queues<P: CoiPort> {
    /// A tag stays after its offload is over, as it may be waited for again.
    tags: Mutex<FxHashMap<HostAddr, Signal>>,
    /// A stream is its owner's only while it is busy, so threads that come and go leave none.
    streams: Mutex<Vec<(Owner, Stream<P>)>>,
    /// Spares a program that signals nothing the lock. Each thread cares only for its own stores.
    has_streams: AtomicBool,
}

/// Some offloads that keep their order.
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

    /// Undoes [`set_tag`](Self::set_tag).
    pub(super) fn restore_tag(&self, tag: HostAddr, earlier: Option<Signal>) {
        match earlier {
            Some(earlier) => self.tags.lock().insert(tag, earlier),
            None => self.tags.lock().remove(&tag),
        };
    }

    /// The signal of the owner's last offload, unless that is over.
    #[inline]
    pub(super) fn pending_of(&self, owner: Owner) -> Option<Signal> {
        let streams = self.has_streams.load(Relaxed).then(|| self.streams.lock())?;
        streams.iter().find(|(its, _)| *its == owner)?.1.pending()
    }

    /// Lets `queue` push on the stream of `owner`, which no other can take meanwhile.
    pub(super) fn on_stream_of(
        &self,
        device: &Arc<Device<P>>,
        owner: Owner,
        queue: impl FnOnce(Result<&Stream<P>, Error>),
    ) {
        let mut streams = self.streams.lock();
        let own = streams.iter().position(|(its, _)| *its == owner);
        let at = match own.or_else(|| streams.iter().position(|(_, stream)| stream.is_idle())) {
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

impl<P: CoiPort> Host<P> {
    /// The signal of the last offload on a device that had this tag.
    pub fn signal(&self, device: u32, tag: HostAddr) -> Result<Signal, Error> {
        let card = self.cards.get(device as usize);
        let signal = card.and_then(|card| card.queues.tags.lock().get(&tag).cloned());
        let signal = signal.ok_or(Error::SignalNotSet { tag, device })?;
        if !signal.has_ended() {
            self.engine.device(device.into())?.check_owner()?;
        }
        Ok(signal)
    }
}
