//! The closed forms name the same bytes as a plain enumeration.

#![allow(clippy::unwrap_used)]

use offsim_domain::intel::{self, CeanDim, DopeDim, DopeVector};
use offsim_domain::plan::{Plan, Way};
use offsim_domain::section::{
    BoxAxis, Dim, MAX_RANK, Section, Shape, Stripe, paired_runs, stripes,
};
use offsim_domain::table::Table;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span, openmp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const START: u64 = 1 << 20;

#[derive(Clone, Debug)]
struct Pattern {
    element: u64,
    dims: Vec<Dim>,
}

impl Pattern {
    fn section(&self) -> Section<HostAddr> {
        let shape = Shape::new(ByteLen::new(self.element), self.dims.iter().copied()).unwrap();
        Section::new(HostAddr::new(START), shape).unwrap()
    }

    fn addresses(&self) -> Vec<u64> {
        self.dims.iter().fold((START..START + self.element).collect(), |inner, dim| {
            let shifts = (0..dim.count.cast_signed()).map(|index| index * dim.step);
            shifts.flat_map(|by| inner.iter().map(move |at| at.wrapping_add_signed(by))).collect()
        })
    }
}

fn pattern() -> impl Strategy<Value = Pattern> {
    // Small multiples, so that dimensions often continue each other and fold.
    let step = (1..5i64, 0..4u32, prop::bool::weighted(0.2))
        .prop_map(|(odd, shift, back)| if back { -odd << shift } else { odd << shift });
    let dim = (0..5u64, step).prop_map(|(count, step)| Dim { count, step });
    (0..7u64, prop::collection::vec(dim, 0..5))
        .prop_map(|(element, dims)| Pattern { element, dims })
}

fn addresses(span: Span<HostAddr>) -> std::ops::Range<u64> {
    span.start().get()..span.end().get()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_prefix_is_the_first_bytes(pattern in pattern(), len in 0..60usize) {
        let (section, expected) = (pattern.section(), pattern.addresses());
        let prefix = section.shape().prefix(ByteLen::new(len as u64));
        let rows = section.shape().dims().iter().scan(section.shape().run().get(), |row, dim| {
            Some((std::mem::replace(row, *row * dim.count), *row))
        });
        let is_whole_rows = |(row, all): (u64, u64)| len as u64 <= all && (len as u64).is_multiple_of(row);
        let exists = len as u64 <= section.shape().run().get() || rows.into_iter().any(is_whole_rows);
        prop_assert_eq!(prefix.is_some(), exists);
        if let Some(prefix) = prefix {
            let runs = Section::new(section.start(), prefix).unwrap().runs();
            prop_assert_eq!(runs.flat_map(addresses).collect::<Vec<_>>(), &expected[..len]);
        }
    }

    #[test]
    fn a_triplet_has_the_indices_of_a_loop(first in -9..9i64, last in -9..9i64, stride in -4..5i64) {
        let has = |index: &i64| (last - index) * stride >= 0;
        let length = (0..20).map(|step| first + step * stride).take_while(has).count() as u64;
        match CeanDim::between(4, -2, [first, last], stride) {
            Ok(dim) => prop_assert_eq!(dim, CeanDim { size: 4, start: first + 2, length, stride }),
            Err(MapError::ZeroStride) => prop_assert_eq!(stride, 0),
            Err(error) => prop_assert!(!has(&(first - stride)), "{error}"),
        }
    }

    #[test]
    fn folding_keeps_the_bytes_and_their_order(pattern in pattern()) {
        let (section, expected) = (pattern.section(), pattern.addresses());
        prop_assert_eq!(&section.runs().flat_map(addresses).collect::<Vec<_>>(), &expected);
        prop_assert_eq!(section.shape().bytes().get(), expected.len() as u64);
        let bounds = expected.iter().min().zip(expected.iter().max());
        prop_assert_eq!(addresses(section.extent()), bounds.map_or(START..START, |(&low, high)| low..high + 1));
    }

    #[test]
    fn two_shapes_pair_byte_for_byte(first in pattern(), second in pattern()) {
        let pairs = paired_runs(&first.section(), &second.section());
        let pairs: Vec<_> = pairs.flat_map(|(a, b)| addresses(a).zip(addresses(b))).collect();
        let expected: Vec<_> = first.addresses().into_iter().zip(second.addresses()).collect();
        prop_assert_eq!(pairs, expected);
    }

    #[test]
    fn no_numbers_make_a_section_panic(
        start: u64,
        element in any::<u64>(),
        dims in prop::collection::vec((any::<u64>(), any::<i64>(), 0..64u32, 0..64u32), 0..4),
    ) {
        let dims = dims.into_iter().map(|(count, step, a, b)| Dim { count: count >> a, step: step >> b });
        let shape = Shape::new(ByteLen::new(element >> (element % 64)), dims);
        if let Ok(section) = shape.and_then(|shape| Section::new(HostAddr::new(start), shape)) {
            prop_assert!(section.runs().take(20).all(|run| section.extent().contains(run)));
        }
    }
}

