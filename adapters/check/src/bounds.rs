//! What lies just outside a buffer: canaries for any binary, and marks for an instrumented one.

use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::shadow::{BYTE_MASKS, FILLER, GRANULE, SHADOW, UNWRITTEN, WATCHED};
use offsim_domain::check::{Bits, Kind, Touch};
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};

use crate::buffers::Buffer;
use crate::draft::Draft;
use crate::memory::{Marks, addresses};

/// The most bytes on each side that are watched for stores.
const CANARY: u64 = 256;
/// Marks are set and cleared for this many bytes at a time.
const STEP: u64 = 256 << 10;

impl Buffer {
    /// The parts of its room that lie before and after it, up to `limit` bytes of each.
    fn margins(&self, limit: u64) -> impl Iterator<Item = Span<DeviceAddr>> {
        let (start, end) = (self.span.start(), self.span.end());
        let margins = self.room.map(|room| {
            let before = start.offset_from(room.span.start()).cast_unsigned().min(limit);
            let after = room.span.end().offset_from(end).cast_unsigned().min(limit);
            [(start.wrapping_offset(-before.cast_signed()), before), (end, after)]
        });
        margins.into_iter().flatten().filter_map(|(at, len)| Span::new(at, ByteLen::new(len)).ok())
    }

    /// Gets a new buffer ready. With `has_marks`, what no copy fills is marked as unwritten.
    pub(crate) fn fence(&self, has_marks: bool, is_unwritten: bool) {
        let Some(device) = self.inspector.as_deref() else { return };
        for margin in self.margins(CANARY) {
            device.write(margin.start(), &[FILLER; CANARY as usize][..margin.len().as_usize()]);
        }
        for margin in self.margins(u64::MAX).filter(|_| has_marks) {
            Marks::Device(device)
                .set(&addresses(margin), &[(&Bits::full(margin.len().as_usize()), WATCHED)]);
        }
        if has_marks && is_unwritten {
            let filler = vec![FILLER; self.span.len().get().min(STEP) as usize];
            for part in parts(self.span) {
                let len = part.clone().count();
                device.write(DeviceAddr::new(part.start), &filler[..len]);
                Marks::Device(device).set(&part, &[(&Bits::full(len), UNWRITTEN)]);
            }
        }
    }

    /// Takes its marks away. It waits for the device.
    pub(crate) fn unmark(&self) {
        let Some(device) = self.inspector.as_deref() else { return };
        let reach = self.room.map_or(self.span, |room| room.span);
        if reach.len().get() < STEP || !self.room.is_some_and(|room| room.is_guarded) {
            return parts(reach).for_each(|part| Marks::Device(device).set(&part, &[]));
        }
        for plane in [SHADOW, BYTE_MASKS] {
            let start = DeviceAddr::new(plane.start + reach.start().get() / GRANULE);
            if let Ok(marks) = Span::new(start, ByteLen::new(reach.len().get() / GRANULE)) {
                device.discard(marks);
            }
        }
    }

    /// A store that has changed a canary, unless an overrun is known already.
    pub(crate) fn damage(&self) -> Option<Draft> {
        let device = self.inspector.as_deref().filter(|_| !self.fate.has_overrun.load(Relaxed))?;
        let damaged = self.margins(CANARY).find_map(|margin| {
            let mut canary = [FILLER; CANARY as usize];
            device.read(margin.start(), &mut canary[..margin.len().as_usize()]);
            let (at, _) = (0..).zip(canary).find(|&(_, byte)| byte != FILLER)?;
            Some(margin.start().wrapping_offset(at))
        })?;
        self.fate.has_overrun.store(true, Relaxed);
        let mut draft = self.draft(Kind::OutOfBounds, damaged);
        draft.finding.touch = Some(Touch { is_write: true, is_on_host: false });
        Some(draft)
    }
}

fn parts(span: Span<DeviceAddr>) -> impl Iterator<Item = std::ops::Range<u64>> {
    addresses(span).step_by(STEP as usize).map(move |from| from..span.end().get().min(from + STEP))
}
