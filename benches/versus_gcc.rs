//! Times `intel-bench.cpp` on GCC's liboffloadmic and on ours, in turns.

#![allow(clippy::unwrap_used)]

#[path = "../tests/tests/liboffload/build.rs"]
#[allow(dead_code, reason = "the tests use more of it")]
mod build;

use build::{On, Pair};
use offsim_benches::{figure, median};
use offsim_tests::run;

const ROUNDS: usize = 5;

fn main() {
    let pair = Pair::new("../benches/intel-bench.cpp", &["-O2"], &["-O2", "-no-pie"]);
    let heads = ["GCC (µs)", "on COI (µs)", "speed-up", "simulated (µs)", "speed-up"];
    println!("\n{:16}{}", "workload", heads.map(|head| format!("{head:>16}")).concat());
    for workload in run(&mut On::Simulator.command(&pair.host.path)).success().stdout.lines() {
        let micros = |on| 1e6 * figure(&mut pair.case(on, workload));
        let rounds = [(); ROUNDS].map(|()| [On::Gcc, On::Coi, On::Simulator].map(micros));
        let time = |column: usize| median(rounds.map(|round| round[column]));
        let ratio = |column: usize| median(rounds.map(|round| round[0] / round[column]));
        let figures = [time(0), time(1), ratio(1), time(2), ratio(2)];
        println!("{workload:16}{}", figures.map(|figure| format!("{figure:16.2}")).concat());
    }
}
