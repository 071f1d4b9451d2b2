//! Whether an update of a whole mapping, next to the kernel, is sure to mend a stale read.
//!
//! It is not if the side that reads has values of its own in that mapping. The update would overwrite
//! them, and leave a wrong result with nothing stale to find. Nor is it if the kernel runs again,
//! since the update would too, and a program that has read stale data no longer shows what it would
//! have stored by then.

use std::sync::Arc;

use offsim_domain::check::{Directive, Side};

use super::detector::{Detector, EVERYTHING};
use crate::model::Buffer;

/// A read of stale bytes that has been reported.
#[derive(Debug)]
pub(crate) struct StaleRead {
    /// The number of the finding.
    pub(crate) finding: usize,
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) reader: Side,
    /// The kernel that has read the bytes, or that has changed them.
    pub(crate) kernel: Option<Directive>,
}

/// The stale reads whose mappings still exist.
#[derive(Debug, Default)]
pub(crate) struct StaleReads {
    /// Those whose kernels are still running, and so may yet store.
    running: Vec<StaleRead>,
    past: Vec<StaleRead>,
}

impl StaleReads {
    /// Takes in a read, and says whether an update is known to be risky already.
    pub(crate) fn add(&mut self, detector: &mut Detector, read: StaleRead) -> bool {
        let is_same = |it: &StaleRead| it.finding == read.finding && it.buffer.id == read.buffer.id;
        if self.running.iter().chain(&self.past).any(is_same) {
            return false;
        }
        if read.reader == Side::Device {
            self.running.push(read);
            return false;
        }
        let is_risky = detector.has_own_values(&read.buffer, Side::Host);
        self.past.extend(read.buffer.is_live().then_some(read));
        is_risky
    }

    /// The numbers of the findings for which the end of `kernel` shows that an update is risky.
    pub(crate) fn after_kernel(
        &mut self,
        detector: &mut Detector,
        kernel: &Directive,
    ) -> Vec<usize> {
        let is_its = |read: &StaleRead| read.kernel.as_ref() == Some(kernel);
        self.past.retain(|read| read.buffer.is_live());
        let mut risky: Vec<_> =
            self.past.iter().filter(|it| is_its(it)).map(|it| it.finding).collect();
        for read in self.running.extract_if(.., |read| is_its(read)) {
            risky.extend(
                detector.has_own_values(&read.buffer, Side::Device).then_some(read.finding),
            );
            self.past.push(read);
        }
        risky
    }
}

impl Detector {
    /// Whether a copy of all of `buffer` to `side` would lose any of the values that are there.
    fn has_own_values(&mut self, buffer: &Buffer, side: Side) -> bool {
        let was_host_newer = buffer.history().was_host_newer;
        // Once the data is unmapped, the cure is `tofrom`, which leaves nothing unwritten.
        if side == Side::Host && (was_host_newer || !buffer.is_live()) {
            return was_host_newer;
        }
        self.pieces.of(buffer, &EVERYTHING).into_iter().any(|key| {
            let may_have =
                self.pieces.get(key).is_some_and(|it| it.has_suspect_bytes(Side::Device));
            if side == Side::Device || may_have {
                self.pieces.reconcile(key, &[]);
            }
            self.pieces.get(key).is_some_and(|piece| match side {
                Side::Host => piece.has_suspect_bytes(Side::Device),
                Side::Device => !piece.state.device_only().is_empty(),
            })
        })
    }
}
