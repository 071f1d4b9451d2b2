//! Times `offload-bench.c` under `offsim run` and under `offsim profile`, in turns. Arguments choose
//! workloads.

use offsim_benches::{figure, is_chosen, median, quartiles};
use offsim_tests::{Program, offsim};

const WORKLOADS: [&str; 4] = ["stencil", "launch", "small-maps", "big-map"];
const ROUNDS: usize = 21;

fn main() {
    let program = Program::build("../benches/offload-bench.c", &["-g", "-O2"]);
    println!(
        "\n{:12}{:>12}{:>14}{:>8}  quartiles",
        "workload", "run (µs)", "profile (µs)", "ratio"
    );
    for workload in WORKLOADS.into_iter().filter(|name| is_chosen(name)) {
        let seconds = |command| figure(offsim([command]).arg(&program.path).arg(workload));
        let pairs = [(); ROUNDS].map(|()| ["run", "profile"].map(seconds));
        let [plain, profiled] = [0, 1].map(|side| 1e6 * median(pairs.map(|pair| pair[side])));
        let [low, ratio, high] = quartiles(pairs.map(|[plain, profiled]| profiled / plain));
        println!("{workload:12}{plain:12.2}{profiled:14.2}{ratio:8.3}  {low:.3} to {high:.3}");
    }
}
