//! Keeping an account, one event at a time.

use std::collections::HashMap;

use super::waste::{Allocation, Copied, WasteSearch};
use super::{Account, Activity, Bar, Event, EventKind, Owner, Row, Tally};
use crate::DeviceAddr;
use crate::check::{Directive, Verb};
use crate::plan::Way;

/// An [`Account`] that is being kept, with the state that is needed to add to it.
#[derive(Debug, Default)]
pub struct Ledger {
    account: Account,
    /// The position of each directive's row in the account.
    rows: HashMap<Directive, usize>,
    /// The bytes that each device has allocated.
    in_use: HashMap<u32, u64>,
    /// The buffers that are allocated, by their devices and addresses.
    buffers: HashMap<(u32, DeviceAddr), Allocation>,
    search: WasteSearch,
}

impl Ledger {
    /// The account so far.
    pub fn account(&mut self) -> &mut Account {
        self.account.waste = self.search.found();
        &mut self.account
    }

    /// Counts an event. The events of any one thread must come in order.
    pub fn enter(&mut self, event: &Event<'_>) {
        use EventKind::{Attach, Directive, Load};
        if event.is_overhead || matches!(event.kind, Directive | Load { .. } | Attach) {
            return;
        }
        let Event { device, thread, name: variable, ref time, .. } = *event;
        let (row, mut tally) = (self.row(event.directive), Tally::default());
        let bar = |activity, bytes| Bar::new(time.clone(), activity, row, bytes);
        let on_thread = match event.kind {
            EventKind::Refer | Directive | Load { .. } | Attach => None,
            EventKind::Allocate { address, bytes, item } => {
                let allocation = Allocation { device, row, item, bytes };
                self.buffers.insert((device, address), allocation);
                self.search.allocate(allocation, variable);
                self.change_memory(device, time.end, |before| before + bytes);
                tally.allocations = 1;
                Some(bar(Activity::Allocate, bytes))
            }
            EventKind::Release(address) => {
                self.buffers.remove(&(device, address)).map(|allocation| {
                    self.search.release(allocation, row);
                    tally.peak_memory = self.in_use(device);
                    self.change_memory(device, time.end, |before| before - allocation.bytes);
                    bar(Activity::Release, allocation.bytes)
                })
            }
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
