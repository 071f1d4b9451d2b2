//! Times `offload-bench.c` on LLVM's runtime and on offsim, in turns. Arguments choose workloads.

#![allow(clippy::unwrap_used)]

use std::process::Command;
use std::time::Instant;

use offsim_tests::{Program, llvm_libdir, offsim, plain, run};

const WORKLOADS: [&str; 8] =
    ["start-up", "launch", "small-maps", "big-map", "strided", "deep-copy", "many-maps", "stencil"];
const ROUNDS: usize = 7;

/// The time of one operation. Start-up is timed from outside, and the rest by the program.
fn seconds(mut command: Command, workload: &str) -> f64 {
    let start = Instant::now();
    let output = command.arg(workload).output().unwrap();
    let elapsed = start.elapsed().as_secs_f64();
    assert!(output.status.success(), "{workload}: {}", String::from_utf8_lossy(&output.stderr));
    if workload == "start-up" {
        elapsed
    } else {
        str::from_utf8(&output.stdout).unwrap().trim().parse().unwrap()
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The system calls of a whole run, in all its processes.
fn system_calls(program: &Program, workload: &str) -> u64 {
    let mut command = offsim(["run", "--", "strace", "-f", "-c", "-U", "calls"]);
    let summary = run(command.arg(&program.path).arg(workload)).success().stderr;
    summary.lines().last().unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_chosen =
        |workload: &&str| chosen.is_empty() || chosen.iter().any(|name| name == workload);
    let (program, libdir) =
        (Program::build("../benches/offload-bench.c", &["-g", "-O2"]), llvm_libdir());
    let on_llvm = || {
        let mut command = plain(&program.path);
        command.env("LD_LIBRARY_PATH", &libdir);
        command
    };

    println!("{:12}{:>12}{:>12}{:>10}", "workload", "LLVM (µs)", "offsim (µs)", "speed-up");
    for workload in WORKLOADS.into_iter().filter(is_chosen) {
        let pairs = [(); ROUNDS]
            .map(|()| (seconds(on_llvm(), workload), seconds(program.under(&[]), workload)));
        let llvm = 1e6 * median(pairs.iter().map(|pair| pair.0));
        let ours = 1e6 * median(pairs.iter().map(|pair| pair.1));
        let ratio = median(pairs.iter().map(|(llvm, ours)| llvm / ours));
        println!("{workload:12}{llvm:12.2}{ours:12.2}{ratio:10.2}");
    }
    if is_chosen(&"small-maps") {
        let extra =
            system_calls(&program, "small-maps").saturating_sub(system_calls(&program, "start-up"));
        println!("system calls in 100,000 rounds of small-maps, beyond start-up's: {extra}");
    }
}
