//! Pointers that are used on the wrong side: `host-access`, `host-call` and `device-access`.
//!
//! A fault gives only an address. To name a variable, the checker searches the kernel's arguments and
//! the device's memory for the pointer that has most likely led there.

use std::ops::Range;

use offsim_domain::check::{Basis, Kind};
use offsim_domain::fortran::Bounds;
use offsim_domain::openmp::Modifiers;
use offsim_domain::operation::{Item, Purpose};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr};

use crate::draft::Draft;
use crate::model::{Buffer, Buffers, Device, Kernel};

/// The most bytes of device memory that are searched for pointers.
const SEARCH_LIMIT: u64 = 256 << 20;
/// Device memory is read this many bytes at a time.
const STEP: u64 = 64 << 10;

/// How far from a null pointer an index or a member's offset is taken to lead.
const NULL_OFFSETS: Range<i64> = -(1 << 24)..1 << 36;

/// A host address that a kernel has reached.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    /// Data, which an index or a member's offset may have put at some distance from its pointer.
    Data(HostAddr),
    /// A function, which is just where its pointer points.
    Function(HostAddr),
    /// An entry of a vtable, which is not far after where the object's pointer points.
    Vtable(HostAddr),
}

impl Target {
    fn address(self) -> HostAddr {
        let (Self::Data(address) | Self::Function(address) | Self::Vtable(address)) = self;
        address
    }

    fn kind(self) -> Kind {
        if matches!(self, Self::Data(_)) { Kind::HostAccess } else { Kind::HostCall }
    }

    /// How far the target is from a pointer with this `value`, unless it is too far to have come from
    /// that. Most indices are positive, so a step backwards counts for much more.
    fn distance_from(self, value: HostAddr) -> Option<u64> {
        let offset = self.address().offset_from(value);
        let distance = offset.unsigned_abs().saturating_mul(if offset < 0 { 1 << 12 } else { 1 });
        let limit = match self {
            Self::Data(_) => 1 << 36,
            Self::Function(_) => 1,
            Self::Vtable(_) => 1 << 18,
        };
        (distance < limit).then_some(distance)
    }
}

/// The finding for a kernel's use of the host's `target`. `number` is that of `device`.
pub(crate) fn of_kernel(number: u32, device: &Device, target: Target) -> Draft {
    let arguments = device.kernels.iter().flat_map(|it| among_arguments(number, it, target));
    let mut budget = SEARCH_LIMIT;
    let in_use = device.kernels.iter().flat_map(|kernel| &kernel.buffers);
    let stored = in_use.chain(device.buffers.live()).filter_map(|buffer| {
        let (distance, at, value) = nearest_stored_pointer(buffer, target, &mut budget)?;
        Some((distance, buffer, at, value))
    });
    let stored = stored.min_by_key(|found| found.0).map(|(distance, buffer, at, value)| {
        let mut draft = buffer.draft(target.kind(), at);
        draft.finding.pointer = draft.finding.offset.replace(target.address().offset_from(value));
        draft.finding.extent = None;
        draft.finding.bounds = bounds_at(buffer, at);
        // OpenACC copies a pointer that no clause lists, and its item is named after its target.
        let object = draft.finding.variable.as_ref().and_then(|it| it.object.as_ref());
        if object.is_some_and(|it| it.start == value.get()) && buffer.span.len() == ByteLen::POINTER
        {
            let finding = &mut draft.finding;
            (finding.basis, finding.pointer, finding.mapped) = (Basis::Pointer, None, None);
        }
        (distance, draft)
    });
    let nearest = arguments.chain(stored).min_by_key(|(distance, _)| *distance);
    nearest.map_or_else(|| Draft::new(target.kind(), number), |(_, draft)| draft)
}

