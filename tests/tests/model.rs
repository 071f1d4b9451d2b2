//! Random offloads on the real simulator, against a plain model: a byte array for each side.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::ops::Range;

use offsim_domain::intel::{CeanDim, Direction, Parameter, Storage};
use offsim_domain::openmp::{
    Base, Kernel, MapItem, Mapping, Modifiers, Motion, MotionData, Role, Step, StridedAxis,
    StridedSection,
};
use offsim_domain::plan::Way;
use offsim_domain::wire::{Failure, ReplyWriter, VarReader, Words};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Span};
use offsim_ports::SinkProgram;
use offsim_runtime_host::{Error, Platform};
use offsim_runtime_sink::{Kernels, Stopwatch, serve};
use offsim_sim_device::{Config, Simulator, sink_constructor};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

type Device = offsim_runtime_host::Device<Simulator>;

const MEMORY: u64 = 1 << 16;
const HOST_LEN: usize = 96;

/// Every kernel adds one to each byte of each of its arrays.
struct Increment;

/// # Safety
/// The `len` bytes at `address` must be device memory that nothing else is using.
unsafe fn increment(address: u64, len: u64) {
    for at in address..address + len {
        // SAFETY: `at` is one of the `len` bytes at `address`, which this function requires to be
        // mapped and unshared, so this is the only reference to that byte.
        let byte = unsafe { &mut *std::ptr::with_exposed_provenance_mut::<u8>(at as usize) };
        *byte = byte.wrapping_add(1);
    }
}

impl Kernels for Increment {
    unsafe fn run_words(&self, call: Words<'_>) -> Result<(), Failure> {
        for [address, len] in call.arguments.as_chunks().0 {
            // SAFETY: the tests pass each array as its device address and its mapped length, and
            // they run one kernel at a time, so nothing else uses those bytes.
            unsafe { increment(u64::from_ne_bytes(*address), u64::from_ne_bytes(*len)) };
        }
        Ok(())
    }

    unsafe fn run_entry(
        &self,
        _: u64,
        vars: &mut VarReader<'_>,
        _: &mut ReplyWriter<'_>,
        _: &mut Stopwatch,
    ) -> Result<(), Failure> {
        let array = vars.pointer(ByteLen::new(1))?;
        // SAFETY: the runtime gave this span as the variable's device buffer, and the tests run one
        // kernel at a time, so nothing else uses it.
        unsafe { increment(array.start().get(), array.len().get()) };
        Ok(())
    }
}

sink_constructor!("model", |sink| {
    // SAFETY: the simulator's sink passes on only what this test's host side has sent.
    unsafe { serve(sink, &Increment) }
});

