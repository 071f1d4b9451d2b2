//! The host's work for one offload, a stage at a time, and a whole offload.

#![allow(missing_docs, clippy::unwrap_used)]

mod common;
mod scalars;

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use offsim_domain::intel::{self, CeanDim, Direction, Parameter, Storage};
use offsim_domain::openmp::{self, Base, MapItem, Mapping, Modifiers, Resolved, Role};
use offsim_domain::plan::Plan;
use offsim_domain::section::{Dim, Shape};
use offsim_domain::table::Table;
use offsim_domain::{Address, ByteLen, HostAddr, Span};
use offsim_ports::copy_shaped;

use crate::common::{COUNTS, memory};

fn planning(criterion: &mut Criterion) {
    let (mut table, mut plan, mut resolved) =
        (Table::default(), Plan::default(), Resolved::default());
    let mut group = criterion.benchmark_group("plan");
    for count in COUNTS {
        let values = vec![0u64; count];
        let map = |value| {
            let (span, modifiers) = (Span::of(value), Modifiers::TO | Modifiers::FROM);
            MapItem::Map(Mapping {
                base: Base::Direct(span.start()),
                span,
                modifiers,
                role: Role::Argument,
            })
        };
        let items: Vec<_> = values.iter().map(map).collect();
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(BenchmarkId::new("openmp enter and leave", count), |bencher| {
            bencher.iter(|| {
                table
                    .plan(&mut plan, |planning| {
                        openmp::enter(planning, &memory(), &items, &mut resolved)
                    })
                    .unwrap();
                table.finish(&mut plan, drop);
                table
                    .plan(&mut plan, |planning| openmp::leave(planning, &items, &mut resolved))
                    .unwrap();
                table.finish(&mut plan, drop);
            });
        });
    }
    group.throughput(Throughput::Elements(1));
    for runs in [10, 10_000_000] {
        let array = Span::new(HostAddr::new(1 << 32), ByteLen::new(16 * runs)).unwrap();
        let dims = [CeanDim { size: 8, start: 0, length: runs, stride: 2 }];
        let vars = [Parameter::Cean {
            array,
            dims: &dims,
            direction: Direction::InOut,
            storage: Storage::Automatic,
        }];
        group.bench_function(BenchmarkId::new("one section, by runs", runs), |bencher| {
            bencher.iter(|| {
                table.plan(&mut plan, |planning| intel::call(planning, None, black_box(&vars)))
            });
        });
    }
}

/// Copies every other run of `RUN` bytes, and compares that with a loop written for this shape.
fn copying<const RUN: usize>(criterion: &mut Criterion) {
    const BYTES: usize = 256 << 10;
    let (source, mut target) = (vec![1u8; BYTES], vec![0u8; BYTES]);
    let dim = Dim { count: (BYTES / RUN / 2) as u64, step: 2 * i64::try_from(RUN).unwrap() };
    let shape = Shape::new(ByteLen::new(RUN as u64), [dim]).unwrap();
    let mut group = criterion.benchmark_group("section copy");
    group.throughput(Throughput::Bytes(shape.bytes().get()));
    group.bench_function(BenchmarkId::new("offsim", RUN), |bencher| {
        // SAFETY: the shape's last run ends `RUN` bytes before `BYTES`, which is the length of both
        // vectors, and the two vectors are separate allocations.
        bencher.iter(|| unsafe {
            copy_shaped(source.as_ptr(), &shape, target.as_mut_ptr(), black_box(&shape));
        });
    });
    group.bench_function(BenchmarkId::new("by hand", RUN), |bencher| {
        bencher.iter(|| {
            for (to, from) in
                black_box(&mut target).chunks_exact_mut(2 * RUN).zip(source.chunks_exact(2 * RUN))
            {
                to[..RUN].copy_from_slice(&from[..RUN]);
            }
        });
    });
}

fn offloading(criterion: &mut Criterion) {
    let device = offsim::Runtime::new().unwrap().device(0).unwrap();
    let (x, mut y) = ([1.0f64; 64], [0.0; 64]);
    let mut group = criterion.benchmark_group("offload");
    group.bench_function("empty", |bencher| bencher.iter(|| device.offload((), || ()).unwrap()));
    group.bench_function("two small arrays", |bencher| {
        bencher.iter(|| {
            device
                .offload((offsim::input(&x), offsim::inout(&mut y)), |x, y| y[0] += x[0])
                .unwrap();
        });
    });
}

criterion_group!(
    benches,
    planning,
    scalars::parameters,
    scalars::descriptors,
    copying::<4>,
    copying::<16>,
    copying::<64>,
    copying::<256>,
    copying::<4096>,
    offloading
);
criterion_main!(benches);
