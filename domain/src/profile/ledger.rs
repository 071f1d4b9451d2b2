//! Keeping an account, one event at a time.

use std::collections::HashMap;
use std::ops::Range;

use super::waste::{Copied, Origin, Search};
use super::{Account, Activity, Bar, Owner, Row, Tally};
use crate::check::{Directive, Verb};
use crate::plan::Way;
use crate::{DeviceAddr, HostAddr};

/// Something that was done to a device.
#[derive(Clone, Debug)]
pub struct Event<'a> {
    /// The device's number.
    pub device: u32,
    /// The host thread that did it.
    pub thread: u64,
    /// The directive that it is a part of.
    pub directive: &'a Directive,
    /// The data that it is about, as the user wrote that.
    pub variable: Option<&'a str>,
    /// In nanoseconds since the account began.
    pub time: Range<u64>,
    /// What it was.
    pub kind: EventKind,
}

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// A mapping was used, which may have cost nothing.
    Refer,
    /// A buffer was made.
    Allocate {
        /// Its address.
        address: DeviceAddr,
        /// Its size.
        bytes: u64,
        /// The position of the item that needs it, if any does.
        item: Option<usize>,
    },
    /// The buffer at this address was freed.
    Release(DeviceAddr),
    /// Bytes were copied.
    Copy {
        /// Which way they went.
        way: Way,
        /// The first of them on the host.
        host: HostAddr,
        /// The first of them on the device.
        address: DeviceAddr,
        /// Their number.
        bytes: u64,
        /// A hash of them, unless they are [too few](super::SMALLEST_WASTE) to matter.
        digest: Option<u64>,
    },
    /// A call was made.
    Call {
        /// Tells its pipeline from the device's others.
        pipeline: u64,
        /// Whether it ran a kernel. If not, it only carried values.
        is_kernel: bool,
        /// The bytes of the values in its request.
        sent: u64,
        /// Those in its reply.
        received: u64,
    },
}

/// An [`Account`], and what is needed to go on with it.
#[derive(Debug, Default)]
pub struct Ledger {
    account: Account,
    rows: HashMap<Directive, usize>,
    /// The bytes that each device has allocated.
    in_use: HashMap<u32, u64>,
    buffers: HashMap<(u32, DeviceAddr), Origin>,
    search: Search,
}

impl Ledger {
    /// The account so far.
    pub fn account(&mut self) -> &mut Account {
        self.account.waste = self.search.found();
        &mut self.account
    }

    /// Counts an event. Those of one thread come in order.
    pub fn enter(&mut self, event: &Event<'_>) {
        let Event { device, thread, variable, ref time, .. } = *event;
        let (row, mut tally) = (self.row(event.directive), Tally::default());
        let bar = |activity, bytes| Bar::new(time.clone(), activity, row, bytes);
        let on_thread = match event.kind {
            EventKind::Refer => None,
            EventKind::Allocate { address, bytes, item } => {
                let origin = Origin { device, row, item, bytes };
                self.buffers.insert((device, address), origin);
                self.search.allocate(origin, variable);
                self.change_memory(device, time.end, |before| before + bytes);
                tally.allocations = 1;
                Some(bar(Activity::Allocate, bytes))
            }
            EventKind::Release(address) => self.buffers.remove(&(device, address)).map(|origin| {
                self.search.release(origin, row);
                tally.peak_memory = self.in_use(device);
                self.change_memory(device, time.end, |before| before - origin.bytes);
                bar(Activity::Release, origin.bytes)
            }),
            EventKind::Copy { way, host, address, bytes, digest } => {
                if let Some(digest) = digest {
                    // A routine's host side may be a staging buffer, which serves many addresses.
                    let place = (event.directive.verb == Verb::Routine).then_some(address);
                    self.search.copy(
                        Copied { device, host, place, bytes },
                        way,
                        digest,
                        row,
                        variable,
                    );
                }
                let (sum, activity) = match way {
                    Way::ToDevice => (&mut tally.bytes_to_device, Activity::ToDevice),
                    Way::ToHost => (&mut tally.bytes_to_host, Activity::ToHost),
                };
                (*sum, tally.transfers) = (bytes, 1);
                Some(bar(activity, bytes))
            }
            EventKind::Call { pipeline, is_kernel, sent, received } => {
                (tally.bytes_to_device, tally.bytes_to_host) = (sent, received);
                tally.transfers = u64::from(sent > 0) + u64::from(received > 0);
                if is_kernel {
                    (tally.launches, tally.kernel_ns) = (1, time.end - time.start);
                    let owner = Owner::Pipeline { device, id: Some(pipeline) };
                    self.account.timeline.add(owner, bar(Activity::Kernel, 0));
                }
                Some(bar(Activity::Wait, sent + received))
            }
        };
        if let Some(bar) = on_thread {
            self.account.timeline.add(Owner::Thread(Some(thread)), bar);
        }
        tally.peak_memory = tally.peak_memory.max(self.in_use(device));
        let sums = &mut self.account.rows[row].tally;
        *sums = sums.and(tally);
    }

    fn row(&mut self, directive: &Directive) -> usize {
        self.rows.get(directive).copied().unwrap_or_else(|| {
            let rows = &mut self.account.rows;
            self.rows.insert(directive.clone(), rows.len());
            rows.push(Row { directive: directive.clone(), tally: Tally::default() });
            rows.len() - 1
        })
    }

    fn in_use(&self, device: u32) -> u64 {
        self.in_use.get(&device).copied().unwrap_or(0)
    }

    fn change_memory(&mut self, device: u32, at: u64, change: impl FnOnce(u64) -> u64) {
        let in_use = self.in_use.entry(device).or_default();
        *in_use = change(*in_use);
        self.account.timeline.set_memory(device, at, *in_use);
    }
}
