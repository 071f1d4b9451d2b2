//! Random sequences of offloads, against a model that moves one element at a time.
//!
//! The one entry lists a variable for each [`Slot`]. An offload uses some, and mentions the rest.
//! Its kernel adds to every element that they name, through the sink's own pointers.

use std::collections::BTreeMap;
use std::ptr::{null_mut, without_provenance};

use offsim::Runtime;
use offsim::raw::{ArrayDesc, Flags, Kind, Offload, PointerArray, StreamHandle, Tables, VarDesc};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::fortran::dope;
use crate::harness::*;

/// Every array has this many elements. The heap has three, back to back.
const LEN: usize = 12;
type Array = [i32; LEN];

static mut PAIRED: Array = [0; LEN];
/// This variable is not in the tables, so it moves by value.
static mut LOCAL: Array = [0; LEN];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Pointer,
    Section,
    Member,
    Dope,
    Row,
    Into,
    Target,
    Local,
    Static,
    Frame,
}

const SLOTS: [Slot; 10] = {
    use Slot::{Dope, Frame, Into, Local, Member, Pointer, Row, Section, Static, Target};
    [Pointer, Section, Member, Dope, Row, Into, Target, Local, Static, Frame]
};

/// For each slot, the elements to add to, as bits counted from `LEN` below its pointer.
type Orders = [u32; SLOTS.len()];

fn tables() -> Tables {
    unsafe { Tables::new().variable("paired", &raw mut PAIRED) }.entry("k", |region| unsafe {
        let mut pointers = [null_mut::<i32>(); SLOTS.len()];
        let at = pointers.each_mut().map(std::ptr::from_mut);
        (*at[7], *at[8]) = ((&raw mut LOCAL).cast(), (&raw mut PAIRED).cast());
        let (mut orders, this, rows) = ([0; SLOTS.len()], at[2], at[4]);
        let either_way = |at| var(Kind::CeanVarPtr, at).with_into(Kind::CeanVarPtr, at);
        region.enter(&[
            var(Kind::DataPtr, at[9]),
            var(Kind::Data, &raw mut orders),
            var(Kind::DataPtr, at[0]),
            var(Kind::CeanVarPtr, at[1]),
            extended(Kind::CeanVarPtrPtr, &this),
            var(Kind::DvData, at[3]),
            var(Kind::DataPtrArray, &rows),
            either_way(at[5]),
            either_way(at[6]),
            var(Kind::CeanVar, &raw mut LOCAL),
            var(Kind::CeanVar, &raw mut PAIRED),
        ])?;
        let orders: Orders = orders;
        for (at, order) in at.into_iter().zip(orders) {
            for bit in (0..2 * LEN).filter(|bit| order >> bit & 1 == 1) {
                *(*at).wrapping_sub(LEN).wrapping_add(bit) += 100;
            }
        }
        region.leave()
    })
}

/// Rows and columns of an array that is seen as 3 by 4, each as `[start:length:stride]`.
#[derive(Clone, Copy, Debug)]
struct Block([[i64; 3]; 2]);

impl Block {
    fn indices(self) -> Vec<usize> {
        let along =
            |[start, length, stride]: [i64; 3]| (0..length).map(move |at| start + at * stride);
        let cells =
            along(self.0[0]).flat_map(|row| along(self.0[1]).map(move |column| 4 * row + column));
        cells.map(|index| index.cast_unsigned() as usize).collect()
    }

    fn of<T>(self, base: *const T) -> &'static ArrayDesc<2> {
        leak(section(base, [dim(16, self.0[0]), dim(4, self.0[1])]))
    }
}

fn leak<T>(value: T) -> &'static mut T {
    Box::leak(Box::new(value))
}

