//! Following unwritten bytes through a copy that is not between the two sides of one mapping, as
//! `omp_target_memcpy` makes. A copy between two devices is two of these, by way of the host.

use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::Bits;
use offsim_domain::check::shadow::FILLER;
use offsim_domain::section::{Section, paired_runs};
use offsim_domain::{DeviceAddr, HostAddr};
use offsim_linux::asan::UNWRITTEN;

use super::detector::Detector;
use super::pieces::blocks;
use crate::memory::{addresses, count, host, overlap};
use crate::model::{Buffer, View};

impl Detector {
    /// Takes in that the host's `target` has been copied from `source`, which lies in `buffer`.
    pub(crate) fn copied_to_host(
        &mut self,
        buffer: &Arc<Buffer>,
        source: &Section<DeviceAddr>,
        target: &Section<HostAddr>,
    ) {
        let Some(view) = buffer.view.as_ref().filter(|_| self.sees_free) else { return };
        let extent = addresses(source.extent());
        let poisoned = view.shadow().poisoned(&extent);
        // A buffer has only one piece at each place, and those of its own host bytes must stay.
        if poisoned.is_empty()
            || !overlap(&addresses(target.extent()), &buffer.host_bytes()).is_empty()
        {
            return;
        }
        for (from, to) in paired_runs(source, target) {
            let (from, to) = (addresses(from), addresses(to));
            for part in blocks(&to) {
                let start = from.start + (part.start - to.start);
                let suspect = poisoned.moved(-(start - extent.start).cast_signed(), count(&part));
                let unwritten = among_filler(suspect, &part);
                self.pieces.add_released(buffer, part, start, unwritten.clone(), &unwritten);
            }
        }
    }

    /// Takes in that a device's `target` has been copied from the host's `source`.
    pub(crate) fn copied_to_device(
        &mut self,
        view: &View,
        source: &Section<HostAddr>,
        target: &Section<DeviceAddr>,
    ) {
        for (from, to) in paired_runs(source, target) {
            let unwritten = self.unwritten_on_host(&addresses(from));
            view.shadow().set(&addresses(to), &[(unwritten, UNWRITTEN)], &Bits::default());
        }
    }

    /// Those of the host's `bytes` that are copies of device memory which nothing had written.
    fn unwritten_on_host(&mut self, bytes: &Range<u64>) -> Bits {
        let mut all = Bits::default();
        for key in self.pieces.overlapping(bytes) {
            if self.pieces.get(key).is_some_and(|it| !it.unwritten_on_host().is_empty()) {
                self.pieces.reconcile(key, &[]);
            }
            let Some(piece) = self.pieces.get(key) else { continue };
            for run in piece.unwritten_on_host().runs(piece.positions(bytes)) {
                let position = |at: usize| count(&(bytes.start..key.start + at as u64));
                all.set(position(run.start)..position(run.end), true);
            }
        }
        all
    }
}

/// Those of the `suspect` positions in the host's `part` that hold the filler. Code that is not
/// instrumented has written the others, and left their poison.
fn among_filler(mut suspect: Bits, part: &Range<u64>) -> Bits {
    let bytes = (!suspect.is_empty()).then(|| host::read(part)).flatten().unwrap_or_default();
    (0..bytes.len())
        .filter(|&at| bytes[at] != FILLER)
        .for_each(|at| suspect.set(at..at + 1, false));
    suspect
}
