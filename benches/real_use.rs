//! Times the programs of LLVM's suite on LLVM's runtime and on offsim, as a test runner would.

#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{slice, thread};

use offsim_benches::{Comparison, on_llvm, output};
use offsim_tests::{fixture, offsim, plain};

type Runtime = fn(&Path) -> Command;

const LLVM: Runtime = |program| on_llvm(program);
const OFFSIM: Runtime = |program| offsim([Path::new("run"), program]);

fn succeeds(runtime: Runtime, program: &Path) -> bool {
    let mut command = runtime(program);
    command.env("KMP_TEAMS_THREAD_LIMIT", "16").stdin(Stdio::null());
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command.status().unwrap().success()
}

/// The time to run all of the programs, `jobs` at a time.
fn seconds(runtime: Runtime, programs: &[PathBuf], jobs: usize) -> f64 {
    let (start, next) = (Instant::now(), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..jobs {
            scope.spawn(|| {
                while let Some(program) = programs.get(next.fetch_add(1, Relaxed)) {
                    assert!(succeeds(runtime, program), "{}", program.display());
                }
            });
        }
    });
    start.elapsed().as_secs_f64()
}

fn compare(programs: &[PathBuf]) {
    let head = format!("{} programs", programs.len());
    Comparison::print_heads([&head, "LLVM (s)", "offsim (s)", "speed-up"]);
    for (jobs, name) in [(1, "one at a time"), (2, "two at a time")] {
        Comparison::of(|| seconds(LLVM, programs, jobs), || seconds(OFFSIM, programs, jobs))
            .print(name, 1.0);
    }
}

fn main() {
    let built = output(plain(fixture("suites/llvm")).arg("--programs"));
    // Some programs need arguments or settings, or fail on purpose, so they are left out.
    let (mut programs, left_out): (Vec<_>, Vec<_>) = (built.lines().map(PathBuf::from))
        .filter(|program| succeeds(LLVM, program))
        .partition(|program| succeeds(OFFSIM, program));
    for program in left_out {
        println!("left out, as it fails on offsim alone: {}", program.display());
    }
    compare(&programs);

    // One program spends long in the operating system on any runtime, which hides the difference.
    programs.sort_by_cached_key(|program| {
        Duration::from_secs_f64(seconds(LLVM, slice::from_ref(program), 1))
    });
    println!("\nwithout the longest: {}", programs.pop().unwrap().display());
    compare(&programs);
}
