//! Times `offload-bench.c` on LLVM's runtime and on offsim, in turns. Arguments choose workloads.

#![allow(clippy::unwrap_used)]

use std::process::Command;

use offsim_benches::{Comparison, figure, is_chosen, on_llvm, whole_run};
use offsim_tests::{Program, offsim, run};

const WORKLOADS: [&str; 11] = [
    "start-up",
    "launch",
    "small-maps",
    "big-map",
    "strided",
    "deep-copy",
    "many-maps",
    "stencil",
    "nowait-chain",
    "nowait-many",
    "small-loop",
];

/// The time of one operation. Start-up is timed from outside, and the rest by the program.
fn seconds(mut command: Command, workload: &str) -> f64 {
    let measure = if workload == "start-up" { whole_run } else { figure };
    measure(command.arg(workload))
}

/// The system calls of a whole run, in all its processes.
fn system_calls(program: &Program, workload: &str) -> u64 {
    let mut command = offsim(["run", "--", "strace", "-f", "-c", "-U", "calls"]);
    let summary = run(command.arg(&program.path).arg(workload)).success().stderr;
    summary.lines().last().unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

fn main() {
    let program = Program::build("../benches/offload-bench.c", &["-g", "-O2"]);
    Comparison::print_heads(["workload", "LLVM (µs)", "offsim (µs)", "speed-up"]);
    for workload in WORKLOADS.into_iter().filter(|name| is_chosen(name)) {
        let on_offsim = || seconds(program.under(&[]), workload);
        Comparison::of(|| seconds(on_llvm(&program.path), workload), on_offsim)
            .print(workload, 1e6);
    }
    if is_chosen("small-maps") {
        let extra =
            system_calls(&program, "small-maps").saturating_sub(system_calls(&program, "start-up"));
        println!("system calls in 100,000 rounds of small-maps, beyond start-up's: {extra}");
    }
}
