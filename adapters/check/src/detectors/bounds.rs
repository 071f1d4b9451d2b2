//! `out-of-bounds`: accesses that leave a buffer.
//!
//! A buffer lies between two red zones, and beyond those are guard pages. In any program, the ends of
//! the red zones hold *canaries*, which are known bytes that a stray store changes. In an
//! instrumented program the red zones are poisoned too.

use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::FILLER;
use offsim_domain::check::{Bits, Kind, Touch};
use offsim_domain::{Address, DeviceAddr, Span};
use offsim_linux::asan::{GLOBAL_END, GRANULE, RED_ZONE, SHADOW, WATCHED, follows_heap_or_global};
use offsim_linux::mapping::PAGE;

use crate::draft::Draft;
use crate::memory::shadow::Shadow;
use crate::memory::{addresses, count};
use crate::model::{Buffer, Buffers, View};

/// The most bytes on each side of a buffer that are canaries.
const CANARY: u64 = 256;
/// The poison of a guarded buffer of at least this size is discarded by the page.
const LARGE: u64 = 256 << 10;
/// The most bytes that the compiler puts after a global variable.
const MAX_GLOBAL_RED_ZONE: u64 = 1 << 18;
/// The most bytes that GCC puts there.
const GCC_GLOBAL_RED_ZONE: u64 = 64;

/// A logged overrun whose kernel is still running, so that its full extent is not known yet.
#[derive(Debug)]
pub(crate) struct Overrun {
    pub(crate) finding: usize,
    pub(crate) buffer: Arc<Buffer>,
    /// The offset that the finding gives to the start of the buffer.
    pub(crate) lead: i64,
}

/// The red zones before and after `buffer`, as far as they are within `limit` bytes of it.
fn red_zones(buffer: &Buffer, limit: u64) -> [Range<u64>; 2] {
    let (inner, outer) = (addresses(buffer.span), addresses(buffer.reach()));
    [
        outer.start.max(inner.start.saturating_sub(limit))..inner.start,
        inner.end..outer.end.min(inner.end.saturating_add(limit)),
    ]
}

/// Gives a new buffer its canaries, and with `has_shadow` poisons its red zones.
pub(crate) fn prepare(buffer: &Buffer, has_shadow: bool) {
    let Some(view) = buffer.view.as_ref().filter(|_| buffer.red_zones.is_some()) else { return };
    for canary in red_zones(buffer, CANARY) {
        let filler = &[FILLER; CANARY as usize][..count(&canary)];
        view.inspector.write(DeviceAddr::new(canary.start), filler);
    }
    for zone in red_zones(buffer, u64::MAX).iter().filter(|it| has_shadow && !it.is_empty()) {
        // A granule that has some of the buffer needs a mask that says which bytes are outside.
        let whole = zone.start.next_multiple_of(GRANULE)..zone.end / GRANULE * GRANULE;
        let mut inner = Bits::default();
        if !whole.is_empty() {
            inner.set(count(&(zone.start..whole.start))..count(&(zone.start..whole.end)), true);
        }
        let layers = [(Bits::full(count(zone)), WATCHED), (inner, RED_ZONE)];
        view.idle_shadow().set(zone, &layers, &Bits::default());
    }
}

/// Gives a device's `global` the red zone that follows the host's copy, which ends at `host_end`.
///
/// Only GCC gives the host's globals one. Its device has the same file, but does not run the
/// constructors that would poison it.
pub(crate) fn copy_red_zone_of_global(global: &Buffer, host: Shadow<'_>, host_end: u64) {
    let mut shadows = host.bytes(&(host_end..host_end + GCC_GLOBAL_RED_ZONE));
    let (end, shared) = (global.span.end().get(), usize::from(!host_end.is_multiple_of(GRANULE)));
    let len = shadows.iter().skip(shared).take_while(|&&shadow| shadow == GLOBAL_END).count();
    if let Some(view) = global.view.as_ref().filter(|_| len > 0) {
        shadows[..shared].fill((end % GRANULE) as u8);
        let at = DeviceAddr::new(SHADOW.start + end / GRANULE);
        view.inspector.write(at, &shadows[..shared + len]);
    }
}

/// Takes all poison off a released buffer and its surroundings. It waits for the device.
pub(crate) fn unpoison(buffer: &Buffer) {
    let Some(view) = &buffer.view else { return };
    let (shadow, reach) = (view.idle_shadow(), addresses(buffer.reach()));
    let pages = std::mem::take(&mut buffer.history().poisoned_pages);
    for page in pages {
        shadow.unpoison(&(page..page + PAGE));
    }
    if buffer.is_guarded() && reach.end - reach.start >= LARGE {
        return Shadow::discard(&*view.inspector, &reach);
    }
    for start in reach.clone().step_by(LARGE as usize) {
        shadow.unpoison(&(start..reach.end.min(start + LARGE)));
    }
    if view.is_traced() {
        Shadow::trace(&*view.inspector, &reach, false);
    }
}

