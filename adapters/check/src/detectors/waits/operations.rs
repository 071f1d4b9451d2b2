//! The uses that an operation's steps make.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::Mode;
use offsim_domain::check::{Accessed, Act};
use offsim_domain::openmp::Modifiers;
use offsim_domain::operation::{Operation, Purpose};
use offsim_domain::order::{Clock, Ranges};
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::source::{Shape, Verb};
use offsim_domain::{Address, DeviceAddr, HostAddr};

use super::history::History;
use super::uses::{Author, Reason, Space, Use, goes_by_host, is_openmp, keys};
use crate::draft::Draft;
use crate::memory::{addresses, host};
use crate::model::{Buffer, Buffers};

/// OpenACC's regions take a scalar up to this size as they are issued, whatever clause it is in.
const LARGEST_SCALAR: u64 = 16;
/// The most bytes that are compared at once.
const CHUNK: u64 = 64 << 10;

/// An operation that is under way, and whose uses are kept.
#[derive(Clone, Debug)]
pub(crate) struct Running {
    pub(crate) operation: Arc<Operation>,
    pub(crate) author: Arc<Author>,
    /// What comes before it.
    pub(crate) clock: Clock,
}

/// A copy that is about to be made.
#[derive(Clone, Copy)]
pub(crate) struct Copy<'a> {
    pub(crate) item: usize,
    pub(crate) way: Way,
    pub(crate) host: &'a Section<HostAddr>,
    pub(crate) device: &'a Section<DeviceAddr>,
}

impl Running {
    pub(crate) fn stamp(&self) -> u64 {
        self.author.issue.stamp
    }

    pub(crate) fn is_asynchronous(&self) -> bool {
        self.author.is_asynchronous()
    }

    /// Takes in a copy. The result has any finding, and the host's bytes that now need a guard.
    pub(crate) fn copy(
        &self,
        history: &mut History,
        copy: Copy<'_>,
        buffer: &Arc<Buffer>,
    ) -> (Option<Draft>, Ranges) {
        let Copy { item, way, host, device } = copy;
        if buffer.is_private_to(&self.operation) {
            return Default::default();
        }
        let (verb, is_openmp) = (self.operation.directive.verb, self.is_openmp());
        let item = self.operation.items.get(self.operation.copied_item(item, host.start()));
        let is_counted = matches!(verb, Verb::Target | Verb::Enter | Verb::Exit)
            && item.is_none_or(|item| !item.modifiers().contains(Modifiers::ALWAYS));
        let (act, host_mode, device_mode) = match way {
            Way::ToDevice => (Act::Send, Mode::Read, Mode::Write),
            // Data that a kernel only reads comes back too, unless its clause says otherwise.
            Way::ToHost if is_counted && !changes_host(copy, buffer) => {
                (Act::Fetch, Mode::Read, Mode::Read)
            }
            Way::ToHost => (Act::Fetch, Mode::Write, Mode::Read),
        };
        let is_for_region = is_counted && is_openmp && verb == Verb::Target;

        let mut on_host = self.new_use(buffer, act, host_mode, None, host.runs().map(addresses));
        if is_counted && (is_openmp || !self.is_asynchronous()) {
            on_host.reason = Reason::Counted { device: buffer.device, is_for_region };
        }
        let runs = device.runs().map(addresses);
        let mut on_device = self.new_use(buffer, act, device_mode, Some(buffer.device), runs);
        if is_counted && way == Way::ToDevice {
            on_device.reason = Reason::Fill;
        }
        let uses = [(on_device, !is_for_region), (on_host, !self.operation.is_staged)];
        let mut uses: Vec<_> =
            uses.into_iter().filter_map(|(it, counts)| counts.then_some(it)).collect();
        let draft = history.check(&uses, &self.clock_at(buffer));

        let is_scalar = !is_openmp
            && (verb, way) == (Verb::Target, Way::ToDevice)
            && buffer.span.len().get() <= LARGEST_SCALAR
            && item
                .and_then(|it| it.variable.as_ref()?.object.as_ref())
                .is_none_or(|it| it.shape == Shape::Single);
        uses.retain(|it| !(is_scalar && it.space == Space::Host));
        let guarded = uses.iter().find(|it| it.is_guarded()).map(|it| it.bytes.clone());
        for new in uses {
            history.add(new, &self.clock);
        }
        (draft, guarded.unwrap_or_default())
    }

