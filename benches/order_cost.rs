//! Times the search for races beside Archer, and shows how it and the search for missing waits grow.

#![allow(clippy::unwrap_used)]

use std::process::Command;

use offsim_benches::{Comparison, Sanitizer, archer_settings, on_llvm, output};
use offsim_tests::{Program, fixture, offsim, plain, run};

/// The processor time in seconds, and the peak memory of the host and of the device in MiB.
fn usage(mut command: Command, workload: &str, count: u32) -> [f64; 3] {
    let printed = output(command.args([workload, &count.to_string()]));
    let figures: Vec<_> = printed.lines().map(|line| line.parse().unwrap()).collect();
    figures.try_into().unwrap()
}

fn main() {
    run(plain(fixture("need")).arg("libclang-rt-19-dev")).success();
    let build = |flags: &[&str]| {
        Program::build("../benches/order-bench.c", &[&["-O2", "-g", "-w"], flags].concat())
    };
    let sanitized = build(&Sanitizer::Thread.flags().each_ref().map(String::as_str));
    let (for_races, for_waits) = (build(&["--check=races"]), build(&["--check"]));

    let checked = |program: &Program| {
        let mut command = offsim(["check", "--"]);
        command.arg(&program.path);
        command
    };
    let archer = || {
        let mut command = on_llvm(&sanitized.path);
        command.envs(archer_settings());
        command
    };

    Comparison::print_heads(["processor time (s)", "offsim", "Archer", "ratio"]);
    for workload in ["stencil", "points"] {
        let ours = || usage(checked(&for_races), workload, 50)[0];
        Comparison::of(ours, || usage(archer(), workload, 50)[0]).print(workload, 1.0);
    }

    println!("\n{:28}{:>14}{:>14}{:>14}", "growth", "time (s)", "host (MiB)", "device (MiB)");
    let print = |workload: &str, program: &Program, count: u32| {
        let figures =
            usage(checked(program), workload, count).map(|figure| format!("{figure:14.2}"));
        println!("{:28}{}", format!("{workload} {count}"), figures.concat());
    };
    // The grid of `rows` has 16 KiB on the device for each row.
    for rows in [1024, 10_240] {
        print("rows", &for_races, rows);
    }
    for (workload, count) in
        ["chains", "waits"].into_iter().flat_map(|it| [(it, 100_000), (it, 1_000_000)])
    {
        print(workload, &for_waits, count);
    }
}
