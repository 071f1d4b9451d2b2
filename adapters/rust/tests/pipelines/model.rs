//! Random pipelines, against a model that does each step at once on plain vectors. No step waits
//! unless it says so, so the results agree only if the runtime keeps the program's order.

use std::ops::Range;

use offsim::{
    Buffer, Builder, Device, Error, ErrorKind, FindingKind, IntoArgument, Resident, Scope, Signal,
    Stream, ViewMut, scope,
};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::harness::{block_on, builder};

const LEN: usize = 8;
/// The device of each buffer and of each stream. The resident is on device 0.
const DEVICES: [usize; 3] = [0, 0, 1];

#[derive(Clone, Copy, Debug)]
enum Mode {
    Blocking,
    Scoped(usize),
    Unscoped(usize),
}

#[derive(Clone, Debug)]
struct Part {
    buffer: usize,
    range: Range<usize>,
}

#[derive(Clone, Debug)]
enum Step {
    /// Runs [`mix`] on a part.
    Mix(Mode, Part, Vec<u32>, Option<u32>),
    /// Runs [`exchange`] on a part and the resident.
    Exchange(Mode, Part),
    /// Runs [`summarize`] on a part.
    Summarize(Mode, Part),
    Upload(Mode, Part, Vec<u32>),
    Download(Mode, Part),
    Copy(Mode, Part, Part),
    /// Drops a buffer, and makes a new one.
    Replace(usize),
    /// Downloads the resident, adds to its first element, and uploads it.
    Increase(u32),
    /// The first stream waits for an event on the second.
    Follow(usize, usize),
    AwaitEvent(usize),
}

#[derive(IntoArgument)]
struct Mix<'a, To> {
    terms: &'a [u32],
    mask: Option<u32>,
    to: To,
}

type Summary = (bool, Result<u32, Option<u32>>);

fn mix(Mix { terms, mask, to }: Mix<'_, &mut [u32]>) -> Summary {
    for (to, term) in to.iter_mut().zip(terms) {
        *to = to.wrapping_mul(3).wrapping_add(*term) ^ mask.unwrap_or(0);
    }
    summarize(to)
}

fn exchange((first, second): (&mut [u32], &mut [u32])) -> Summary {
    first.swap_with_slice(&mut second[..first.len()]);
    summarize(second)
}

fn summarize(values: &[u32]) -> Summary {
    let hash = values.iter().fold(0u32, |hash, value| hash.wrapping_mul(31).wrapping_add(*value));
    (values.is_empty(), if hash % 2 == 0 { Err(values.first().copied()) } else { Ok(hash) })
}

/// What a step lets the host see.
#[derive(Debug, PartialEq)]
enum Seen {
    Nothing,
    Summary(Summary),
    Values(Vec<u32>),
    Refusal(ErrorKind),
}

#[derive(Default)]
struct Model {
    buffers: [[u32; LEN]; 3],
    resident: [u32; LEN],
}

impl Model {
    fn part(&mut self, part: &Part) -> &mut [u32] {
        &mut self.buffers[part.buffer][part.range.clone()]
    }

    fn perform(&mut self, step: &Step) -> Seen {
        match step {
            Step::Mix(mode, part, ..)
            | Step::Exchange(mode, part)
            | Step::Summarize(mode, part)
                if device_of(*mode, part) != DEVICES[part.buffer] =>
            {
                return Seen::Refusal(ErrorKind::Unmapped);
            }
            Step::Exchange(_, part) if DEVICES[part.buffer] != 0 => {
                return Seen::Refusal(ErrorKind::Unmapped);
            }
            Step::Mix(_, part, terms, mask) => {
                return Seen::Summary(mix(Mix { terms, mask: *mask, to: self.part(part) }));
            }
            Step::Exchange(_, Part { buffer, range }) => {
                let part = &mut self.buffers[*buffer][range.clone()];
                return Seen::Summary(exchange((part, &mut self.resident)));
            }
            Step::Summarize(_, part) => return Seen::Summary(summarize(self.part(part))),
            Step::Download(_, part) => return Seen::Values(self.part(part).to_vec()),
            Step::Upload(_, part, values) => {
                self.part(part).copy_from_slice(&values[..part.range.len()]);
            }
            Step::Copy(_, from, to) => {
                let values = self.part(from).to_vec();
                self.part(to).copy_from_slice(&values);
            }
            Step::Replace(buffer) => self.buffers[*buffer] = [0; LEN],
            Step::Increase(term) => self.resident[0] = self.resident[0].wrapping_add(*term),
            Step::Follow(..) | Step::AwaitEvent(_) => {}
        }
        Seen::Nothing
    }
}

/// The device that runs a kernel on `part`.
fn device_of(mode: Mode, part: &Part) -> usize {
    match mode {
        Mode::Blocking => DEVICES[part.buffer],
        Mode::Scoped(stream) | Mode::Unscoped(stream) => DEVICES[stream],
    }
}