    /// Takes in what the operation's kernel has accessed.
    pub(crate) fn kernel(
        &self,
        history: &mut History,
        buffers: &Buffers,
        footprint: Vec<Accessed>,
    ) -> Option<Draft> {
        let mut uses = Vec::new();
        for Accessed { frame, mode, bytes } in footprint {
            let act = if mode.is_write() { Act::KernelWrite } else { Act::KernelRead };
            let holders =
                bytes.runs().iter().filter_map(|it| buffers.holding(DeviceAddr::new(it.start)));
            let holders: BTreeMap<_, _> = holders.map(|buffer| (buffer.id, buffer)).collect();
            for buffer in holders.into_values().filter(|it| !it.is_private_to(&self.operation)) {
                let runs = bytes.within(addresses(buffer.span));
                let new = self.new_use(buffer, act, mode, Some(buffer.device), runs);
                uses.push(Use { frame: frame.clone(), ..new });
            }
        }
        let draft = history.check(&uses, &self.clock);
        for new in uses {
            history.add(new, &self.clock);
        }
        draft
    }

    /// Takes in that the operation's `item` has found `buffer` present.
    pub(crate) fn reference(&self, history: &mut History, buffer: &Buffer, item: usize) {
        let verb = self.operation.directive.verb;
        if verb == Verb::Exit && !self.is_asynchronous() {
            buffer.history().left_by.join(&self.clock);
        }
        let Some(item) = self.operation.items.get(item) else { return };
        let is_sized = matches!(item.purpose, Purpose::Bytes(Some(span)) if !span.is_empty());
        if is_sized && matches!(verb, Verb::Target | Verb::Enter) {
            // Had this directive come first, it would have filled the mapping itself.
            let would_fill = self.is_openmp() && item.modifiers().contains(Modifiers::TO);
            let is_meant = |is_asynchronous: bool| would_fill || !is_asynchronous;
            history.forget_fill(buffer.device, &keys(buffer, addresses(buffer.span)), is_meant);
        }
    }

    /// Takes in the release of `buffer`.
    pub(crate) fn release(&self, history: &mut History, buffer: &Arc<Buffer>) -> Option<Draft> {
        let (verb, whole) = (self.operation.directive.verb, addresses(buffer.span));
        // The next region with the same data might as well have shared this one's buffer.
        if verb == Verb::Target && goes_by_host(buffer) {
            return None;
        }
        let unmap =
            self.new_use(buffer, Act::Unmap, Mode::Write, Some(buffer.device), [whole.clone()]);
        // Intel's model keeps a buffer until the offloads that were issued before are done with it.
        let draft =
            (verb != Verb::Offload).then(|| history.check(&[unmap], &self.clock_at(buffer)));
        history.forget_on_device(buffer.device, &keys(buffer, whole));
        draft.flatten()
    }

    /// What comes before the operation's use of `buffer`. The last of several threads to drop its
    /// reference comes after the others, because they all count under one lock.
    fn clock_at(&self, buffer: &Buffer) -> Clock {
        let mut clock = self.clock.clone();
        if self.operation.directive.verb == Verb::Exit {
            clock.join(&buffer.history().left_by);
        }
        clock
    }

    /// A use of `runs` of the host's, or of a `device`'s.
    fn new_use(
        &self,
        buffer: &Arc<Buffer>,
        act: Act,
        mode: Mode,
        device: Option<u32>,
        runs: impl IntoIterator<Item = Range<u64>>,
    ) -> Use {
        let bytes =
            runs.into_iter().map(|run| if device.is_some() { keys(buffer, run) } else { run });
        let space = device.map_or(Space::Host, Space::Device);
        let new = Use::new(&self.author, act, mode, space, bytes.collect());
        Use { buffer: Some(Arc::clone(buffer)), ..new }
    }

    fn is_openmp(&self) -> bool {
        is_openmp(&self.operation)
    }
}

/// Whether a copy to the host gives any byte there a new value.
fn changes_host(Copy { host, device, .. }: Copy<'_>, buffer: &Buffer) -> bool {
    let Some(view) = buffer.view.as_ref().filter(|_| host.shape() == device.shape()) else {
        return true;
    };
    host.runs().zip(device.runs()).any(|(on_host, on_device)| {
        let (on_host, on_device, len) =
            (on_host.start().get(), on_device.start().get(), on_host.len());
        (0..len.get()).step_by(CHUNK as usize).any(|offset| {
            let part = |start: u64| start + offset..start + len.get().min(offset + CHUNK);
            host::read(&part(on_host)) != view.read(&part(on_device))
        })
    })
}

/// The runs in which two copies of the bytes from `start` on differ.
pub(crate) fn changed_runs(start: u64, before: &[u8], after: &[u8]) -> Ranges {
    const BLOCK: usize = 256;
    let blocks = before.chunks(BLOCK).zip(after.chunks(BLOCK)).zip((start..).step_by(BLOCK));
    let mut runs = Vec::<Range<u64>>::new();
    for ((before, after), start) in blocks.filter(|((before, after), _)| before != after) {
        for (_, at) in before.iter().zip(after).zip(start..).filter(|((old, new), _)| old != new) {
            match runs.last_mut() {
                Some(run) if run.end == at => run.end += 1,
                _ => runs.push(at..at + 1),
            }
        }
    }
    runs.into()
}
