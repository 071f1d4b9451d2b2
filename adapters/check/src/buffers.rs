//! Each device's buffers: the live ones, and the last that were released.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use offsim_domain::check::{Directive, Kind};
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_ports::{Inspector, RedZones};
use parking_lot::Mutex;

use crate::draft::Draft;
use crate::{Item, Operation, Purpose};
use offsim_ports::observer::ImageId;

/// The most released buffers that are remembered on each device.
const QUARANTINE: usize = 1 << 15;
/// The most kernels that are named as having perhaps changed a buffer.
const MAX_KERNELS: usize = 3;

/// Memory on a device, and its story.
#[derive(Debug)]
pub(crate) struct Buffer {
    /// No other buffer has had it.
    pub(crate) id: u64,
    pub(crate) device: u32,
    pub(crate) inspector: Option<Arc<dyn Inspector>>,
    pub(crate) span: Span<DeviceAddr>,
    pub(crate) room: Option<RedZones>,
    /// The host's bytes that it is the copy of.
    pub(crate) host: Option<Span<HostAddr>>,
    pub(crate) made: Arc<Operation>,
    /// The first of that operation's items to need it.
    pub(crate) item: Option<usize>,
    /// The image whose global it is.
    pub(crate) image: Option<ImageId>,
    pub(crate) fate: Fate,
}

/// What has happened to a buffer.
#[derive(Debug, Default)]
pub(crate) struct Fate {
    pub(crate) released: OnceLock<Directive>,
    /// Those that had it since it was last copied whole, the latest first.
    pub(crate) kernels: Mutex<Vec<Directive>>,
    /// The host's bytes that are to be watched once their first copy has arrived.
    pub(crate) awaited: Mutex<Option<Range<u64>>>,
    /// The host has freed its copy, so that is not watched until it is mapped again.
    pub(crate) is_freed: AtomicBool,
    /// An overrun is reported, so its canaries have nothing to add.
    pub(crate) has_overrun: AtomicBool,
}

impl Buffer {
    /// The host's counterpart of `at`, which may lie outside the buffer.
    pub(crate) fn on_host(&self, at: DeviceAddr) -> Option<HostAddr> {
        Some(self.host?.start().wrapping_offset(at.offset_from(self.span.start())))
    }

    /// The reverse of [`on_host`](Self::on_host).
    pub(crate) fn on_device(&self, at: HostAddr) -> Option<DeviceAddr> {
        Some(self.span.start().wrapping_offset(at.offset_from(self.host?.start())))
    }

    pub(crate) fn first_item(&self) -> Option<&Item> {
        self.made.items.get(self.item?)
    }

    /// Of the named items that the buffer has, the smallest that is nearest to `at`.
    fn item_near(&self, at: DeviceAddr) -> Option<&Item> {
        let rank = |item: &Item| {
            let (Purpose::Bytes(Some(span)), Some(at)) = (item.purpose, self.on_host(at)) else {
                return None;
            };
            let distance = span.start().offset_from(at).max(at.offset_from(span.end()) + 1).max(0);
            (item.variable.is_some() && self.host?.contains(span)).then_some((distance, span.len()))
        };
        let ranked = self.made.items.iter().filter_map(|item| Some((rank(item)?, item)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, item)| item).or(self.first_item())
    }

    /// A finding about the byte at `at`, which may lie outside the buffer.
    pub(crate) fn draft(&self, kind: Kind, at: DeviceAddr) -> Draft {
        let item = self.item_near(at);
        let start = self.host.or_else(|| match item?.purpose {
            Purpose::Bytes(span) => span,
            Purpose::Word | Purpose::Frame => None,
        });
        let lead = item.zip(start).and_then(|(item, it)| item.offset_of(it.start())).unwrap_or(0);
        let mut draft = Draft { module: self.made.module, ..Draft::new(kind, self.device) };
        let finding = &mut draft.finding;
        finding.variable = item.and_then(|item| item.variable.clone());
        finding.offset = Some(lead + at.offset_from(self.span.start()));
        finding.extent = Some(lead..lead + self.span.len().get().cast_signed());
        finding.mapped = Some(self.made.directive.clone());
        finding.released = self.fate.released.get().cloned();
        draft
    }

    pub(crate) fn note_kernel(&self, kernel: &Directive) {
        let mut kernels = self.fate.kernels.lock();
        if kernels.first() != Some(kernel) {
            kernels.retain(|earlier| earlier != kernel);
            kernels.insert(0, kernel.clone());
            kernels.truncate(MAX_KERNELS);
        }
    }

    fn reach(&self) -> Span<DeviceAddr> {
        self.room.map_or(self.span, |room| room.span)
    }
}

/// One device's buffers, by the start of each one's room.
#[derive(Debug, Default)]
pub(crate) struct Buffers {
    all: BTreeMap<DeviceAddr, Arc<Buffer>>,
    /// The oldest first.
    released: VecDeque<(DeviceAddr, u64)>,
}

impl Buffers {
    pub(crate) fn insert(&mut self, buffer: Arc<Buffer>) {
        // Guarded buffers lie far apart, so a released one that is this near had the same plot.
        let slack = if buffer.room.is_some_and(|room| room.is_guarded) { 1 << 20 } else { 0 };
        let reach = buffer.reach();
        let near = reach.start().wrapping_offset(-slack)..reach.end().wrapping_offset(slack);
        self.all.extract_if(near, |_, old| old.fate.released.get().is_some()).for_each(drop);
        self.all.insert(reach.start(), buffer);
    }

    /// Ends a buffer. It is remembered if a later use of it would trap.
    pub(crate) fn release(&mut self, buffer: &Buffer, by: Directive) {
        let key = buffer.reach().start();
        buffer.fate.released.get_or_init(|| by);
        if !buffer.room.is_some_and(|room| room.is_guarded) {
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
        self.all.values().filter(|buffer| buffer.fate.released.get().is_none())
    }

    /// The live buffer that has the byte at `at`.
    pub(crate) fn holding(&self, at: DeviceAddr) -> Option<&Arc<Buffer>> {
        let (_, buffer) = self.all.range(..=at).next_back()?;
        let is_inside = (buffer.span.start()..buffer.span.end()).contains(&at);
        (is_inside && buffer.fate.released.get().is_none()).then_some(buffer)
    }

    /// The buffer that an access at `at` was meant for. A plot has more room after its buffer.
    pub(crate) fn nearest(&self, at: DeviceAddr) -> Option<&Arc<Buffer>> {
        let (below, above) = (self.all.range(..=at).next_back(), self.all.range(at..).next());
        let distance = |buffer: &&Arc<Buffer>| {
            let reach = buffer.reach();
            at.offset_from(reach.end()).max(reach.start().offset_from(at).saturating_mul(3))
        };
        below.into_iter().chain(above).map(|(_, buffer)| buffer).min_by_key(distance)
    }
}
