//! Times `offload-bench.c`, built by GCC, on offsim and on GCC's own libgomp, in turns.
//!
//! libgomp gets the tests' plug-in for its device. That copies buffers as a device does, but runs
//! kernels in the program's own process, with no message and no second address space.

#![allow(clippy::unwrap_used)]

use offsim_benches::{Comparison, figure, is_chosen, whole_run};
use offsim_tests::{Program, plain};

fn main() {
    let program = Program::build_with_gcc("../benches/offload-bench.c", &["-fopenmp", "-O2"]);
    let oracle = Program::gcc_oracle();
    Comparison::print_heads(["workload", "libgomp (µs)", "offsim (µs)", "speed-up"]);
    for workload in ["small-maps", "big-map", "stencil"].into_iter().filter(|it| is_chosen(it)) {
        let on_offsim = || figure(program.under(&[]).arg(workload));
        Comparison::of(|| figure(program.on_oracle(&oracle).arg(workload)), on_offsim)
            .print(workload, 1e6);
    }
    if is_chosen("start-up") {
        let on_offsim = || whole_run(program.under(&[]).arg("start-up"));
        Comparison::of(|| whole_run(plain(&program.path).arg("start-up")), on_offsim)
            .print("start-up, beside the fallback", 1e6);
    }
    if is_chosen("no-offload") {
        // Both sides start from `offsim run`, so that only the stand-in differs.
        let program = Program::build_with_gcc("gcc/helpers/host-only.c", &["-fopenmp"]);
        let without = || {
            let mut command = offsim_tests::offsim(["run", "env", "-u", "OFFSIM_LIBGOMP"]);
            whole_run(command.arg(&program.path))
        };
        let with = || whole_run(offsim_tests::offsim(["run", "env"]).arg(&program.path));
        Comparison::of(without, with).print("a run with no offload", 1e6);
    }
}