/// A step that has been started.
enum Started {
    Seen(Seen),
    Kernel(Signal<Summary>),
    Download,
}

struct Real<'a> {
    devices: &'a [Device; 2],
    streams: &'a [Stream; 3],
    buffers: [Buffer<u32>; 3],
    resident: Resident<u32>,
}

impl Real<'_> {
    fn perform<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        step: &'scope Step,
        fetched: &'scope mut Vec<u32>,
    ) -> Result<Started, Error> {
        let Self { devices, streams, buffers, resident } = self;
        macro_rules! offload {
            ($mode:ident, $part:ident, $argument:ident, $kernel:ident, |$stream:ident| $unscoped:expr) => {
                return Ok(match *$mode {
                    Mode::Blocking => {
                        let device = &devices[DEVICES[$part.buffer]];
                        Started::Seen(Seen::Summary(device.offload(($argument,), $kernel)?))
                    }
                    Mode::Scoped(at) => {
                        Started::Kernel(scope.offload(&streams[at], ($argument,), $kernel)?)
                    }
                    Mode::Unscoped(at) => {
                        let $stream = &streams[at];
                        Started::Kernel($unscoped?)
                    }
                })
            };
        }
        match step {
            Step::Mix(mode, part, terms, mask) => {
                let argument = Mix { terms, mask: *mask, to: view(buffers, part)? };
                // It borrows the host's memory, so it always needs the scope.
                offload!(mode, part, argument, mix, |on| scope.offload(on, (argument,), mix));
            }
            Step::Exchange(mode, part) => {
                let argument = (view(buffers, part)?, resident);
                offload!(mode, part, argument, exchange, |on| on.offload((argument,), exchange));
            }
            Step::Summarize(mode, part) => {
                let argument = buffers[part.buffer].view(part.range.clone())?;
                offload!(mode, part, argument, summarize, |on| on.offload((argument,), summarize));
            }
            Step::Upload(mode, part, values) => {
                let (from, mut to) = (&values[..part.range.len()], view(buffers, part)?);
                match *mode {
                    Mode::Blocking => to.upload(from)?,
                    Mode::Scoped(at) | Mode::Unscoped(at) => {
                        drop(scope.upload(&streams[at], from, to)?);
                    }
                }
            }
            Step::Download(mode, part) => {
                let from = buffers[part.buffer].view(part.range.clone())?;
                fetched.resize(from.len(), 0);
                match *mode {
                    Mode::Blocking => from.download(fetched)?,
                    Mode::Scoped(at) | Mode::Unscoped(at) => {
                        drop(scope.download(&streams[at], from, fetched)?);
                    }
                }
                return Ok(Started::Download);
            }
            Step::Copy(mode, from, to) => {
                let [from, mut to] = two_views(buffers, [from, to])?;
                match *mode {
                    Mode::Blocking => to.copy_from(&from)?,
                    Mode::Scoped(at) => drop(scope.copy(&streams[at], &from, to)?),
                    Mode::Unscoped(at) => drop(streams[at].copy(&from, to)?),
                }
            }
            Step::Replace(at) => buffers[*at] = devices[DEVICES[*at]].buffer(LEN)?,
            Step::Increase(term) => {
                let sum = resident.download()?[0].wrapping_add(*term);
                resident.host_mut()[0] = sum;
                resident.upload()?;
            }
            Step::Follow(waiter, other) => streams[*waiter].wait_for(&streams[*other].record()?)?,
            Step::AwaitEvent(at) => block_on(streams[*at].record()?),
        }
        Ok(Started::Seen(Seen::Nothing))
    }
}

fn view<'a>(buffers: &'a mut [Buffer<u32>], part: &Part) -> Result<ViewMut<'a, u32>, Error> {
    buffers[part.buffer].view_mut(part.range.clone())
}

/// Views of two parts that do not overlap.
fn two_views<'a>(
    buffers: &'a mut [Buffer<u32>],
    [first, second]: [&Part; 2],
) -> Result<[ViewMut<'a, u32>; 2], Error> {
    let start = |part: &Part| (part.buffer, part.range.start, part.range.end);
    if start(first) > start(second) {
        return two_views(buffers, [second, first]).map(|[second, first]| [first, second]);
    }
    if first.buffer != second.buffer {
        let [low, high] = buffers.get_disjoint_mut([first.buffer, second.buffer]).unwrap();
        return Ok([low.view_mut(first.range.clone())?, high.view_mut(second.range.clone())?]);
    }
    let both = buffers[first.buffer].view_mut(first.range.start..second.range.end)?;
    let (low, rest) = both.split_at(first.range.len())?;
    Ok([low, rest.split_at(second.range.start - first.range.end)?.1])
}

