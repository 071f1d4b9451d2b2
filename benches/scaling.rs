//! Runs `scaling-bench.c`. The arguments choose among these parts:
//!
//! - `limits` compares offsim with the fastest that the machine allows.
//! - `contention` compares it with LLVM's runtime when threads compete for cores.
//! - `growth` compares the cost of an item at two sizes, ten times apart.
//! - `memory` measures the runtime's own memory.

#![allow(clippy::unwrap_used)]

use std::thread;

use offsim_benches::{Comparison, figure, is_chosen, on_busy_cores, on_llvm, whole_run};
use offsim_tests::{Program, offsim, plain, run};
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

const MIB: u32 = 1 << 20;

struct Bench(Program);

impl Bench {
    fn ours(&self, workload: &str, count: u32) -> f64 {
        figure(self.0.under(&[]).args([workload, &count.to_string()]))
    }

    fn llvm(&self, workload: &str, count: u32) -> f64 {
        figure(on_llvm(&self.0.path).args([workload, &count.to_string()]))
    }

    fn limits(&self) {
        Comparison::print_heads(["beside the limit", "offsim", "the limit", "ratio"]);
        assert!(thread::available_parallelism().unwrap().get() > 1, "a ping-pong needs two cores");
        Comparison::of(|| self.ours("launch", 1), || self.ours("ping-pong", 500_000))
            .print("launch, ping-pong (ns)", 1e9);
        let small_maps = |name| {
            Comparison::of(|| self.ours("small-maps", 1), || self.ours("bare-small-maps", 50_000))
                .print(name, 1e9);
        };
        small_maps("small-maps, bare (ns)");
        on_one_core(|| small_maps("the same, one core (ns)"));
        self.start_up();
        let large = 256 * MIB;
        Comparison::of(|| self.ours("bytes", large), || self.ours("memcpy", large))
            .print("256 MiB, memcpy (ms)", 1e3 * f64::from(large));
    }

    /// The limit is the time of two processes that only start libomp, of which `offsim run` starts one.
    fn start_up(&self) {
        let folder = tempfile::tempdir().unwrap();
        let (source, program) = (folder.path().join("empty.c"), folder.path().join("empty"));
        std::fs::write(
            &source,
            "#include <omp.h>\nint main() { return omp_get_default_device(); }",
        )
        .unwrap();
        run(plain("clang-19").arg("-fopenmp").arg(source).arg("-o").arg(&program)).success();
        let limit =
            || whole_run(offsim(["run", "--"]).arg(&program)) + whole_run(&mut plain(&program));
        Comparison::of(|| whole_run(&mut self.0.under(&[])), limit)
            .print("start-up, two processes (ms)", 1e3);
    }

    fn contention(&self) {
        let compare = |surroundings: &str, threads| {
            for workload in ["launch", "small-maps"] {
                Comparison::of(|| self.llvm(workload, threads), || self.ours(workload, threads))
                    .print(&format!("{workload}, {surroundings}"), 1e6);
            }
        };
        Comparison::print_heads(["under contention", "LLVM (µs)", "offsim (µs)", "speed-up"]);
        compare("8 threads", 8);
        on_one_core(|| compare("one core", 1));
        on_busy_cores(|| compare("all cores busy", 1));
    }

    fn growth(&self) {
        Comparison::print_heads(["the cost of each", "at 10× (ns)", "at 1× (ns)", "ratio"]);
        for (workload, count, name, scale) in [
            ("mappings", 20_000, "mapping, of 20,000", 1e9),
            ("mappings", 200_000, "mapping, of 200,000", 1e9),
            ("rows", 2_000, "row, of 2,000", 1e9),
            ("bytes", 64 * MIB, "KiB, of 64 MiB", 1024e9),
        ] {
            Comparison::of(|| self.ours(workload, 10 * count), || self.ours(workload, count))
                .print(name, scale);
        }
    }

    fn memory(&self) {
        let bytes = self.ours("bookkeeping", 1_000_000);
        println!("\nbookkeeping: {bytes:.0} bytes a mapping");
        let idle = self.ours("idle", 256 * MIB) / f64::from(MIB);
        println!("an idle device, 5 s after 256 MiB: {idle:.1} MiB");
    }
}

fn on_one_core(body: impl FnOnce() + Send) {
    thread::scope(|scope| {
        // Programs inherit the cores of the thread that starts them.
        scope.spawn(|| {
            let mut one = CpuSet::new();
            one.set(sched_getcpu());
            sched_setaffinity(None, &one).unwrap();
            body();
        });
    });
}

fn main() {
    let bench = Bench(Program::build("../benches/scaling-bench.c", &["-g", "-O2"]));
    for (name, part) in [
        ("limits", Bench::limits as fn(&Bench)),
        ("contention", Bench::contention),
        ("growth", Bench::growth),
        ("memory", Bench::memory),
    ] {
        if is_chosen(name) {
            part(&bench);
        }
    }
}