#[derive(Clone, Debug)]
struct Clause {
    block: Block,
    /// Where in the heap the pointer points.
    origin: usize,
    /// Where the host's side of an `into` starts. It has no gaps.
    packed: usize,
    direction: u8,
    alloc_if: bool,
    free_if: bool,
    always: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Queue {
    Blocking,
    Signalled,
    Stream(usize),
}

#[derive(Clone, Debug)]
struct Step {
    clauses: BTreeMap<Slot, Clause>,
    /// The depth and the routine of the caller.
    call: (usize, i32),
    queue: Queue,
    is_openmp: bool,
    host_write: Option<i32>,
}

impl Clause {
    /// The device's elements in the order in which they move, counted from the origin.
    fn indices(&self, slot: Slot) -> Vec<usize> {
        let indices = self.block.indices();
        match slot {
            Slot::Pointer => (0..indices.len()).collect(),
            Slot::Row => (indices[0]..=*indices.iter().max().unwrap()).collect(),
            _ => indices,
        }
    }

    /// The element that the sink's pointer points at.
    fn anchor(&self, slot: Slot) -> usize {
        if slot == Slot::Dope { self.block.indices()[0] } else { 0 }
    }
}

/// The host's arrays, one after another: the heap, the local and the static.
const HOST_LEN: usize = 5 * LEN;

/// Each piece of device memory is a range of `device`, at first at the host's own indices.
#[derive(Clone, Debug)]
struct Model {
    host: Vec<i32>,
    device: Vec<i32>,
    /// The end and the references of each allocation, by its start.
    allocations: BTreeMap<usize, (usize, u32)>,
    target: Option<(usize, usize)>,
    /// The depth, the routine and the start of each frame, outermost first.
    frames: Vec<(usize, i32, usize)>,
}

impl Model {
    fn allocate(&mut self, len: usize) -> usize {
        self.device.extend(std::iter::repeat_n(0, len));
        self.device.len() - len
    }

    fn enter_frame(&mut self, call: (usize, i32)) -> usize {
        self.frames.retain(|&(depth, routine, _)| depth < call.0 || (depth, routine) == call);
        if self.frames.last().is_none_or(|&(depth, ..)| depth < call.0) {
            let start = self.allocate(LEN);
            self.frames.push((call.0, call.1, start));
        }
        self.frames.last().unwrap().2
    }

    /// The start of the allocation that has the range. It is an error if one has only a part.
    fn holder(&self, start: usize, end: usize) -> Result<Option<usize>, ()> {
        match self.allocations.iter().find(|&(&from, &(to, _))| from < end && start < to) {
            Some((&from, &(to, _))) if from <= start && end <= to => Ok(Some(from)),
            Some(_) => Err(()),
            None => Ok(None),
        }
    }

    /// The allocation of a clause on the heap, with its reference taken.
    fn on_heap(
        &mut self,
        slot: Slot,
        clause: &Clause,
        is_openmp: bool,
    ) -> Result<Option<usize>, ()> {
        let indices = clause.indices(slot);
        let start = clause.origin + indices.iter().min().unwrap();
        let end = clause.origin + indices.iter().max().unwrap() + 1;
        let holder = match self.holder(start, end)? {
            Some(holder) => holder,
            None if clause.alloc_if => {
                let start = start.min(clause.origin + clause.anchor(slot));
                self.holder(start, end)?;
                self.allocations.insert(start, (end, 0));
                self.device[start..end].fill(0);
                start
            }
            None if is_openmp && (clause.always || !clause.free_if) => return Ok(None),
            None => return Err(()),
        };
        self.allocations.get_mut(&holder).unwrap().1 += u32::from(clause.alloc_if);
        Ok(Some(holder))
    }

