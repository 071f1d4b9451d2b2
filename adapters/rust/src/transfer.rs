//! Copies between the host and parts of buffers, and between devices by way of the host.

use std::panic::Location;
use std::sync::Arc;

use offsim_domain::intel::Parameter;
use offsim_domain::operation::Operation;
use offsim_domain::plan::Way;
use offsim_domain::{HostAddr, Span};
use offsim_runtime_host::Outcome;

use crate::allocation::Part;
use crate::uses::Access;
use crate::{Error, ErrorKind, Signal, Stream};

/// A blocking copy between two devices passes through the host in pieces of this many bytes.
const PIECE: usize = 4 << 20;

/// One copy between the host and a part of a buffer.
pub(crate) struct Transfer<'a> {
    part: Part<'a>,
    way: Way,
    host: HostAddr,
    /// Whether the host's side is memory of offsim's own.
    is_staged: bool,
}

/// Refuses a copy of `from` elements into `to` elements, unless those are as many.
#[track_caller]
pub(crate) fn check_lengths(from: usize, to: usize) -> Result<(), Error> {
    if from == to {
        return Ok(());
    }
    let cause = format!("a copy's source has {from} elements, and its destination has {to}");
    Err(Error::new(ErrorKind::BadArgument, cause).in_offload(Location::caller()))
}

impl<'a> Transfer<'a> {
    #[track_caller]
    pub(crate) fn upload<T>(from: &[T], to: Part<'a>) -> Result<Self, Error> {
        check_lengths(from.len(), to.bytes.len().as_usize() / size_of::<T>())?;
        Ok(Self { part: to, way: Way::ToDevice, host: Span::of(from).start(), is_staged: false })
    }

    #[track_caller]
    pub(crate) fn download<T>(from: Part<'a>, to: &mut [T]) -> Result<Self, Error> {
        check_lengths(from.bytes.len().as_usize() / size_of::<T>(), to.len())?;
        Ok(Self { part: from, way: Way::ToHost, host: Span::of_mut(to).start(), is_staged: false })
    }

    /// The two halves of a copy by way of `staging`.
    fn staged(from: Part<'a>, staging: &mut [u8], to: Part<'a>) -> [Self; 2] {
        let host = Span::of_mut(staging).start();
        [(from, Way::ToHost), (to, Way::ToDevice)].map(|(part, way)| Self {
            part,
            way,
            host,
            is_staged: true,
        })
    }

    fn access(&self) -> Access<'a> {
        self.part.access(self.way == Way::ToDevice)
    }

    fn describe(&self, place: &'static Location<'static>) -> (Parameter<'a>, Option<Operation>) {
        let (var, mut operation) = self.part.describe_copy(place, self.way, self.host);
        if let Some(operation) = &mut operation {
            operation.is_staged = self.is_staged;
        }
        (var, operation)
    }

    /// Makes the copy, and waits for it.
    ///
    /// # Safety
    /// The host's elements must be `Pod`, and still be borrowed as they were for making this.
    #[track_caller]
    pub(crate) unsafe fn run(self) -> Result<(), Error> {
        let place = Location::caller();
        let (var, operation) = self.describe(place);
        // SAFETY: the host has as many bytes as the part, which are valid for their direction, and
        // the access is that of the part.
        unsafe { self.part.device().transfer(operation, var, Some(&self.access())) }
            .map_err(|error| error.in_offload(place))
    }
}

/// Copies between two parts of one size, by way of the host.
#[track_caller]
pub(crate) fn relay(from: Part<'_>, to: Part<'_>) -> Result<(), Error> {
    let len = from.bytes.len().as_usize();
    let mut staging = vec![0; len.min(PIECE)];
    for start in (0..len).step_by(PIECE) {
        let [from, to] = [from, to].map(|part| part.slice(start, len.min(start + PIECE)));
        for half in Transfer::staged(from, &mut staging, to) {
            // SAFETY: the staging area is ours, and is at least as long as this piece.
            unsafe { half.run() }?;
        }
    }
    Ok(())
}

/// Queues a copy between two parts of one size, by way of the host.
#[track_caller]
pub(crate) fn queue_relay(
    stream: &Stream,
    from: Part<'_>,
    to: Part<'_>,
) -> Result<Signal<()>, Error> {
    let mut staging = vec![0; from.bytes.len().as_usize()];
    let halves = Transfer::staged(from, &mut staging, to);
    // SAFETY: the staging area is as long as each part, and only these transfers use it. Moving a
    // vector leaves its elements in place, and it is kept until they are over.
    unsafe { queue(stream, &halves, staging) }
}

/// Queues `transfers` as one job, and keeps `kept` alive until that is over.
///
/// # Safety
/// The host's elements must be `Pod`, and stay borrowed as they were for making the transfers until
/// the job is over.
#[track_caller]
pub(crate) unsafe fn queue<const N: usize>(
    stream: &Stream,
    transfers: &[Transfer<'_>; N],
    kept: impl Send + 'static,
) -> Result<Signal<()>, Error> {
    let (place, transfers) = (Location::caller(), transfers.each_ref());
    let described = transfers.map(|transfer| {
        let (parameter, operation) = transfer.describe(place);
        let (device, operation) = (&transfer.part.device().inner, operation.map(Arc::new));
        offsim_runtime_host::intel::Transfer { device, operation, parameter }
    });
    let traffic =
        transfers.map(|it| (Arc::clone(&it.part.device().counters), it.way, it.part.bytes.len()));
    let conclude = move |outcome: &Outcome| {
        for (counters, way, len) in traffic.into_iter().filter(|_| outcome.is_ok()) {
            counters.add_copy(way, len);
        }
        drop(kept);
    };
    Signal::new(place, (0, |_| ()), |_| {
        // SAFETY: the host's bytes stay valid for their directions, and the uses that conflict with
        // the job come before it or after it.
        let completion = stream.in_order(&transfers.map(Transfer::access), |queue| unsafe {
            queue.transfer(&described)
        })?;
        Ok((completion, conclude))
    })
}