fn step() -> impl Strategy<Value = Step> {
    let mode = || {
        let queued =
            prop_oneof![(0..3usize).prop_map(Mode::Scoped), (0..3usize).prop_map(Mode::Unscoped)];
        prop_oneof![1 => Just(Mode::Blocking), 6 => queued]
    };
    let part_of = |len: usize| {
        (0..3usize, 0..=LEN - len)
            .prop_map(move |(buffer, at)| Part { buffer, range: at..at + len })
    };
    let part = move || (0..=LEN).prop_flat_map(part_of);
    let two_parts = (0..=LEN).prop_flat_map(move |len| (part_of(len), part_of(len)));
    let apart = two_parts.prop_map(|(from, mut to)| {
        if from.buffer == to.buffer
            && from.range.start < to.range.end
            && to.range.start < from.range.end
        {
            to.buffer = (to.buffer + 1) % 3;
        }
        (from, to)
    });
    let values = || prop::collection::vec(any::<u32>(), LEN);
    prop_oneof![
        4 => (mode(), part(), values(), any::<Option<u32>>()).prop_map(|(a, b, c, d)| Step::Mix(a, b, c, d)),
        3 => (mode(), part()).prop_map(|(mode, part)| Step::Exchange(mode, part)),
        3 => (mode(), part()).prop_map(|(mode, part)| Step::Summarize(mode, part)),
        3 => (mode(), part(), values()).prop_map(|(mode, part, it)| Step::Upload(mode, part, it)),
        3 => (mode(), part()).prop_map(|(mode, part)| Step::Download(mode, part)),
        4 => (mode(), apart).prop_map(|(mode, (from, to))| Step::Copy(mode, from, to)),
        1 => (0..3usize).prop_map(Step::Replace),
        1 => any::<u32>().prop_map(Step::Increase),
        1 => (0..3usize, 0..3usize).prop_map(|(waiter, other)| Step::Follow(waiter, other)),
        1 => (0..3usize).prop_map(Step::AwaitEvent),
    ]
}

fn compare(devices: &[Device; 2], streams: &[Stream; 3], steps: &[Step]) -> Result<(), Error> {
    let buffers = DEVICES.map(|device| devices[device].buffer(LEN).unwrap());
    let mut real = Real { devices, streams, buffers, resident: devices[0].resident(&[0; LEN])? };
    let mut fetched = vec![Vec::new(); steps.len()];
    let started = scope(|scope| {
        let steps = steps.iter().zip(&mut fetched);
        Ok(steps.map(|(step, fetched)| real.perform(scope, step, fetched)).collect::<Vec<_>>())
    })?;

    let mut model = Model::default();
    for ((step, started), fetched) in steps.iter().zip(started).zip(fetched) {
        let seen = match started {
            Ok(Started::Seen(seen)) => seen,
            Ok(Started::Kernel(signal)) => Seen::Summary(block_on(signal)?),
            Ok(Started::Download) => Seen::Values(fetched),
            Err(error) => Seen::Refusal(error.kind()),
        };
        assert_eq!(seen, model.perform(step), "{step:?}");
    }
    for (buffer, expected) in real.buffers.iter().zip(model.buffers) {
        assert_eq!(buffer.to_vec()?, expected);
    }
    assert_eq!(real.resident.download()?, model.resident);
    streams.iter().try_for_each(Stream::wait)
}

/// Compares random pipelines with the model. They must raise no false alarm, and free all their
/// memory.
fn check(builder: Builder) {
    const MEMORY: usize = 1 << 16;
    let runtime = builder.memory(MEMORY as u64).build().unwrap();
    let devices = [0, 1].map(|index| runtime.device(index).unwrap());
    let streams = DEVICES.map(|device| devices[device].stream().unwrap());
    let config = ProptestConfig::default();
    let config = ProptestConfig {
        cases: config.cases.div_ceil(4),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..config
    };
    let outcome = TestRunner::new(config).run(&prop::collection::vec(step(), 1..40), |steps| {
        compare(&devices, &streams, &steps).unwrap();
        // Some steps pass the resident to the wrong device on purpose.
        let findings = runtime.findings().into_iter().chain(runtime.leaks());
        let mut false_alarms = findings.filter(|it| it.kind() != FindingKind::NotPresent);
        assert_eq!(false_alarms.next().map(|finding| finding.to_string()), None);
        assert!(devices.iter().all(|device| device.buffer::<u8>(MEMORY).is_ok()));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn pipelines_give_the_results_of_the_programs_order() {
    check(builder());
}

#[test]
fn reordered_pipelines_give_those_results_too() {
    check(builder().backend("sim").reorder(7));
}

#[test]
fn the_checker_raises_no_false_alarm_in_a_pipeline() {
    check(builder().backend("sim").check(true));
    check(builder().backend("sim").check(true).reorder(8));
}
