//! Times `check-bench.cpp` under `offsim check`, Valgrind and AddressSanitizer, beside `offsim run`.

#![allow(clippy::unwrap_used)]

use std::process::Command;

use offsim_benches::{figure, median, on_llvm};
use offsim_tests::{Program, fixture, offsim, plain, run};

const ROUNDS: usize = 5;

fn main() {
    run(plain(fixture("need")).args(["valgrind", "libclang-rt-19-dev"])).success();
    let build = |flags: &[&str]| {
        Program::build("../benches/check-bench.cpp", &[&["-O2", "-gdwarf-4", "-w"], flags].concat())
    };
    let runtime =
        run(plain("clang-19").arg("-print-file-name=libclang_rt.asan-x86_64.so")).success().stdout;
    let runtime = runtime.trim();
    let (ordinary, instrumented) = (build(&[]), build(&["--check"]));
    let (folder, name) = runtime.rsplit_once('/').unwrap();
    let sanitized = build(&[
        "-fsanitize=address",
        "-fno-sanitize-link-runtime",
        "-L",
        folder,
        &format!("-l:{name}"),
    ]);

    let checked = |program: &Program| {
        let mut command = offsim(["check", "--"]);
        command.arg(&program.path);
        command
    };
    // Valgrind and AddressSanitizer run on LLVM's runtime, as they do for their users.
    let tools = || {
        let (mut valgrind, mut asan) = (on_llvm("valgrind"), on_llvm(&sanitized.path));
        valgrind.arg("--quiet").arg(&ordinary.path).env("OMP_WAIT_POLICY", "passive");
        asan.env("LD_PRELOAD", runtime).env("ASAN_OPTIONS", "detect_leaks=0");
        [
            (ordinary.under(&[]), "200"),
            (checked(&ordinary), "200"),
            (checked(&instrumented), "200"),
            (asan, "200"),
            (valgrind, "20"),
        ]
    };

    let heads = ["run (ms, MiB)", "check", "instrumented", "ASan", "Valgrind"];
    println!("\n{:12}{}", "workload", heads.map(|head| format!("{head:>14}")).concat());
    for workload in ["stencil", "stencil-c++", "transfers", "memory"] {
        // Memory is measured only on offsim, where the host and the device are separate processes.
        let (count, unit) = if workload == "memory" { (3, 1.0 / 1024.0) } else { (5, 1e3) };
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
}
