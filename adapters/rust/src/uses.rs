//! The order among the offloads and copies that use one array on a device.
//!
//! A queued offload borrows such an array only while it is being queued. So the array remembers its
//! pending uses, and whatever conflicts with one of them waits for it. That keeps a kernel's `&mut`
//! exclusive, whatever becomes of the offload's signal.
//!
//! A use is recorded before its borrow ends. Two borrows that exist at once never conflict, so
//! nothing that conflicts can come between the search for earlier uses and the record.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use offsim_backend::Port;
use offsim_linux::sync::Mutex;
use offsim_runtime_host::{Device, Error, Signal, Stream};

/// The queued uses of one array that may not be over.
#[derive(Debug, Default)]
pub(crate) struct Uses {
    list: Mutex<Vec<Use>>,
    /// Lets an offload skip the lock. It is stored under the lock, and a thread that loads `false`
    /// comes after the uses that were removed.
    has_any: AtomicBool,
}

#[derive(Debug)]
struct Use {
    bytes: Range<u64>,
    is_write: bool,
    turn: Turn,
    signal: Signal,
}

/// Tells a stream from all others that the process has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamNumber(pub(crate) u64);

/// When a job was queued on a stream, by the stream's count of the jobs that it has been given.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub(crate) stream: StreamNumber,
    /// The count before the job was queued.
    pub(crate) before: u64,
    /// The count once the job was added to it.
    pub(crate) after: u64,
}

impl Turn {
    /// Whether this job is sure to run before `other`. Jobs that two threads queue at once may be
    /// recorded in either order, so the order of the records does not tell.
    fn precedes(self, other: Self) -> bool {
        self.stream == other.stream && self.after <= other.before
    }
}

/// What a new offload or copy does with an array.
#[derive(Debug)]
pub(crate) struct Access<'a> {
    pub(crate) uses: &'a Uses,
    pub(crate) bytes: Range<u64>,
    pub(crate) is_write: bool,
}

impl Access<'_> {
    /// Waits on the host for the uses that conflict with this one. Their failures are for their own
    /// signals to report.
    #[inline]
    pub(crate) fn wait(&self, device: &Device<Port>) -> Result<(), Error> {
        if self.uses.has_any.load(Acquire) {
            device.check_owner()?;
            self.conflicts(None).iter().for_each(|signal| drop(signal.wait()));
        }
        Ok(())
    }

    /// Makes a stream wait for the uses on other streams that conflict with this one.
    pub(crate) fn follow(&self, stream: &Stream<Port>, number: StreamNumber) -> Result<(), Error> {
        self.conflicts(Some(number)).iter().try_for_each(|signal| stream.follow(signal))
    }

    /// Notes that this use is queued, behind those that it [follows](Self::follow).
    pub(crate) fn record(&self, turn: Turn, signal: &Signal) {
        let Self { uses, bytes, is_write } = self;
        let mut list = uses.list.lock();
        // Whatever conflicts with such a use conflicts with this one too, which comes after it.
        list.retain(|earlier| {
            let is_covered = bytes.start <= earlier.bytes.start && earlier.bytes.end <= bytes.end;
            !(is_covered && (*is_write || (!earlier.is_write && earlier.turn.precedes(turn))))
        });
        if !bytes.is_empty() {
            let (bytes, signal) = (bytes.clone(), signal.clone());
            list.push(Use { bytes, is_write: *is_write, turn, signal });
            uses.has_any.store(true, Release);
        }
    }

    /// The signals of the pending uses that conflict with this one, except on `own_stream`.
    fn conflicts(&self, own_stream: Option<StreamNumber>) -> Vec<Signal> {
        let mut list = self.uses.list.lock();
        list.retain(|earlier| !earlier.signal.join_if_ended());
        self.uses.has_any.store(!list.is_empty(), Release);
        let conflicts = |earlier: &&Use| {
            self.bytes.start.max(earlier.bytes.start) < self.bytes.end.min(earlier.bytes.end)
                && (self.is_write || earlier.is_write)
                && Some(earlier.turn.stream) != own_stream
        };
        list.iter().filter(conflicts).map(|earlier| earlier.signal.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Runtime;

    #[test]
    fn a_read_that_is_recorded_late_keeps_the_one_behind_it() {
        let stream = Runtime::new().unwrap().device(0).unwrap().stream().unwrap();
        let uses = Uses::default();
        let read = [Access { uses: &uses, bytes: 0..1, is_write: false }];
        let queue_first = |queue: &Stream<Port>| {
            let first = queue.mark(|| ())?;
            // Another thread could do this at this moment.
            stream.in_order(&read, |queue| queue.mark(|| ()))?;
            Ok(first)
        };
        stream.in_order(&read, queue_first).unwrap();
        assert_eq!(uses.list.lock().len(), 2);
        stream.in_order(&read, |queue| queue.mark(|| ())).unwrap();
        assert_eq!(uses.list.lock().len(), 1);
    }
}
