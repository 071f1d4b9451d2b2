//! A program and its runtime: each method takes the steps that a directive would.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use offsim_check::Checker;
use offsim_domain::check::shadow::Usage;
use offsim_domain::check::{Finding, Kind};
use offsim_domain::operation::{Item, Operation, Purpose};
use offsim_domain::plan::{Plan, Way};
use offsim_domain::section::Section;
use offsim_domain::source::{Directive, Location, Variable, Verb};
use offsim_domain::wire::SinkTimes;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span};
use offsim_linux::asan::{GRANULE, HEAP_END, ShadowMemory, WATCHED, has_mask};
use offsim_ports::Inspector;
use offsim_ports::observer::{Edge, Observer, Origin, Record, Refusal, Step};

use crate::fake_device::FakeDevice;

static SHADOW: LazyLock<ShadowMemory> = LazyLock::new(|| ShadowMemory::map().unwrap());

/// A heap block of the host's. It is never freed, so no two tests meet in shadow memory.
#[derive(Clone, Copy)]
pub(crate) struct Array {
    name: &'static str,
    bytes: &'static [AtomicU8],
}

impl Array {
    /// `len` zeros, which must be whole granules. Unused bytes follow them.
    pub(crate) fn new(name: &'static str, len: usize) -> Self {
        let block: Vec<_> = (0..4 * len + 64).map(|_| AtomicU8::new(0)).collect();
        let array = Self { name, bytes: &block.leak()[..len] };
        SHADOW.byte(array.at(len) / GRANULE).store(HEAP_END, Relaxed);
        array
    }

    pub(crate) fn at(self, offset: usize) -> u64 {
        (self.bytes.as_ptr().addr() + offset) as u64
    }

    pub(crate) fn span(self, part: Range<usize>) -> Span<HostAddr> {
        Span::new(HostAddr::new(self.at(part.start)), ByteLen::new(part.len() as u64)).unwrap()
    }

    pub(crate) fn all(self) -> Range<usize> {
        0..self.bytes.len()
    }

    /// The array as an item of a map clause.
    pub(crate) fn item(self, part: Range<usize>) -> Item {
        Item { purpose: Purpose::Bytes(Some(self.span(part))), ..self.pointer() }
    }

    /// The array as a pointer that a kernel is given.
    pub(crate) fn pointer(self) -> Item {
        let (variable, base) = (Some(Variable::named(self.name)), Some(HostAddr::new(self.at(0))));
        Item { variable, base, ..Item::default() }
    }

    /// The shadow byte of the byte at `offset`, or zero if that byte is not poisoned.
    pub(crate) fn poison(self, offset: usize) -> u8 {
        let (granule, bit) = (self.at(offset) / GRANULE, self.at(offset) % GRANULE);
        let shadow = SHADOW.byte(granule).load(Relaxed);
        if has_mask(shadow) && SHADOW.mask(granule).load(Relaxed) >> bit & 1 == 1 {
            shadow
        } else {
            0
        }
    }

    /// Stores a byte as instrumented code does, once the checker has no more to say.
    pub(crate) fn finish_store(self, offset: usize, value: u8) {
        SHADOW.unpoison(&(self.at(offset)..self.at(offset + 1)), |_| true);
        self.bytes[offset].store(value, Relaxed);
    }
}

/// The copy that a device has of the start of an array.
#[derive(Clone, Copy)]
pub(crate) struct Mapping {
    pub(crate) device: u32,
    pub(crate) array: Array,
    pub(crate) len: usize,
    pub(crate) start: u64,
}

pub(crate) struct Program {
    pub(crate) checker: Arc<Checker>,
    pub(crate) devices: [Arc<FakeDevice>; 2],
}

pub(crate) fn operation(verb: Verb, line: u32, items: Vec<Item>) -> Arc<Operation> {
    Arc::new(Operation::new(Directive::new(verb, Some(Location::new("app.c", line))), items))
}

/// The line of a directive that a finding refers to.
pub(crate) fn line(directive: Option<&Directive>) -> Option<u32> {
    Some(directive?.location.as_ref()?.line)
}

impl Program {
    /// The lines of the directives.
    pub(crate) const ENTER: u32 = 1;
    pub(crate) const KERNEL: u32 = 2;
    pub(crate) const UPDATE: u32 = 3;
    pub(crate) const EXIT: u32 = 4;

    pub(crate) fn plain() -> Self {
        let program =
            Self { checker: Checker::new(Some(true)).unwrap().unwrap(), devices: <_>::default() };
        for (number, device) in (0..).zip(&program.devices) {
            let inspector: Arc<dyn Inspector> = device.clone();
            program.step(number, None, Edge::End, Step::Start { inspector: Some(&inspector) });
        }
        program
    }

    pub(crate) fn instrumented() -> Self {
        LazyLock::force(&SHADOW);
        let program = Self::plain();
        program.checker.connect_hooks(true);
        program
    }

    pub(crate) fn step(
        &self,
        device: u32,
        operation: Option<&Arc<Operation>>,
        edge: Edge,
        step: Step<'_>,
    ) {
        self.checker.step(Origin { device, operation }, edge, &step);
    }

    /// `target enter data map(to: array)` on the first device.
    pub(crate) fn map_to(&self, array: Array) -> Mapping {
        self.map(0, array, array.all().end, true)
    }

