//! Times `offload-bench.c` under `offsim run` and under `offsim profile`, in turns. Arguments choose
//! workloads.

#![allow(clippy::unwrap_used)]

use offsim_tests::{Program, offsim};

const WORKLOADS: [&str; 4] = ["stencil", "launch", "small-maps", "big-map"];
const ROUNDS: usize = 21;

/// The time of one operation, as the program measures it.
fn seconds(command: &str, program: &Program, workload: &str) -> f64 {
    let output = offsim([command]).arg(&program.path).arg(workload).output().unwrap();
    assert!(output.status.success(), "{workload}: {}", String::from_utf8_lossy(&output.stderr));
    str::from_utf8(&output.stdout).unwrap().trim().parse().unwrap()
}

fn quartiles(mut values: [f64; ROUNDS]) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[ROUNDS * quarter / 4])
}

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let program = Program::build("../benches/offload-bench.c", &["-g", "-O2"]);
    println!("{:12}{:>12}{:>14}{:>8}  quartiles", "workload", "run (µs)", "profile (µs)", "ratio");
    for workload in WORKLOADS {
        if !chosen.is_empty() && !chosen.iter().any(|name| name == workload) {
            continue;
        }
        let pairs =
            [(); ROUNDS].map(|()| ["run", "profile"].map(|it| seconds(it, &program, workload)));
        let [plain, profiled] = [0, 1].map(|side| 1e6 * quartiles(pairs.map(|pair| pair[side]))[1]);
        let [low, ratio, high] = quartiles(pairs.map(|[plain, profiled]| profiled / plain));
        println!("{workload:12}{plain:12.2}{profiled:14.2}{ratio:8.3}  {low:.3} to {high:.3}");
    }
}