    /// The model after `step`, and its kernel's orders, unless it must be refused.
    fn after(mut self, step: &Step) -> Result<(Self, Orders), ()> {
        let frame = self.enter_frame(step.call);
        let (mut orders, mut pairs, mut freed) = ([0; SLOTS.len()], Vec::new(), Vec::new());
        // An array's pointers come after all other variables.
        let (rows, others): (Vec<_>, Vec<_>) =
            step.clauses.iter().partition(|(slot, _)| **slot == Slot::Row);
        for (&slot, clause) in others.into_iter().chain(rows) {
            let (indices, mut direction) = (clause.indices(slot), clause.direction);
            let device = match slot {
                Slot::Local => 3 * LEN,
                Slot::Static => 4 * LEN,
                Slot::Frame => frame,
                Slot::Target => {
                    let end = indices.iter().max().unwrap() + 1;
                    if clause.alloc_if {
                        self.target = Some((self.allocate(end), end));
                    }
                    let (start, _) = self.target.filter(|&(_, len)| end <= len).ok_or(())?;
                    self.target = self.target.filter(|_| !clause.free_if);
                    start
                }
                _ => {
                    let Some(holder) = self.on_heap(slot, clause, step.is_openmp)? else {
                        continue;
                    };
                    let counts = clause.alloc_if || clause.free_if;
                    if step.is_openmp
                        && counts
                        && !clause.always
                        && self.allocations[&holder].1 != 1
                    {
                        direction = NOCOPY;
                    }
                    freed.extend(clause.free_if.then_some(holder));
                    clause.origin
                }
            };
            for (count, index) in indices.into_iter().enumerate() {
                let is_packed = matches!(slot, Slot::Into | Slot::Target | Slot::Frame);
                let host = if is_packed { clause.packed + count } else { device + index };
                pairs.push((direction, host, device + index));
                orders[slot as usize] |= 1 << (LEN + index - clause.anchor(slot));
            }
        }
        for &(_, host, device) in pairs.iter().filter(|pair| pair.0 & IN != 0) {
            self.device[device] = self.host[host];
        }
        for &(.., device) in &pairs {
            self.device[device] += 100;
        }
        for &(_, host, device) in pairs.iter().filter(|pair| pair.0 & OUT != 0) {
            self.host[host] = self.device[device];
        }
        for holder in freed {
            let references = &mut self.allocations.get_mut(&holder).unwrap().1;
            *references = references.saturating_sub(1);
        }
        self.allocations.retain(|_, (_, references)| *references > 0);
        Ok((self, orders))
    }
}

/// The real runtime and arrays, which are compared with the model.
struct Program {
    runtime: Runtime,
    streams: [StreamHandle; 2],
    /// The heap, and then the local.
    memory: *mut i32,
    target: *mut *mut i32,
    /// The tag of the last signalled offload.
    tag: usize,
}

impl Program {
    fn describe(&self, slot: Slot, clause: Option<&Clause>, frame: *const u8) -> VarDesc {
        let idle = Clause { direction: NOCOPY, alloc_if: false, free_if: false, ..any_clause() };
        let clause @ &Clause { block, origin, packed, direction, .. } = clause.unwrap_or(&idle);
        let (first, indices) = (self.memory.wrapping_add(origin), clause.indices(slot));
        let (pointer, count) = (&raw const *leak(first), indices.len() as i64);
        let with_into = |device: &'static ArrayDesc<2>| {
            let host = &raw const *leak(ints(leak(self.memory), [packed as i64, count, 1]));
            let (host, device) = (erased(host), erased(device));
            let (source, into) = if direction == IN { (host, device) } else { (device, host) };
            var(Kind::CeanVarPtr, source).with_into(Kind::CeanVarPtr, into)
        };
        let var = match slot {
            Slot::Pointer => var(Kind::DataPtr, pointer),
            Slot::Section => var(Kind::CeanVarPtr, block.of(pointer)),
            Slot::Member => extended(Kind::CeanVarPtrPtr, block.of(pointer)),
            Slot::Dope => {
                let [[_, rows, row_step], [_, columns, step]] = block.0;
                let dims = [[columns, step, -3], [rows, 4 * row_step, 1]];
                var(Kind::DvData, leak(dope(first.wrapping_add(indices[0]), dims)))
            }
            Slot::Row => var(
                Kind::DataPtrArray,
                leak(PointerArray {
                    pointers: erased(leak(section(pointer, [dim(8, [0, 1, 1])]))),
                    extent_start: without_provenance(indices[0]),
                    fields: Kind::DataPtrArray as u32 | PointerArray::EXTENT_START_IS_SCALAR,
                    ..PointerArray::default()
                }),
            ),
            Slot::Into => with_into(block.of(pointer)),
            Slot::Target => with_into(block.of(self.target)).flags(Flags::TARGETPTR),
            Slot::Local => var(Kind::CeanVar, block.of(self.memory.wrapping_add(3 * LEN))),
            Slot::Static => var(Kind::CeanVar, block.of(&raw mut PAIRED)).flags(Flags::IS_STATIC),
            Slot::Frame => with_into(block.of(frame)).flags(Flags::IS_STACK_BUF),
        };
        let (alloc_if, free_if) = (clause.alloc_if.into(), clause.free_if.into());
        let always = if clause.always { Flags::ALWAYS_COPY } else { Flags::empty() };
        VarDesc { alloc_if, free_if, ..var.moving(direction, 4, count).flags(always) }
    }

