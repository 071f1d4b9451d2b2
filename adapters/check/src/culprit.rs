//! Finding the pointer by which a kernel came to a host address.

use std::sync::Arc;

use offsim_domain::check::Kind;
use offsim_domain::{Address, DeviceAddr, HostAddr};

use crate::buffers::{Buffer, Buffers};
use crate::draft::Draft;
use crate::{Kernel, Purpose};

/// The most bytes of device memory that are searched for pointers.
const SEARCH_LIMIT: u64 = 256 << 20;
const STEP: u64 = 64 << 10;

/// How unlike it is that a pointer with this value led to `address`. Most indices are positive.
fn doubt(value: HostAddr, address: HostAddr) -> Option<u64> {
    let offset = address.offset_from(value);
    let doubt = if offset < 0 {
        offset.unsigned_abs().saturating_mul(1 << 12)
    } else {
        offset.cast_unsigned()
    };
    Some(doubt).filter(|&doubt| doubt < 1 << 36)
}

/// The finding for a kernel's access to `address`. One of `kernels` made it.
pub(crate) fn of_host_access(
    device: u32,
    buffers: &Buffers,
    kernels: &[Kernel],
    address: HostAddr,
) -> Draft {
    let arguments = kernels.iter().flat_map(|kernel| {
        let words = kernel.operation.items.iter().filter(|item| item.purpose == Purpose::Word);
        words.filter_map(move |item| {
            let value = item.base?;
            // The kernel has the device's address of what is mapped.
            let has_it = |it: &Arc<Buffer>| {
                it.host.is_some_and(|host| (host.start()..host.end()).contains(&value))
            };
            let doubt = doubt(value, address).filter(|_| !kernel.buffers.iter().any(has_it))?;
            let mut draft =
                Draft { module: kernel.operation.module, ..Draft::new(Kind::HostAccess, device) };
            draft.finding.variable.clone_from(&item.variable);
            draft.finding.offset = Some(address.offset_from(value));
            draft.finding.during = Some(kernel.operation.directive.clone());
            Some((doubt, draft))
        })
    });
    let mut budget = SEARCH_LIMIT;
    let in_use = kernels.iter().flat_map(|kernel| &kernel.buffers);
    let stored = in_use.chain(buffers.live()).filter_map(|buffer| {
        let (doubt, at, value) = likeliest_pointer(buffer, address, &mut budget)?;
        Some((doubt, buffer, at, value))
    });
    let stored = stored.min_by_key(|found| found.0).map(|(doubt, buffer, at, value)| {
        let mut draft = buffer.draft(Kind::HostAccess, at);
        draft.finding.pointer = draft.finding.offset.replace(address.offset_from(value));
        draft.finding.extent = None;
        (doubt, draft)
    });
    let best = arguments.chain(stored).min_by_key(|(doubt, _)| *doubt);
    best.map_or_else(|| Draft::new(Kind::HostAccess, device), |(_, draft)| draft)
}

/// Its doubt, its place and its value.
fn likeliest_pointer(
    buffer: &Buffer,
    address: HostAddr,
    budget: &mut u64,
) -> Option<(u64, DeviceAddr, HostAddr)> {
    let (device, start) =
        (buffer.inspector.as_deref()?, buffer.span.start().get().next_multiple_of(8));
    // A vast array is most likely numbers, and must leave some of the budget to the others.
    let end = buffer.span.end().get().min(start + *budget / 4);
    *budget -= end.saturating_sub(start);
    let best_of_each = (start..end).step_by(STEP as usize).filter_map(|from| {
        let mut bytes = vec![0; STEP.min(end - from) as usize];
        device.read(DeviceAddr::new(from), &mut bytes);
        let words = bytes.as_chunks().0.iter().map(|word| HostAddr::new(u64::from_ne_bytes(*word)));
        let pointers = words.zip((from..).step_by(8));
        pointers
            .filter_map(|(value, at)| Some((doubt(value, address)?, DeviceAddr::new(at), value)))
            .min()
    });
    best_of_each.min()
}
