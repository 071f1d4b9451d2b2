//! Times `check-bench.cpp` under `offsim check`, Valgrind and AddressSanitizer, beside `offsim run`.

#![allow(clippy::unwrap_used)]

use std::process::Command;

use offsim_benches::{Comparison, Sanitizer, figure, median, on_llvm};
use offsim_tests::{Program, fixture, offsim, plain, run};

const ROUNDS: usize = 5;

fn main() {
    run(plain(fixture("need")).args(["valgrind", "libclang-rt-19-dev"])).success();
    let build = |flags: &[&str]| {
        Program::build("../benches/check-bench.cpp", &[&["-O2", "-gdwarf-4", "-w"], flags].concat())
    };
    let (ordinary, instrumented) = (build(&[]), build(&["--check"]));
    let (sanitized, runtime) = (
        build(&Sanitizer::Address.flags().each_ref().map(String::as_str)),
        &Sanitizer::Address.runtime(),
    );

    let checked = |program: &Program| {
        let mut command = offsim(["check", "--"]);
        command.arg(&program.path);
        command
    };
    // Valgrind and AddressSanitizer run on LLVM's runtime, as they do for their users.
    let with_asan = |program: &Program| {
        let mut command = on_llvm(&program.path);
        command.env("LD_PRELOAD", runtime).env("ASAN_OPTIONS", "detect_leaks=0");
        command
    };
    let tools = || {
        let mut valgrind = on_llvm("valgrind");
        valgrind.arg("--quiet").arg(&ordinary.path).env("OMP_WAIT_POLICY", "passive");
        [
            (ordinary.under(&[]), "200"),
            (checked(&ordinary), "200"),
            (checked(&instrumented), "200"),
            (with_asan(&sanitized), "200"),
            (valgrind, "20"),
        ]
    };

    let heads = ["run (µs, MiB)", "check", "instrumented", "ASan", "Valgrind"];
    println!("\n{:12}{}", "workload", heads.map(|head| format!("{head:>14}")).concat());
    for workload in ["stencil", "stencil-c++", "transfers", "launch", "update", "memory"] {
        // Memory is measured only on offsim, where the host and the device are separate processes.
        let (count, unit) = if workload == "memory" { (3, 1.0 / 1024.0) } else { (5, 1e6) };
        let measure =
            |(mut command, rounds): (Command, &str)| figure(command.args([workload, rounds]));
        let rounds =
            [(); ROUNDS].map(|()| tools().into_iter().take(count).map(measure).collect::<Vec<_>>());
        let medians = (0..count).map(|tool| {
            let values =
                rounds.each_ref().map(|it| if tool == 0 { unit * it[0] } else { it[tool] / it[0] });
            format!("{:14.2}", median(values))
        });
        println!("{workload:12}{}", medians.collect::<String>());
    }
    fortran();

    Comparison::print_heads(["what bounds a check", "that (µs)", "run (µs)", "ratio"]);
    let under_run = |workload| figure(ordinary.under(&[]).args([workload, "200"]));
    for (calls, workload) in [("launch-calls", "launch"), ("update-calls", "update")] {
        Comparison::of(|| under_run(calls), || under_run(workload)).print(calls, 1e6);
    }
    // A finding must not depend on the optimiser, so each of the source's accesses needs its own check.
    let flags = Sanitizer::Address.flags();
    let scalar = ["-fno-vectorize", "-fno-slp-vectorize", "-mllvm", "-enable-load-pre=false"];
    let scalar = build(&[&flags.each_ref().map(String::as_str)[..], &scalar].concat());
    for workload in ["stencil", "stencil-c++"] {
        Comparison::of(
            || figure(with_asan(&scalar).args([workload, "200"])),
            || under_run(workload),
        )
        .print(&format!("scalar ASan, {workload}"), 1e6);
    }
}

/// AddressSanitizer runs on GCC's host fallback.
fn fortran() {
    let folder = tempfile::tempdir().unwrap();
    let build = |mut compiler: Command, name| {
        let program = folder.path().join(name);
        compiler
            .args(["-g", "-O2", "-fopenmp", "-o"])
            .arg(&program)
            .arg(fixture("../benches/check-bench.F90"));
        run(&mut compiler).success();
        program
    };
    let mut with_asan = plain("gfortran");
    with_asan.args(["-fsanitize=address", "-foffload=disable"]);
    let (ordinary, instrumented) =
        (build(offsim(["fc"]), "plain"), build(offsim(["fc", "--check"]), "checked"));
    let sanitized = build(with_asan, "sanitized");
    let under = |subcommand, program| figure(offsim([subcommand, "--"]).arg(program));
    let rounds = [(); ROUNDS].map(|()| {
        let (time, asan) = (
            under("run", &ordinary),
            figure(plain(&sanitized).env("ASAN_OPTIONS", "detect_leaks=0")),
        );
        [
            1e6 * time,
            under("check", &ordinary) / time,
            under("check", &instrumented) / time,
            asan / time,
        ]
    });
    let medians =
        [0, 1, 2, 3].map(|column| format!("{:14.2}", median(rounds.map(|it| it[column]))));
    println!("{:12}{}", "Fortran", medians.concat());
}