    fn perform(&mut self, step: &Step, orders: Orders) -> bool {
        let (depth, routine) = step.call;
        let frame = without_provenance::<u8>((1 << 40) - (depth << 12));
        let locals = var(Kind::DataPtr, frame).moving(NOCOPY, 1, size_of::<Array>() as i64);
        let clauses = SLOTS.map(|slot| self.describe(slot, step.clauses.get(&slot), frame));
        let vars = [&[locals.alloc().flags(Flags::IS_STACK_BUF), value(IN, &orders)], &clauses[..]]
            .concat();
        let offload = Offload::kernel("k").frame(frame, routine);
        let offload = match step.queue {
            Queue::Blocking => offload,
            Queue::Signalled => offload.signal(without_provenance::<u8>(self.tag + 1)),
            Queue::Stream(which) => offload.stream(self.streams[which]),
        };
        let offload = if step.is_openmp { offload.openmp() } else { offload };
        let is_accepted = self.runtime.try_run(offload, &vars).is_ok();
        self.tag += usize::from(is_accepted && step.queue == Queue::Signalled);
        is_accepted
    }

    /// Waits for all that is queued, and compares both sides with the model.
    fn check(&self, model: &Model) {
        let raw = self.runtime.raw();
        raw.wait_for_streams(None).unwrap();
        if self.tag > 0 {
            raw.wait(0, without_provenance::<u8>(self.tag)).unwrap();
        }
        let host =
            unsafe { [std::slice::from_raw_parts(self.memory, 4 * LEN), &{ PAIRED }].concat() };
        assert_eq!(host, model.host);
        let statics = self.runtime.device(0).unwrap().offload((), || unsafe { [LOCAL, PAIRED] });
        assert_eq!(statics.unwrap().as_flattened(), &model.device[3 * LEN..HOST_LEN]);
        for at in 0..3 * LEN {
            let (pointer, is_allocated) =
                (self.memory.wrapping_add(at), model.holder(at, at + 1) != Ok(None));
            assert_eq!(self.runtime.has(pointer, 4), is_allocated, "element {at}");
            assert!(
                !is_allocated || self.runtime.copy_of(pointer) == [model.device[at]],
                "element {at}"
            );
        }
    }

    fn write(&self, values: &[i32]) {
        unsafe {
            self.memory.copy_from(values.as_ptr(), 4 * LEN);
            PAIRED = values[4 * LEN..].try_into().unwrap();
        }
    }
}

fn any_clause() -> Clause {
    let block = Block([[0, 1, 1]; 2]);
    Clause {
        block,
        origin: 0,
        packed: 0,
        direction: IN,
        alloc_if: true,
        free_if: true,
        always: false,
    }
}

