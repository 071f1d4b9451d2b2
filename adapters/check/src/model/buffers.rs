//! One device's buffers: the live ones, and the last that were released.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use offsim_domain::check::Deed;
use offsim_domain::source::Directive;
use offsim_domain::{Address, DeviceAddr};

use super::buffer::Buffer;
use super::events::Place;

/// The most released buffers that are remembered on each device.
const QUARANTINE: usize = 1 << 15;
/// Guarded buffers lie further apart than this, so a released one that is nearer has been replaced.
const GUARDED_DISTANCE: i64 = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    /// The key is the start of the buffer's first red zone.
    all: BTreeMap<DeviceAddr, Arc<Buffer>>,
    /// The key and the id of each released buffer that is remembered, the oldest first.
    released: VecDeque<(DeviceAddr, u64)>,
}

impl Buffers {
    pub(super) fn insert(&mut self, buffer: Arc<Buffer>) {
        let (reach, slack) =
            (buffer.reach(), if buffer.is_guarded() { GUARDED_DISTANCE } else { 0 });
        let near = reach.start().wrapping_offset(-slack)..reach.end().wrapping_offset(slack);
        self.all.extract_if(near, |_, old| !old.is_live()).for_each(drop);
        self.all.insert(reach.start(), buffer);
    }

    /// Ends a buffer. It is remembered if a later use of it would fault.
    pub(crate) fn release(&mut self, buffer: &Buffer, by: Directive) {
        let key = buffer.reach().start();
        buffer.note(Deed::Unmapped, Place::Directive(buffer.released.get_or_init(|| by)));
        if !buffer.is_guarded() {
            return drop(self.all.remove(&key));
        }
        self.released.push_back((key, buffer.id));
        if self.released.len() > QUARANTINE
            && let Some((key, id)) = self.released.pop_front()
        {
            self.all.extract_if(key..=key, |_, old| old.id == id).for_each(drop);
        }
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = &Arc<Buffer>> {
        self.all.values().filter(|buffer| buffer.is_live())
    }

    /// The live buffer that has the byte at `at`.
    pub(crate) fn holding(&self, at: DeviceAddr) -> Option<&Arc<Buffer>> {
        self.below(at).filter(|it| (it.span.start()..it.span.end()).contains(&at) && it.is_live())
    }

    /// The last buffer whose first red zone starts at `at` or below.
    pub(crate) fn below(&self, at: DeviceAddr) -> Option<&Arc<Buffer>> {
        self.all.range(..=at).next_back().map(|(_, buffer)| buffer)
    }

    /// The buffer that an access at `at` was most likely meant for. Most overruns go upwards.
    pub(crate) fn nearest(&self, at: DeviceAddr) -> Option<&Arc<Buffer>> {
        let above = self.all.range(at..).next().map(|(_, buffer)| buffer);
        self.below(at).into_iter().chain(above).min_by_key(|buffer| {
            let reach = buffer.reach();
            at.offset_from(reach.end()).max(reach.start().offset_from(at).saturating_mul(3))
        })
    }
}