/// A store that has changed one of the buffer's canaries, unless an overrun is known already.
pub(crate) fn changed_canary(buffer: &Buffer) -> Option<Draft> {
    let view = buffer.view.as_ref().filter(|_| buffer.history().overrun.is_none())?;
    let mut canaries = red_zones(buffer, CANARY).into_iter().filter(|canary| !canary.is_empty());
    let changed = canaries.find_map(|canary| {
        Some(canary.start + view.read(&canary)?.iter().position(|&byte| byte != FILLER)? as u64)
    })?;
    let mut draft = overrun_at(buffer, changed);
    draft.finding.touch = Some(Touch { is_write: true, is_on_host: false });
    Some(draft)
}

/// Whether the checker has poisoned `at` as a byte of `buffer` or of its surroundings.
pub(crate) fn surrounds(buffer: &Buffer, at: DeviceAddr) -> bool {
    addresses(buffer.reach()).contains(&at.get())
        || buffer.history().poisoned_pages.contains(&(at.get() / PAGE * PAGE))
}

/// The finding for an access to `bytes`, which are not all in `buffer`.
pub(crate) fn overrun(buffer: &Buffer, bytes: Span<DeviceAddr>) -> Draft {
    let at = bytes.start();
    overrun_at(buffer, if at < buffer.span.start() { at } else { at.max(buffer.span.end()) }.get())
}

fn overrun_at(buffer: &Buffer, at: u64) -> Draft {
    let mut history = buffer.history();
    history.overrun = Some(hull(history.overrun.clone().unwrap_or(at..at + 1), at));
    drop(history);
    buffer.draft(Kind::OutOfBounds, DeviceAddr::new(at))
}

/// Poisons the guard page at `at`, which the device is about to open. The hooks then record how
/// much of it the kernel uses.
pub(crate) fn poison_guard_page(buffer: &Buffer, at: DeviceAddr) {
    let page = at.get() / PAGE * PAGE;
    let is_new = buffer.history().poisoned_pages.insert(page);
    if let Some(view) = buffer.view.as_ref().filter(|_| is_new) {
        view.shadow().poison(&(page..page + PAGE), RED_ZONE);
    }
}

/// The device's bytes from the lowest to the highest that instrumented kernels have used in and
/// around a guarded `buffer`.
pub(crate) fn used_bytes(buffer: &Buffer) -> Option<Range<u64>> {
    let (view, history) = (buffer.view.as_ref()?, buffer.history());
    let reported = history.overrun.clone()?;
    let pages = [history.poisoned_pages.first().copied(), history.poisoned_pages.last().copied()];
    drop(history);
    let pages = pages.into_iter().flatten().map(|page| page..page + PAGE);
    let touched = pages.chain(red_zones(buffer, u64::MAX)).flat_map(|zone| {
        let untouched = view.idle_shadow().poisoned(&zone);
        let is_touched = |at: &usize| !untouched.has_all(*at..*at + 1);
        let ends = [(0..count(&zone)).find(is_touched), (0..count(&zone)).rfind(is_touched)];
        ends.into_iter().flatten().map(move |at| zone.start + at as u64)
    });
    Some(touched.chain([reported.start, reported.end - 1]).fold(addresses(buffer.span), hull))
}

/// The finding for an access that runs past one of the device's own objects, if this one does: a
/// global variable, or a block from a kernel's `malloc`.
pub(crate) fn past_device_object(
    device: u32,
    view: &View,
    buffers: &Buffers,
    bytes: Span<DeviceAddr>,
) -> Option<Draft> {
    let Range { start, end } = addresses(bytes);
    let shadows = view.shadow().bytes(&(start..end.saturating_add(GRANULE)));
    let is_past_end = |pair: &[u8]| {
        follows_heap_or_global(pair[0])
            || ((1..8).contains(&pair[0]) && follows_heap_or_global(pair[1]))
    };
    shadows.windows(2).any(is_past_end).then_some(())?;
    let is_followed_by_access = |global: &&Arc<Buffer>| {
        let gap = global.span.end().get().next_multiple_of(GRANULE)..start;
        global.creation.image.is_some()
            && count(&gap) as u64 <= MAX_GLOBAL_RED_ZONE
            && view.shadow().bytes(&gap).iter().all(|&shadow| shadow == GLOBAL_END)
    };
    // The red zone after one global is also the one before the next, which an index of 0 may reach.
    let is_just_after_access = |global: &&Arc<Buffer>| {
        global.creation.image.is_some() && (start..=end).contains(&global.span.start().get())
    };
    let global = (buffers.nearest(bytes.start()).filter(is_just_after_access))
        .or_else(|| buffers.below(bytes.start()).filter(is_followed_by_access));
    Some(global.map_or_else(|| Draft::new(Kind::OutOfBounds, device), |it| overrun(it, bytes)))
}

/// `range`, widened to have the byte at `at`.
fn hull(range: Range<u64>, at: u64) -> Range<u64> {
    range.start.min(at)..range.end.max(at + 1)
}
