//! Up to one block of a mapping, whose two copies are compared as a whole.
//!
//! Nothing tells of a kernel's stores. So after one, a piece is *closed*: all of its bytes are
//! marked on the host. The host's first access then has the copies compared, and leaves marks only
//! on what is stale. A launch compares and closes only the pieces that were opened, so the cost
//! follows what the host touches, and not what is mapped.

use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::{BYTE_MASKS, STALE, UNWRITTEN};
use offsim_domain::check::{Bits, Coherence, Side, Sight};
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_ports::{Inspector, Stack};

use crate::buffers::Buffer;
use crate::memory::{HostMarks, Marks, addresses, read_host};

/// No piece crosses a multiple of this, on the host.
pub(crate) const BLOCK: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The host has not touched it since a kernel or a copy did.
    Closed,
    /// It is compared, but keeps all its marks for a while, to learn where the host first stores.
    Watched,
    /// Only what the host must not read is marked.
    Open,
}

#[derive(Debug)]
pub(crate) struct Piece {
    pub(crate) host: Span<HostAddr>,
    pub(crate) buffer: Arc<Buffer>,
    /// The buffer is released. The piece stays while the host is stale.
    pub(crate) is_orphan: bool,
    pub(crate) rule: Coherence,
    pub(crate) phase: Phase,
    /// The host's first store since the last copy.
    pub(crate) writer: Option<Box<Stack>>,
    /// The checker's count of kernel starts and ends when both copies were last known.
    pub(crate) known_at: u64,
}

impl Piece {
    /// The positions in the piece of those of `bytes` that it has.
    pub(crate) fn positions(&self, bytes: &Range<u64>) -> Range<usize> {
        let Range { start, end } = addresses(self.host);
        let position = |at: u64| (at.clamp(start, end) - start) as usize;
        position(bytes.start)..position(bytes.end)
    }

    /// Its device, and its addresses there.
    fn on_device(&self) -> Option<(&dyn Inspector, Range<u64>)> {
        let device = self.buffer.inspector.as_deref().filter(|_| !self.is_orphan)?;
        let start = self.buffer.on_device(self.host.start())?.get();
        Some((device, start..start + self.host.len().get()))
    }

    pub(crate) fn host_bytes(span: Span<HostAddr>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; span.len().as_usize()];
        read_host(span.start(), &mut bytes).then_some(bytes)
    }

    pub(crate) fn device_bytes(&self) -> Option<Vec<u8>> {
        let ((device, at), mut bytes) = (self.on_device()?, vec![0; self.host.len().as_usize()]);
        device.read(DeviceAddr::new(at.start), &mut bytes).then_some(bytes)
    }

    /// Compares the copies, and marks the device. The host has just stored to `stored`. It fails if
    /// the host's memory is gone.
    pub(crate) fn reconcile(&mut self, marks: HostMarks, stored: &[Range<usize>]) -> Option<()> {
        let marked = |side, marks: Marks<'_>, bytes: &Range<u64>| {
            if self.rule.suspect(side).is_empty() { Bits::default() } else { marks.get(bytes) }
        };
        let mut host_marks = marked(Side::Host, Marks::Host(marks), &addresses(self.host));
        for run in stored {
            host_marks.set(run.clone(), false);
        }
        let host = Sight { bytes: &Self::host_bytes(self.host)?, marks: &host_marks };
        // The marks come first: a store clears its mark before it changes the bytes.
        let device_marks =
            self.on_device().map(|(it, at)| marked(Side::Device, Marks::Device(it), &at));
        let bytes = self.device_bytes();
        let device =
            bytes.as_ref().zip(device_marks.as_ref()).map(|(bytes, marks)| Sight { bytes, marks });
        self.rule.reconcile(host, device);
        if device_marks.is_some_and(|marks| marks != *self.rule.suspect(Side::Device)) {
            self.mark_device();
        }
        Some(())
    }

    /// The bytes that a side must not read: those that are stale, and those that are unwritten.
    pub(crate) fn layers(&self, side: Side) -> [(Bits, u8); 2] {
        let suspect = self.rule.suspect(side);
        [(suspect.without(self.rule.unwritten_bytes()), STALE), (suspect.clone(), UNWRITTEN)]
    }

    pub(crate) fn mark_device(&self) {
        if let Some((device, at)) = self.on_device() {
            Marks::Device(device)
                .set(&at, &self.layers(Side::Device).each_ref().map(|(bits, trap)| (bits, *trap)));
        }
    }

    /// Takes what differs between the copies as changed by the host, unless it is a pointer on the
    /// device.
    pub(crate) fn start_from_device(&mut self) {
        let (Some(bytes), Some((device, at))) = (self.device_bytes(), self.on_device()) else {
            return;
        };
        let mut rule = Coherence::equal(&bytes);
        let lead = (at.start.wrapping_neg() % 8) as usize;
        let words = bytes
            .get(lead..)
            .unwrap_or_default()
            .as_chunks()
            .0
            .iter()
            .map(|it| u64::from_ne_bytes(*it));
        for (word, position) in words.zip((lead..).step_by(8)) {
            // The marks can be read too, and a pair of small integers looks like their address.
            if (BYTE_MASKS.end..1 << 47).contains(&word)
                && device.read(DeviceAddr::new(word), &mut [0])
            {
                rule.ignore(position..position + 8);
            }
        }
        self.rule = rule;
    }
}