/// The finding for a kernel's fault at `address`, if it may have come through a pointer that the
/// kernel was given as null because its target is not mapped. `number` is that of `device`.
pub(crate) fn of_null(number: u32, device: &Device, address: DeviceAddr) -> Option<Draft> {
    let offset = address.get().cast_signed();
    NULL_OFFSETS.contains(&offset).then_some(())?;
    device.kernels.iter().rev().find_map(|kernel| {
        let items = kernel.operation.items.iter();
        let mut nulls: Vec<_> = items.filter(|item| is_given_as_null(kernel, item)).collect();
        // A pointer that is null on the host too is no mapping's fault.
        let is_unmapped = |item: &&Item| item.base.is_some_and(|value| value.get() != 0);
        let mut draft = through(number, kernel, nulls.remove(nulls.iter().position(is_unmapped)?));
        let name = |item: &&Item| {
            let quoted = item.variable.as_ref().map(|it| format!("`{}`", it.name()));
            quoted.unwrap_or_else(|| "an unnamed pointer".into())
        };
        draft.finding.other_nulls = Some(nulls.iter().map(name).collect());
        draft.finding.offset = Some(offset);
        Some(draft)
    })
}

/// The finding for the host's access to the device's `address`, if that is in or near a buffer.
pub(crate) fn of_host(buffers: &Buffers, address: DeviceAddr) -> Option<Draft> {
    let buffer = buffers.nearest(address)?;
    let is_near =
        address.offset_from(buffer.span.start()).unsigned_abs() <= buffer.span.len().get();
    is_near.then(|| buffer.draft(Kind::DeviceAccess, address))
}

/// A finding for each of the kernel's arguments that may have led to `target`, with its distance.
fn among_arguments(
    device: u32,
    kernel: &Kernel,
    target: Target,
) -> impl Iterator<Item = (u64, Draft)> {
    let words = kernel.operation.items.iter().filter(|item| item.purpose == Purpose::Word);
    words.filter(|item| !is_given_as_null(kernel, item)).filter_map(move |item| {
        let value = item.base.filter(|&value| !is_translated(kernel, value))?;
        let distance = target.distance_from(value)?;
        let mut draft = through(device, kernel, item);
        draft.finding.kind = target.kind();
        draft.finding.offset = Some(target.address().offset_from(value));
        Some((distance, draft))
    })
}

/// A `host-access` through the pointer that `kernel` has as `item`.
fn through(device: u32, kernel: &Kernel, item: &Item) -> Draft {
    let mut draft =
        Draft { module: kernel.operation.module, ..Draft::new(Kind::HostAccess, device) };
    draft.finding.variable.clone_from(&item.variable);
    draft.finding.basis = Basis::Pointer;
    draft.finding.during = Some(kernel.operation.directive.clone());
    draft
}

/// Whether a pointer with this `value` leads to mapped data, whose address `kernel` was given instead.
fn is_translated(kernel: &Kernel, value: HostAddr) -> bool {
    kernel.buffers.iter().any(|buffer| buffer.host_bytes().contains(&value.get()))
}

fn is_given_as_null(kernel: &Kernel, item: &Item) -> bool {
    item.purpose == Purpose::Word
        && item.modifiers().contains(Modifiers::NULL_IF_ABSENT)
        && item.base.is_some_and(|value| !is_translated(kernel, value))
}

/// The bounds of the array whose address is stored `at`, if a Fortran descriptor may start there.
fn bounds_at(buffer: &Buffer, at: DeviceAddr) -> Option<Bounds> {
    let end = buffer.span.end().get().min(at.get() + Bounds::DESCRIPTOR_LEN);
    Bounds::of_descriptor(&buffer.view.as_ref()?.read(&(at.get()..end))?)
}

/// The pointer in `buffer` that is nearest to `target`: its distance, its place and its value.
fn nearest_stored_pointer(
    buffer: &Buffer,
    target: Target,
    budget: &mut u64,
) -> Option<(u64, DeviceAddr, HostAddr)> {
    let (view, start) = (buffer.view.as_ref()?, buffer.span.start().get().next_multiple_of(8));
    // A vast array most likely holds numbers, and must leave some of the budget to the others.
    let end = buffer.span.end().get().min(start + *budget / 4);
    *budget -= end.saturating_sub(start);
    let nearest_of_each_step = (start..end).step_by(STEP as usize).filter_map(|from| {
        let bytes = view.read(&(from..end.min(from + STEP)))?;
        let words = bytes.as_chunks().0.iter().map(|word| HostAddr::new(u64::from_ne_bytes(*word)));
        let pointers = words.zip((from..).step_by(8));
        pointers
            .filter_map(|(value, at)| {
                Some((target.distance_from(value)?, DeviceAddr::new(at), value))
            })
            .min()
    });
    nearest_of_each_step.min()
}
