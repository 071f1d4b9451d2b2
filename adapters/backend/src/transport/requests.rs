//! The requests that await their replies, and what becomes of them when the process dies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use offsim_domain::{HostAddr, Span};
use offsim_ports::{Blame, Cause, Death};

use super::message::{Message, Operation, TransportError};

const SIGKILL: i32 = 9;

/// How a request ended.
#[derive(Debug)]
pub(super) enum Outcome {
    /// It has this result and these bytes.
    Done(u64, Vec<u8>),
    /// The sink refused it, for this reason.
    Failed(String),
    Died(Death),
}

/// Is set when a request's reply has come, or the process has died.
pub(super) type Completion = Arc<OnceLock<Outcome>>;

/// What the reply to a request may hold.
#[derive(Clone, Copy, Debug)]
pub(super) enum Expected {
    /// Exactly this many bytes.
    Bytes(usize),
    /// The output of a call on `pipeline`, which replaces the start of `to`.
    Output { pipeline: u64, to: Span<HostAddr> },
}

#[derive(Debug, Default)]
pub(super) struct Requests {
    last_id: u64,
    pending: BTreeMap<u64, (Expected, Completion)>,
}

impl Requests {
    /// Notes a new request, and returns its number.
    ///
    /// # Safety
    /// The memory of an expected output must stay writable, and nothing else may use it, until the
    /// completion is set.
    pub(super) unsafe fn add(&mut self, expected: Expected, completion: Completion) -> u64 {
        self.last_id += 1;
        self.pending.insert(self.last_id, (expected, completion));
        self.last_id
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Completes the request that `reply` answers. If the reply fits none, all stay pending.
    pub(super) fn complete(&mut self, reply: Message) -> Result<(), TransportError> {
        let Message { id, operation, arguments: [result, ..], bytes } = reply;
        let (expected, completion) = self.pending.get(&id).ok_or(TransportError::Garbled)?;
        let outcome = match (operation, *expected) {
            (Operation::Failed, _) => Outcome::Failed(String::from_utf8_lossy(&bytes).into_owned()),
            (Operation::Done, Expected::Bytes(len)) if bytes.len() == len => {
                Outcome::Done(result, bytes)
            }
            (Operation::Done, Expected::Output { to, .. })
                if bytes.len() <= to.len().as_usize() =>
            {
                // SAFETY: the bytes fit `to`, which the caller of `add` keeps writable and unused
                // until the completion is set below.
                unsafe { bytes.as_ptr().copy_to(to.start().as_ptr(), bytes.len()) };
                Outcome::Done(result, Vec::new())
            }
            _ => return Err(TransportError::Garbled),
        };
        completion.get_or_init(|| outcome);
        self.pending.remove(&id);
        Ok(())
    }

    /// The death as a request sees it that was not running.
    pub(super) fn death(&self, cause: Cause) -> Death {
        let is_by_a_call = !self.suspects(cause).is_empty();
        Death::new(cause, if is_by_a_call { Blame::AnotherCall } else { Blame::Nobody })
    }

    /// Completes every request with the death of the process.
    pub(super) fn fail_all(&mut self, cause: Cause) {
        let (suspects, for_others) = (self.suspects(cause), self.death(cause));
        let blame = if suspects.len() == 1 { Blame::ThisCall } else { Blame::OneOfSeveral };
        for (id, (_, completion)) in std::mem::take(&mut self.pending) {
            let death = if suspects.contains(&id) { Death::new(cause, blame) } else { for_others };
            completion.get_or_init(|| Outcome::Died(death));
        }
    }

    /// The calls that may have ended the process: the oldest of each pipeline, since the others
    /// have not started.
    fn suspects(&self, cause: Cause) -> Vec<u64> {
        if matches!(
            cause,
            Cause::Stopped | Cause::Signal(SIGKILL) | Cause::Disconnected(_) | Cause::BadMessage
        ) {
            return Vec::new();
        }
        let mut seen = BTreeSet::new();
        let running = self.pending.iter().filter(|(_, (expected, _))| match *expected {
            Expected::Output { pipeline, .. } => seen.insert(pipeline),
            Expected::Bytes(_) => false,
        });
        running.map(|(&id, _)| id).collect()
    }
}
