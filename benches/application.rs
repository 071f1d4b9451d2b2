//! Builds and runs MPI applications that are made of short `nowait` loops: the tutorial's, and miniWeather if
//! `MINIWEATHER` names a folder that has its C++ source for OpenMP and a `pnetcdf.h`.

#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};
use std::process::Command;

use offsim_benches::{Comparison, on_busy_cores, on_llvm, output, whole_run};
use offsim_tests::{fixture, offsim, plain};

const MPIRUN: [&str; 3] = ["mpirun.mpich", "-n", "2"];
const OF_MINIWEATHER: &str =
    "-D_NX=100 -D_NZ=50 -D_SIM_TIME=12 -D_OUT_FREQ=6 -D_DATA_SPEC=DATA_SPEC_THERMAL";

/// `build` is given a value of `OFFSIM_BUILD`, and returns its seconds. The plain build comes last, and so is the one that stays.
fn compare_builds(name: &str, build: impl Fn(&str) -> f64) {
    Comparison::print_heads([name, "instrumented (s)", "plain (s)", "ratio"]);
    Comparison::of(|| build("check"), || build("plain")).print("a build", 1.0);
}

fn measure(name: &str, source: &Path, flags: &str, program: &Path) {
    let mpi = output(plain("pkg-config").args(["--cflags", "--libs", "mpich"]));
    let build = |kind: &str| {
        let mut command = offsim(["c++", "-g", "-O2", "-w", "-I"]);
        command
            .arg(source.parent().unwrap())
            .arg(source)
            .args(flags.split_whitespace())
            .args(mpi.split_whitespace());
        whole_run(command.arg("-o").arg(program).env("OFFSIM_BUILD", kind))
    };
    compare_builds(name, build);

    let time = |mut command: Command| whole_run(command.args(&MPIRUN[1..]).arg(program));
    let compare = |row| {
        Comparison::of(|| time(on_llvm(MPIRUN[0])), || time(offsim(["run", "--", MPIRUN[0]])))
            .print(row, 1.0);
    };
    Comparison::print_heads([name, "LLVM (s)", "offsim (s)", "speed-up"]);
    compare("two ranks");
    on_busy_cores(|| compare("two ranks, all cores busy"));
}

/// Times the builds of the tutorial's application in Fortran, which GCC builds.
fn build_with_gcc(folder: &Path) {
    let build = |kind: &str| {
        let mut command = offsim(["fc", "-g", "-O2", "-fopenacc"]);
        command.arg(fixture("../docs/checking/heat/heat.F90")).current_dir(folder);
        whole_run(command.env("OFFSIM_FC", "mpif90.mpich").env("OFFSIM_BUILD", kind))
    };
    compare_builds("heat, in Fortran", build);
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let [heat, program] = ["heat.cpp", "program"].map(|name| folder.path().join(name));
    let text = std::fs::read_to_string(fixture("../docs/checking/heat/heat.cpp")).unwrap();
    let (small, large) =
        ("WIDTH = 16, ROWS = 6, STEPS = 20", "WIDTH = 100, ROWS = 25, STEPS = 100");
    assert!(text.contains(small));
    std::fs::write(&heat, text.replace(small, large)).unwrap();
    measure("heat", &heat, "", &program);
    build_with_gcc(folder.path());
    match std::env::var_os("MINIWEATHER").map(PathBuf::from) {
        Some(folder) => measure(
            "miniWeather",
            &folder.join("miniWeather_mpi_openmp45.cpp"),
            OF_MINIWEATHER,
            &program,
        ),
        None => println!("\nminiWeather is not measured, because MINIWEATHER is not set"),
    }
}
