//! What the benchmarks share.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a failure here ends a benchmark"
)]

use std::ffi::OsStr;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use offsim_tests::{llvm_libdir, plain};

/// Whether the command line names `workload`, or names none.
pub fn is_chosen(workload: &str) -> bool {
    let mut names = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    names.peek().is_none() || names.any(|name| name == workload)
}

/// A command that runs `program` on LLVM's own runtime.
pub fn on_llvm(program: impl AsRef<OsStr>) -> Command {
    static LIBDIR: LazyLock<String> = LazyLock::new(llvm_libdir);
    let mut command = plain(program);
    command.env("LD_LIBRARY_PATH", &*LIBDIR);
    command
}

/// One of clang's sanitizers. Its runtime is a shared library here, because a device's image cannot have the static one.
#[derive(Clone, Copy, Debug)]
pub enum Sanitizer {
    /// AddressSanitizer.
    Address,
    /// ThreadSanitizer, which is Archer when it has libomp's tool.
    Thread,
}

impl Sanitizer {
    /// The path of its runtime, which a program must preload.
    pub fn runtime(self) -> String {
        let name = ["asan", "tsan"][self as usize];
        output(plain("clang-19").arg(format!("-print-file-name=libclang_rt.{name}-x86_64.so")))
            .trim()
            .into()
    }

    /// The flags that build a program for it.
    pub fn flags(self) -> [String; 4] {
        let (runtime, kind) = (self.runtime(), ["address", "thread"][self as usize]);
        let (folder, name) = runtime.rsplit_once('/').unwrap();
        [
            format!("-fsanitize={kind}"),
            "-fno-sanitize-link-runtime".into(),
            format!("-L{folder}"),
            format!("-l:{name}"),
        ]
    }
}

/// The variables with which Archer runs a program on LLVM's runtime. Its threads sleep, as ours do.
pub fn archer_settings() -> [(&'static str, String); 4] {
    [
        ("LD_PRELOAD", Sanitizer::Thread.runtime()),
        ("OMP_TOOL_LIBRARIES", format!("{}/libarcher.so", llvm_libdir())),
        ("TSAN_OPTIONS", "ignore_noninstrumented_modules=1".into()),
        ("OMP_WAIT_POLICY", "passive".into()),
    ]
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The number on the first line that a command prints.
pub fn figure(command: &mut Command) -> f64 {
    output(command).lines().next().unwrap().parse().unwrap()
}

/// The seconds that a command takes from its start to its end.
pub fn whole_run(command: &mut Command) -> f64 {
    let start = Instant::now();
    output(command);
    start.elapsed().as_secs_f64()
}

/// Runs `body` while a loop spins on each core.
pub fn on_busy_cores(body: impl FnOnce() + Send) {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| while !std::hint::black_box(&is_over).load(Relaxed) {});
        }
        let outcome = scope.spawn(body).join();
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
}

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

/// The middle value.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quartiles(values)[1]
}

/// Two measurements that were taken in turns, so that other load on the machine affects both alike.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// The median of the first measurement.
    pub first: f64,
    /// The median of the second measurement.
    pub second: f64,
    /// The median, over the pairs, of the first measurement divided by the second.
    pub ratio: f64,
}

impl Comparison {
    /// Measures seven pairs.
    pub fn of(first: impl Fn() -> f64, second: impl Fn() -> f64) -> Self {
        let pairs = [(); 7].map(|()| (first(), second()));
        Self {
            first: median(pairs.map(|pair| pair.0)),
            second: median(pairs.map(|pair| pair.1)),
            ratio: median(pairs.map(|pair| pair.0 / pair.1)),
        }
    }

    /// Prints the column headings of [`print`](Self::print).
    pub fn print_heads([name, first, second, ratio]: [&str; 4]) {
        println!("\n{name:28}{first:>14}{second:>14}{ratio:>10}");
    }

    /// Prints a row, with both medians multiplied by `scale`.
    pub fn print(self, name: &str, scale: f64) {
        let (first, second) = (scale * self.first, scale * self.second);
        println!("{name:28}{first:14.2}{second:14.2}{:10.2}", self.ratio);
    }
}