    /// `target enter data` of the first `len` bytes of `array`, with `to` or else with `alloc`.
    pub(crate) fn map(&self, device: u32, array: Array, len: usize, is_filled: bool) -> Mapping {
        let enter = operation(Verb::Enter, Self::ENTER, vec![array.item(0..len)]);
        let start = self.allocate(device, Some(&enter), Some(array.at(0)), len as u64, is_filled);
        let mapping = Mapping { device, array, len, start };
        if is_filled {
            self.update(mapping, Way::ToDevice);
        }
        mapping
    }

    pub(crate) fn allocate(
        &self,
        device: u32,
        operation: Option<&Arc<Operation>>,
        host: Option<u64>,
        len: u64,
        is_filled: bool,
    ) -> u64 {
        let start = self.devices[device as usize].allocate(len);
        let (item, host, len) = (operation.map(|_| 0), host.map(HostAddr::new), ByteLen::new(len));
        for (edge, address) in [(Edge::Begin, None), (Edge::End, Some(DeviceAddr::new(start)))] {
            self.step(
                device,
                operation,
                edge,
                Step::Allocate { item, host, len, address, is_filled },
            );
        }
        start
    }

    /// `target update` of all of a mapping.
    pub(crate) fn update(&self, Mapping { device, array, len, start }: Mapping, way: Way) {
        let update = operation(Verb::Update, Self::UPDATE, vec![array.item(0..len)]);
        let (host, address) = (&Section::from(array.span(0..len)), DeviceAddr::new(start));
        let (step, memory) = (
            Step::Copy { item: 0, way, host, address, shape: host.shape() },
            &self.devices[device as usize],
        );
        self.step(device, Some(&update), Edge::Begin, step);
        for (byte, at) in array.bytes.iter().zip(start..).take(len) {
            match way {
                Way::ToDevice => memory.put(at, &[byte.load(Relaxed)]),
                Way::ToHost => byte.store(memory.get(at..at + 1)[0], Relaxed),
            }
        }
        self.step(device, Some(&update), Edge::End, step);
    }

    /// `target exit data map(delete: …)`.
    pub(crate) fn unmap(&self, mapping: Mapping) {
        let exit = operation(Verb::Exit, Self::EXIT, Vec::new());
        let release = Step::Release { address: DeviceAddr::new(mapping.start) };
        self.step(mapping.device, Some(&exit), Edge::Begin, release);
    }

    /// A target region that is given `mapping`.
    pub(crate) fn kernel(&self, mapping: Mapping, body: impl FnOnce(&FakeDevice)) {
        self.kernel_with(mapping.device, vec![mapping.array.pointer()], &[mapping.start], body);
    }

    pub(crate) fn kernel_with(
        &self,
        device: u32,
        items: Vec<Item>,
        buffers: &[u64],
        body: impl FnOnce(&FakeDevice),
    ) {
        let target = operation(Verb::Target, Self::KERNEL, items);
        let addresses: Vec<_> = buffers.iter().copied().map(DeviceAddr::new).collect();
        let call = Step::Call { plan: &Plan::default(), addresses: &addresses, pipeline: 0 };
        self.step(device, Some(&target), Edge::Begin, call);
        body(&self.devices[device as usize]);
        self.step(device, Some(&target), Edge::End, call);
    }

    /// A target region whose plan is refused for its last item.
    pub(crate) fn refuse(&self, items: Vec<Item>, cause: MapError) {
        let refusal = Some(Refusal { item: items.len() - 1, cause });
        let (host, sink) = (<_>::default(), SinkTimes::default());
        let record = Record { plan: &Plan::default(), host, sink, error: Some(&cause), refusal };
        let target = operation(Verb::Target, Self::KERNEL, items);
        self.checker.plan(Origin { device: 0, operation: Some(&target) }, &record);
    }

    /// Loads bytes as the host's instrumented code does.
    pub(crate) fn load(&self, array: Array, part: Range<usize>) {
        if part.clone().any(|offset| array.poison(offset) != 0) {
            self.checker.host_access(
                array.at(part.start)..array.at(part.end),
                Usage::Load,
                caller(),
            );
        }
    }

    /// Stores a byte as the host's instrumented code does.
    pub(crate) fn store(&self, array: Array, offset: usize, value: u8) {
        if array.poison(offset) == WATCHED {
            self.checker.host_access(
                array.at(offset)..array.at(offset + 1),
                Usage::Store,
                caller(),
            );
        }
        array.finish_store(offset, value);
    }

    pub(crate) fn free(&self, array: Array) {
        self.checker.host_access(array.at(0)..array.at(array.all().end), Usage::Free, caller());
    }

    /// The kind and the offset of each finding.
    pub(crate) fn found(&self) -> Vec<(Kind, Option<i64>)> {
        self.checker.findings().iter().map(|finding| (finding.kind, finding.offset)).collect()
    }

    /// The one finding that there must be, which is of this kind and about this variable.
    pub(crate) fn only(&self, kind: Kind, variable: Option<&str>) -> Finding {
        let [finding] = self.checker.findings().try_into().unwrap();
        assert_eq!(finding.kind, kind);
        assert_eq!(finding.variable.as_ref().map(|it| &*it.expression), variable);
        finding
    }
}

/// An address in this executable's code.
fn caller() -> u64 {
    (caller as *const ()).addr() as u64 + 1
}
