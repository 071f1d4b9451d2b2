//! The stages of an offload of 8-byte values, in one process.

use std::hint::black_box;
use std::sync::Arc;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, BenchmarkId, Criterion, Throughput};
use offsim_domain::intel::{self, Body, Caller, Direction, Offload, Parameter, Rules};
use offsim_domain::plan::Plan;
use offsim_domain::table::{Planning, Table};
use offsim_domain::wire::{
    Failure, ReplyWriter, VarReader, read_reply, reply_capacity, write_request,
};
use offsim_domain::{PlanError, Span};
use offsim_liboffload_shared::descriptors::{Descriptors, Kind, VarDesc};
use offsim_runtime_sink::{Kernels, Region, Stopwatch, Tables, answer};

use crate::common::{COUNTS, memory};

/// A sink whose kernels do nothing with their values.
struct Sink {
    tables: Tables,
    vars: Vec<VarDesc>,
}

// SAFETY: only the raw pointers in `vars` keep the type from being `Sync`. The benchmark calls the
// sink directly and starts no thread, so they are never used from two threads.
unsafe impl Sync for Sink {}

impl Kernels for Sink {
    fn with_tables<T>(&self, body: impl FnOnce(&Tables) -> T) -> T {
        body(&self.tables)
    }

    unsafe fn run_entry(
        &self,
        _: u64,
        vars: &mut VarReader<'_>,
        reply: &mut ReplyWriter<'_>,
        _: &mut Stopwatch,
    ) -> Result<(), Failure> {
        for _ in &self.vars {
            let mut value = [0; 8];
            if vars.value(&mut value)?.is_out() {
                reply.result(&value)?;
            }
            black_box(value);
        }
        Ok(())
    }

    unsafe fn run_region(&self, _: u64, region: &mut Region<'_>) -> Result<(), Failure> {
        // SAFETY: each descriptor points to a leaked `u64` that nothing else uses, so it is valid
        // for reads and writes for as long as the region lasts.
        unsafe {
            offsim_liboffload_shared::descriptors::enter(region, &self.vars)
                .and_then(|()| region.leave())
        }
    }
}

fn words(count: usize) -> impl Iterator<Item = &'static mut u64> {
    vec![7; count].leak().iter_mut()
}

/// Measures each stage. The second argument of `planner` is true if the values go to the host.
fn stages(
    group: &mut BenchmarkGroup<'_, WallTime>,
    count: usize,
    planner: impl Fn(&mut Planning<'_>, bool) -> Result<(), PlanError>,
) {
    let tables = Tables { entries: [("k", 1)].into_iter().collect(), ..Tables::default() };
    let sink =
        Sink { tables, vars: words(count).map(|word| VarDesc::new(Kind::Data, word)).collect() };
    let (mut table, mut plan, mut request) = (Table::default(), Plan::default(), Vec::new());
    let mut make = |plan: &mut Plan, is_out| table.plan(plan, |it| planner(it, is_out)).unwrap();
    let marshal = |plan: &Plan, request: &mut _| write_request(plan, &[], &memory(), request);
    // SAFETY: `write_request` wrote the request from a plan of plain values, so it holds no device
    // address for the sink to follow.
    let serve = |request: &[u8], reply: &mut [u8]| unsafe { answer(&sink, request, reply) };
    let id = |stage| BenchmarkId::new(stage, count);

    make(&mut plan, true);
    marshal(&plan, &mut request);
    let mut reply = vec![0; reply_capacity(&plan)];
    group.throughput(Throughput::Elements(count as u64));
    group.bench_function(id("gather"), |bencher| {
        bencher.iter(|| {
            serve(black_box(&request), &mut reply);
            // SAFETY: `to` is one of the leaked `u64`s that the plan was made from, and `value` is
            // its 8 bytes in the reply, which is another allocation.
            read_reply(&plan, &reply, |to, value| unsafe {
                to.start().as_ptr::<u8>().copy_from(value.as_ptr(), value.len());
            })
            .unwrap()
        });
    });

    make(&mut plan, false);
    marshal(&plan, &mut request);
    group.bench_function(id("plan"), |bencher| bencher.iter(|| make(&mut plan, black_box(false))));
    group.bench_function(id("marshal"), |bencher| {
        bencher.iter(|| marshal(black_box(&plan), &mut request));
    });
    group.bench_function(id("scatter"), |bencher| {
        bencher.iter(|| serve(black_box(&request), &mut reply));
    });
    group.bench_function(id("plan to scatter"), |bencher| {
        bencher.iter(|| {
            make(&mut plan, black_box(false));
            marshal(&plan, &mut request);
            serve(&request, &mut reply)
        });
    });
}

/// Measures variables as the safe Rust API describes them.
pub(crate) fn parameters(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("parameters");
    for count in COUNTS {
        let parameters = [Direction::In, Direction::Out].map(|direction| {
            let parameter = |word| Parameter::Data { span: Span::of_mut(word), direction };
            words(count).map(parameter).collect::<Vec<_>>()
        });
        stages(&mut group, count, |planning, is_out| {
            intel::call(planning, Some(0), &parameters[usize::from(is_out)])
        });
    }
}

/// Measures variables as a compiler describes them to liboffloadmic.
pub(crate) fn descriptors(criterion: &mut Criterion) {
    let (mut group, functions) = (criterion.benchmark_group("descriptors"), &Arc::default());
    let offload = Offload {
        body: Body::Kernel(b"k"),
        rules: Rules::Intel,
        caller: Caller::default(),
        functions,
        is_queued: false,
    };
    for count in COUNTS {
        let vars = [VarDesc::IN, VarDesc::OUT].map(|direction| {
            let var = |word: &mut u64| VarDesc {
                direction,
                size: 8,
                count: 1,
                ..VarDesc::new(Kind::Data, word)
            };
            words(count).map(var).collect::<Vec<_>>()
        });
        stages(&mut group, count, |planning, is_out| {
            // SAFETY: each descriptor is of the kind `Data`, and points to a leaked `u64` of the
            // size that it states.
            let vars = unsafe { Descriptors::new(&vars[usize::from(is_out)]) };
            intel::offload(planning, &memory(), &offload, &vars).map(drop)
        });
    }
}