/// Runs `test` on one device for each value, and checks that it frees all that it allocates.
fn check<S: Strategy>(values: &S, test: impl Fn(&Device, S::Value)) {
    let simulator = Simulator::new(Config::default().with_memory(MEMORY).unwrap());
    let platform = Platform::new(simulator, |_| SinkProgram::in_this_executable("model"));
    let device = platform.device(0).unwrap();
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let outcome = TestRunner::new(config).run(values, |value| {
        test(device, value);
        assert_eq!(device.mapping_count(), 0);
        device.free(device.allocate(ByteLen::new(MEMORY)).unwrap()).unwrap();
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// The device's copy of `host`, which lies in one mapping.
fn device_bytes(device: &Device, host: &[u8]) -> Vec<u8> {
    let address = device.locate(HostAddr::of(host)).unwrap().unwrap();
    let (mut bytes, memory) = (vec![0; host.len()], Span::new(address, ByteLen::of(host)).unwrap());
    // SAFETY: `bytes` is borrowed mutably for the whole copy, and no kernel is running that could
    // write the device's side.
    unsafe { device.copy(None, Way::ToHost, &Span::of_mut(&mut *bytes).into(), &memory.into()) }
        .unwrap();
    bytes
}

#[derive(Clone, Debug)]
enum Construct {
    Enter(Vec<Clause>),
    Exit(Vec<Clause>),
    Target(Vec<Clause>),
    Update(Way, Range<usize>),
    HostWrite(Range<usize>, u8),
}

#[derive(Clone, Debug)]
struct Clause {
    bytes: Range<usize>,
    modifiers: Modifiers,
}

/// OpenMP's rules, a byte at a time. `None` is a byte that nothing has written.
#[derive(Clone)]
struct Model {
    host: Vec<Option<u8>>,
    device: Vec<Option<u8>>,
    /// The end and the reference count of each mapping, by its start.
    mappings: BTreeMap<usize, (usize, u32)>,
}

impl Model {
    fn holder(&self, bytes: &Range<usize>) -> Option<usize> {
        let holds = |&(&start, &(end, _)): &(&usize, &(usize, u32))| {
            start <= bytes.start && bytes.end <= end
        };
        self.mappings.iter().find(holds).map(|(&start, _)| start)
    }

    fn copy(&mut self, way: Way, bytes: &Range<usize>) {
        let (from, to) = match way {
            Way::ToDevice => (&self.host, &mut self.device),
            Way::ToHost => (&self.device, &mut self.host),
        };
        to[bytes.clone()].copy_from_slice(&from[bytes.clone()]);
    }

    fn enter(&mut self, clauses: &[Clause]) -> Option<()> {
        let before = self.mappings.clone();
        for Clause { bytes, modifiers } in clauses {
            if self.holder(bytes).is_none() {
                let overlaps = self
                    .mappings
                    .iter()
                    .any(|(&start, &(end, _))| start < bytes.end && bytes.start < end);
                if overlaps || modifiers.contains(Modifiers::PRESENT) {
                    return None;
                }
                self.mappings.insert(bytes.start, (bytes.end, 0));
                self.device[bytes.clone()].fill(None);
            }
            let start = self.holder(bytes)?;
            let count_before = before.get(&start).map_or(0, |&(_, count)| count);
            self.mappings.get_mut(&start)?.1 = count_before + 1;
            if modifiers.contains(Modifiers::TO)
                && (count_before == 0 || modifiers.contains(Modifiers::ALWAYS))
            {
                self.copy(Way::ToDevice, bytes);
            }
        }
        Some(())
    }

    fn exit(&mut self, clauses: &[Clause]) -> Option<()> {
        let before = self.mappings.clone();
        for Clause { bytes, modifiers } in clauses {
            match self.holder(bytes) {
                None if modifiers.contains(Modifiers::PRESENT) => return None,
                None => {}
                Some(start) => {
                    let most = if modifiers.contains(Modifiers::DELETE) {
                        0
                    } else {
                        before[&start].1 - 1
                    };
                    let count = &mut self.mappings.get_mut(&start)?.1;
                    *count = most.min(*count);
                }
            }
        }
        for Clause { bytes, modifiers } in clauses {
            let is_due =
                |start| self.mappings[&start].1 == 0 || modifiers.contains(Modifiers::ALWAYS);
            if modifiers.contains(Modifiers::FROM) && self.holder(bytes).is_some_and(is_due) {
                self.copy(Way::ToHost, bytes);
            }
        }
        self.mappings.retain(|_, (_, count)| *count > 0);
        Some(())
    }

    /// The model after `construct`, unless that must be refused.
    fn after(mut self, construct: &Construct) -> Option<Self> {
        match construct {
            Construct::Enter(clauses) => self.enter(clauses)?,
            Construct::Exit(clauses) => self.exit(clauses)?,
            Construct::Target(clauses) => {
                self.enter(clauses)?;
                for at in clauses.iter().flat_map(|clause| clause.bytes.clone()) {
                    self.device[at] = self.device[at].map(|byte| byte.wrapping_add(1));
                }
                self.exit(clauses)?;
            }
            Construct::Update(way, bytes) if self.holder(bytes).is_some() => self.copy(*way, bytes),
            Construct::Update(..) => {}
            Construct::HostWrite(bytes, value) => self.host[bytes.clone()].fill(Some(*value)),
        }
        Some(self)
    }
}

fn perform(device: &Device, host: &mut [u8], construct: &Construct) -> Result<(), Error> {
    let base = Span::of_mut(host).start();
    let span = |bytes: &Range<usize>| {
        Span::new(HostAddr::new(base.get() + bytes.start as u64), ByteLen::new(bytes.len() as u64))
            .unwrap()
    };
    let items = |clauses: &[Clause]| -> Vec<_> {
        let pair = |Clause { bytes, modifiers }: &Clause| {
            let (span, modifiers) = (span(bytes), *modifiers);
            let mapping =
                Mapping { base: Base::Direct(span.start()), span, modifiers, role: Role::Argument };
            [MapItem::Map(mapping), MapItem::Literal(span.len().get())]
        };
        clauses.iter().flat_map(pair).collect()
    };
    let kernel = Kernel::new(DeviceAddr::default());
    // SAFETY: every range lies in `host`, and the kernel gets what it expects.
    unsafe {
        match construct {
            Construct::Enter(clauses) => device.enter_data(None, &items(clauses), |_, _| {}),
            Construct::Exit(clauses) => device.exit_data(None, &items(clauses)),
            Construct::Target(clauses) => device.target(None, kernel, &items(clauses)),
            Construct::Update(way, bytes) => {
                device.update(None, &[motion(*way, MotionData::Contiguous(span(bytes)))])
            }
            Construct::HostWrite(bytes, value) => {
                host[bytes.clone()].fill(*value);
                Ok(())
            }
        }
    }
}

fn motion(way: Way, data: MotionData) -> Motion {
    Motion { data, modifiers: if way == Way::ToDevice { Modifiers::TO } else { Modifiers::FROM } }
}

fn way() -> impl Strategy<Value = Way> {
    prop_oneof![Just(Way::ToDevice), Just(Way::ToHost)]
}

fn construct() -> impl Strategy<Value = Construct> {
    // Mostly whole blocks, so that ranges often coincide or nest, and sometimes straddle.
    let bytes = || {
        let block = (0..HOST_LEN / 16).prop_map(|block| 16 * block..16 * block + 16);
        let any =
            (0..HOST_LEN, 1..20usize).prop_map(|(start, len)| start..HOST_LEN.min(start + len));
        prop_oneof![2 => block, 1 => any]
    };
    let clauses = move |allowed: Modifiers| {
        let clause = (bytes(), any::<u16>(), 0..4).prop_map(move |(bytes, bits, rare)| {
            let left_out =
                if rare == 0 { Modifiers::empty() } else { Modifiers::PRESENT | Modifiers::DELETE };
            Clause { bytes, modifiers: (Modifiers::from_bits_truncate(bits) & allowed) - left_out }
        });
        prop::collection::vec(clause, 1..4)
    };
    let common = Modifiers::ALWAYS | Modifiers::PRESENT;
    prop_oneof![
        clauses(common | Modifiers::TO).prop_map(Construct::Enter),
        clauses(common | Modifiers::FROM | Modifiers::DELETE).prop_map(Construct::Exit),
        clauses(common | Modifiers::TO | Modifiers::FROM).prop_map(Construct::Target),
        (way(), bytes()).prop_map(|(way, bytes)| Construct::Update(way, bytes)),
        (bytes(), any::<u8>()).prop_map(|(bytes, value)| Construct::HostWrite(bytes, value)),
    ]
}

#[track_caller]
fn assert_agrees(real: &[u8], model: &[Option<u8>]) {
    assert!(
        real.iter().zip(model).all(|(real, model)| model.is_none_or(|byte| byte == *real)),
        "{real:?}\n{model:?}"
    );
}

#[test]
fn sequences_of_maps_move_exactly_the_named_bytes() {
    check(&prop::collection::vec(construct(), 1..60), |device, constructs| {
        let mut host: Vec<u8> = (0..).take(HOST_LEN).collect();
        let bytes: Vec<_> = host.iter().copied().map(Some).collect();
        let mut model = Model { host: bytes.clone(), device: bytes, mappings: BTreeMap::new() };
        let clear =
            (0..HOST_LEN).map(|at| Clause { bytes: at..at + 1, modifiers: Modifiers::DELETE });
        for construct in constructs.into_iter().chain([Construct::Exit(clear.collect())]) {
            let (outcome, expected) =
                (perform(device, &mut host, &construct), model.clone().after(&construct));
            assert_eq!(outcome.is_ok(), expected.is_some(), "{construct:?}: {outcome:?}");
            model = expected.unwrap_or(model);
            assert_agrees(&host, &model.host);
            assert_eq!(device.mapping_count(), model.mappings.len());
            for (&start, &(end, _)) in &model.mappings {
                assert_agrees(&device_bytes(device, &host[start..end]), &model.device[start..end]);
            }
        }
    });
}

/// An array's element size, and for each dimension its length and the indices of a section.
type Array = (u64, Vec<(u64, CeanDim)>);

fn array(steps: &'static [i64]) -> impl Strategy<Value = Array> {
    let dim = (1..7i64, prop::sample::select(steps), any::<[prop::sample::Index; 2]>());
    let dim = dim.prop_map(|(len, stride, [start, length])| {
        let start = i64::try_from(start.index(len.cast_unsigned() as usize)).unwrap();
        let room = 1 + if stride > 0 { (len - 1 - start) / stride } else { start / -stride };
        let length = 1 + length.index(room.cast_unsigned() as usize) as u64;
        (len.cast_unsigned(), CeanDim { size: 0, start, length, stride })
    });
    let element = prop::sample::select(&[1u64, 2, 3, 4, 8, 16, 32][..]);
    (element, prop::collection::vec(dim, 1..5)).prop_map(|(element, mut dims)| {
        dims.iter_mut().rev().fold(element, |size, (len, dim)| {
            dim.size = size;
            size * *len
        });
        (element, dims)
    })
}

/// Whether each byte of the array is in its section.
fn selected((element, dims): &Array) -> Vec<bool> {
    dims.iter().rev().fold(vec![true; *element as usize], |inner, (len, dim)| {
        let is_taken =
            |index| (0..dim.length.cast_signed()).any(|k| dim.start + k * dim.stride == index);
        (0..len.cast_signed())
            .flat_map(|index| inner.iter().map(move |&inside| inside && is_taken(index)))
            .collect()
    })
}

/// `to`, with the selected bytes of `from`.
fn blend(selected: &[bool], from: &[u8], to: &[u8]) -> Vec<u8> {
    (0..selected.len()).map(|at| if selected[at] { from[at] } else { to[at] }).collect()
}

fn pattern(len: usize, seed: usize) -> Vec<u8> {
    (0..len).map(|at| ((at + seed) % 251) as u8).collect()
}

#[test]
fn cean_sections_move_exactly_the_named_bytes() {
    let direction = prop::sample::select(
        &[Direction::NoCopy, Direction::In, Direction::Out, Direction::InOut][..],
    );
    check(
        &(array(&[1, 1, 2, 3, -1, -2]), direction, any::<bool>()),
        |device, (array, direction, is_resident)| {
            let (selected, dims) =
                (selected(&array), array.1.iter().map(|dim| dim.1).collect::<Vec<_>>());
            let mut host = pattern(selected.len(), 0);
            let mut on_device = if is_resident { host.clone() } else { vec![0; host.len()] };
            // SAFETY: the variable is `host`, which outlives the call.
            let offload = |entry, var| unsafe { device.offload(None, entry, &[var]) }.unwrap();
            let storage = |alloc_if, free_if| Storage::Associated { alloc_if, free_if };
            let whole = |host: &mut [u8], direction, storage| Parameter::Pointer {
                span: Span::of_mut(host),
                direction,
                storage,
            };
            if is_resident {
                offload(None, whole(&mut host, Direction::In, storage(true, false)));
            }

            let mut expected = pattern(host.len(), 100);
            host.copy_from_slice(&expected);
            let (array, storage_now) = (Span::of_mut(&mut *host), storage(!is_resident, false));
            offload(
                Some(0),
                Parameter::Cean { array, dims: &dims, direction, storage: storage_now },
            );
            if direction.is_in() {
                on_device = blend(&selected, &expected, &on_device);
            }
            on_device = on_device.iter().map(|byte| byte + 1).collect();
            if direction.is_out() {
                expected = blend(&selected, &on_device, &expected);
            }
            assert_eq!((device_bytes(device, &host), &host), (on_device, &expected));
            offload(None, whole(&mut host, Direction::NoCopy, storage(false, true)));
        },
    );
}

#[test]
fn strided_updates_move_exactly_the_named_bytes() {
    check(&(array(&[1, 1, 2, 3]), way()), |device, (array, way)| {
        let selected = selected(&array);
        let (old, new) = (pattern(selected.len(), 0), pattern(selected.len(), 100));
        let mut host = old.clone();
        let all = |modifiers| vec![Clause { bytes: 0..selected.len(), modifiers }];
        perform(device, &mut host, &Construct::Enter(all(Modifiers::TO))).unwrap();
        host.copy_from_slice(&new);

        let axes = array.1.iter().map(|&(_, CeanDim { size, start, length, stride })| {
            let (first, step) = (start.cast_unsigned(), stride.cast_unsigned());
            StridedAxis { first, count: length, stride: size * step, step: Step::Known(step) }
        });
        let (base, element) = (Span::of_mut(&mut *host).start(), ByteLen::new(array.0));
        let section = MotionData::Strided(StridedSection { base, element, axes: axes.collect() });
        // SAFETY: the section lies within `host`, which nothing else uses until `update` returns.
        unsafe { device.update(None, &[motion(way, section)]) }.unwrap();
        let expected = match way {
            Way::ToDevice => (blend(&selected, &new, &old), new),
            Way::ToHost => (old.clone(), blend(&selected, &old, &new)),
        };
        assert_eq!((device_bytes(device, &host), host.clone()), expected);
        perform(device, &mut host, &Construct::Exit(all(Modifiers::DELETE))).unwrap();
    });
}