fn clause(slot: Slot) -> impl Strategy<Value = Clause> {
    let triplet = |len: i64| {
        let any = (0..len, prop::sample::select(&[1, 1, 2, -1, -2][..]), 1..=len).prop_map(
            move |(start, stride, length)| {
                let longest =
                    1 + if stride > 0 { (len - 1 - start) / stride } else { start / -stride };
                [start, length.min(longest), stride]
            },
        );
        prop_oneof![1 => Just([0, len, 1]), 3 => any]
    };
    // Mostly whole arrays' starts, so that ranges often nest, and sometimes straddle.
    let origin = prop_oneof![5 => (0..3usize).prop_map(|array| array * LEN), 1 => 0..2 * LEN];
    let flags = (prop::bool::weighted(0.6), prop::bool::weighted(0.5), prop::bool::weighted(0.2));
    ([triplet(3), triplet(4)], origin, 0..2 * LEN, 0..4u8, flags).prop_map(
        move |(block, origin, packed, direction, (alloc_if, free_if, always))| {
            let counts = slot < Slot::Local;
            let (alloc_if, free_if) = (alloc_if && counts, free_if && counts);
            let direction = match slot {
                Slot::Into | Slot::Target | Slot::Frame => 1 + direction % 2,
                _ if direction == NOCOPY && !alloc_if && !free_if => IN,
                _ => direction,
            };
            Clause { block: Block(block), origin, packed, direction, alloc_if, free_if, always }
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let clause = prop::sample::select(&SLOTS[..]).prop_flat_map(|slot| (Just(slot), clause(slot)));
    let queues =
        [Queue::Blocking, Queue::Signalled, Queue::Signalled, Queue::Stream(0), Queue::Stream(1)];
    let (clauses, queue) =
        (prop::collection::vec(clause, 1..4), prop::sample::select(queues.to_vec()));
    (
        clauses,
        (0..3usize, 0..2),
        queue,
        prop::bool::weighted(0.3),
        prop::option::weighted(0.2, 0..1000),
    )
        .prop_map(|(clauses, call, queue, is_openmp, host_write)| {
            let clauses: BTreeMap<_, _> = clauses.into_iter().collect();
            let is_openmp = is_openmp && !clauses.contains_key(&Slot::Target);
            Step { clauses, call, queue, is_openmp, host_write }
        })
}

#[test]
fn sequences_of_offloads_move_exactly_the_named_elements() {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let config = ProptestConfig { cases: config.cases.div_ceil(4), ..config };
    let outcome = TestRunner::new(config).run(&prop::collection::vec(step(), 1..50), |steps| {
        let (runtime, mut memory, mut target) = (runtime(tables), [0; 4 * LEN], null_mut());
        let streams = [0; 2].map(|device| runtime.raw().create_stream(device, None).unwrap());
        let (memory, target) = (memory.as_mut_ptr(), &raw mut target);
        let mut program = Program { runtime, streams, memory, target, tag: 0 };
        let (host, device) = ((1..).take(HOST_LEN).collect(), vec![0; HOST_LEN]);
        let mut model =
            Model { host, device, allocations: BTreeMap::new(), target: None, frames: Vec::new() };
        program.write(&model.host);

        let mut last = Queue::Blocking;
        for step in &steps {
            // Only offloads on one queue keep their order, and values are taken as one is queued.
            let is_ordered =
                step.queue == last || (last, step.queue) == (Queue::Signalled, Queue::Blocking);
            if !is_ordered || step.host_write.is_some() || step.clauses.contains_key(&Slot::Local) {
                program.check(&model);
            }
            if let Some(first) = step.host_write {
                model.host = (first..).take(HOST_LEN).collect();
                program.write(&model.host);
            }
            if model.target.is_none() {
                unsafe { *program.target = null_mut() };
            }
            let expected = model.clone().after(step);
            let orders = expected.as_ref().map_or([0; SLOTS.len()], |(_, orders)| *orders);
            assert_eq!(program.perform(step, orders), expected.is_ok(), "{step:?}");
            if let Ok((next, _)) = expected {
                (model, last) = (next, step.queue);
            }
        }
        program.check(&model);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