#[test]
fn whole_rows_fold_into_one_run() {
    let dims = [Dim { count: 6, step: 4 }, Dim { count: 1, step: 7 }, Dim { count: 3, step: 24 }];
    assert_eq!(Shape::new(ByteLen::new(4), dims), Ok(Shape::contiguous(ByteLen::new(72))));
}

#[test]
fn a_cean_section_has_its_documented_ranges() {
    // `m[1:2:2][2:3]` of `int m[4][8]`.
    let rows = CeanDim { size: 32, start: 1, length: 2, stride: 2 };
    let columns = CeanDim { size: 4, start: 2, length: 3, stride: 1 };
    let section = intel::Pattern::cean(&[rows, columns])
        .and_then(|pattern| pattern.at(HostAddr::new(0)))
        .unwrap();
    assert_eq!(section.runs().map(addresses).collect::<Vec<_>>(), [40..52, 104..116]);
}

#[test]
fn bad_sections_are_refused_with_their_cause() {
    let (base, four) = (HostAddr::new(START), ByteLen::new(4));
    let cean = |start, length, stride| {
        intel::Pattern::cean(&[CeanDim { size: 4, start, length, stride }])
            .and_then(|pattern| pattern.at(base))
    };
    assert_eq!(cean(0, 2, 0), Err(MapError::ZeroStride));
    assert_eq!(cean(0, 1 << 62, 1), Err(MapError::SectionOverflow));
    assert_eq!(cean(0, 2, i64::MAX), Err(MapError::SectionOverflow));
    assert_eq!(cean(0, START, -1), Err(MapError::SectionOverflow));
    assert_eq!(cean(i64::MAX, 1, 1), Err(MapError::SectionOverflow));
    let too_many = [Dim { count: 1, step: 1 }; MAX_RANK + 1];
    assert_eq!(Shape::new(four, too_many), Err(MapError::Rank(MAX_RANK + 1)));
    let axes = [
        BoxAxis { extent: 4, first: 0, count: 4 },
        BoxAxis { extent: 1 << 62, first: 2, count: 3 },
    ];
    assert_eq!(Section::of_box(base, four, &axes), Err(MapError::SectionOverflow));
}

#[test]
fn a_dope_vector_may_have_fortrans_highest_rank() {
    let dim = |extent, step| DopeDim { lower_bound: -3, extent, step };
    let dims = [vec![dim(2, -8)], vec![dim(1, 0); MAX_RANK - 2], vec![dim(2, 100)]].concat();
    let mut dope =
        DopeVector { base: HostAddr::new(16), element: ByteLen::new(8), dims: dims.into() };
    let runs: Vec<_> = dope.section().unwrap().runs().map(addresses).collect();
    assert_eq!(runs, [16..24, 8..16, 116..124, 108..116]);
    dope.dims[1].extent = 0;
    assert_eq!(dope.section().unwrap().runs().count(), 0);
    dope.dims[1].extent = -2;
    assert_eq!(dope.section(), Err(MapError::NegativeLength(-2)));
}

#[test]
fn a_column_of_whole_planes_is_one_dimension_and_one_stripe() {
    let dims = [Dim { count: 5, step: 32 }, Dim { count: 3, step: 160 }];
    let (column, packed) =
        (Shape::new(ByteLen::new(8), dims).unwrap(), Shape::contiguous(ByteLen::new(120)));
    assert_eq!((column.run().get(), column.dims()), (8, &[Dim { count: 15, step: 32 }][..]));
    assert!(!column.is_contiguous() && packed.is_contiguous());
    let all = Stripe { piece: ByteLen::new(8), count: 15, starts: (0, 0), steps: (32, 8) };
    assert_eq!(stripes(&column, &packed).collect::<Vec<_>>(), [all]);
    assert_eq!(stripes(&column, &Shape::contiguous(ByteLen::ZERO)).count(), 0);
}

#[test]
fn a_shape_may_reach_exactly_as_far_as_an_i64() {
    let with_step = |step| Shape::new(ByteLen::new(1), [Dim { count: 2, step }]).map(drop);
    assert_eq!([i64::MAX - 1, i64::MAX].map(with_step), [Ok(()), Err(MapError::SectionOverflow)]);
}

#[test]
fn a_copy_of_a_box_is_counted_from_its_own_first_byte_and_needs_one_size() {
    let axes =
        [BoxAxis { extent: 4, first: 1, count: 2 }, BoxAxis { extent: 6, first: 2, count: 3 }];
    let device = Section::of_box(DeviceAddr::new(START), ByteLen::new(4), &axes).unwrap();
    assert_eq!(device.start().get(), START + 32);
    let (mut table, mut plan) = (Table::default(), Plan::default());
    let mut copy = |len| {
        let host = Span::new(HostAddr::new(START), ByteLen::new(len)).unwrap().into();
        table
            .plan(&mut plan, |planning| openmp::copy(planning, Way::ToHost, &host, &device))
            .map_err(|stop| stop.error)
    };
    assert_eq!(copy(23), Err(MapError::SizesDiffer(ByteLen::new(23), ByteLen::new(24)).into()));
    copy(24).unwrap();
    assert!(plan.copies_out()[0].device.runs().map(|run| run.start().get()).eq([0, 24]));
}
