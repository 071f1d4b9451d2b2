//! Counts which of the bugs in `tests/cases` and `tests/order` each tool makes a failing run of.
//!
//! A tool catches a bug if the program fails with it and succeeds without it. It need not say what the bug is.
//! Arguments choose tools.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use offsim_benches::{Sanitizer, archer_settings, is_chosen, on_llvm};
use offsim_tests::{fixture, fixtures, header, offsim, plain, run};

#[derive(Clone, Copy, Debug)]
enum Tool {
    Offsim,
    Llvm,
    Gcc,
    AddressSanitizer,
    Valgrind,
    Archer,
}

use Tool::{AddressSanitizer, Archer, Gcc, Llvm, Offsim, Valgrind};

const TOOLS: [Tool; 6] = [Offsim, Llvm, Gcc, AddressSanitizer, Valgrind, Archer];

/// The rows of the table, each with its kinds of finding. Leaks and crashes change no result silently.
const GROUPS: [(&str, &[&str]); 6] = [
    ("a pointer on the wrong side", &["host-access", "host-call", "device-access"]),
    ("a wrong section", &["out-of-bounds", "oversized-section", "partial-overlap", "not-present"]),
    ("a wrong lifetime", &["use-after-unmap", "freed-while-mapped"]),
    ("stale or unwritten data", &["stale-host", "stale-device", "uninitialized"]),
    ("a missing wait", &["missing-wait"]),
    ("a race in a kernel", &["race"]),
];

impl Tool {
    /// Builds `source`, unless GCC cannot. All but GCC's have LLVM's device that runs on the host.
    fn build(self, source: &Path, switch: &str, program: &Path) -> bool {
        let language = usize::from(source.extension().unwrap() == "cpp");
        let mut command = match self {
            Offsim => offsim([["cc", "c++"][language], "--check=races"]),
            Gcc => plain(["gcc", "g++"][language]),
            _ => plain(["clang-19", "clang++-19"][language]),
        };
        command
            .args(["-fopenmp", "-gdwarf-4", "-O1", "-w", switch, "-I"])
            .arg(fixture("include"))
            .arg(source);
        if !matches!(self, Offsim | Gcc) {
            command.arg("-fopenmp-targets=x86_64-pc-linux-gnu");
        }
        match self {
            AddressSanitizer => command.args(Sanitizer::Address.flags()),
            Archer => command.args(Sanitizer::Thread.flags()),
            _ => &mut command,
        };
        let outcome = run(command.arg("-o").arg(program));
        assert!(outcome.status.success() || matches!(self, Gcc), "{self:?}: {}", outcome.stderr);
        outcome.status.success()
    }

    /// Whether a run succeeds. One that hangs has failed.
    fn succeeds(self, program: &Path, case: &str) -> bool {
        let mut command = match self {
            Offsim => offsim(["check", "--", "timeout"]),
            _ => on_llvm("timeout"),
        };
        command.args([
            "-s",
            "KILL",
            "20",
            "env",
            "ASAN_OPTIONS=detect_leaks=0",
            "OMP_NUM_THREADS=4",
            "OMP_WAIT_POLICY=passive",
        ]);
        match self {
            AddressSanitizer => command.arg(format!("LD_PRELOAD={}", Sanitizer::Address.runtime())),
            Valgrind => command.args(["valgrind", "-q", "--error-exitcode=1"]),
            Archer => {
                command.args(archer_settings().map(|(name, value)| format!("{name}={value}")))
            }
            _ => &mut command,
        };
        command.arg(program).args(case.split_whitespace()).output().unwrap().status.success()
    }
}

/// Each source, with the name and the row of each bug in it.
fn sources() -> Vec<(PathBuf, Vec<(String, usize)>)> {
    let bug = |name: &str, expected: &str| {
        let kind = expected.split(' ').next()?;
        Some((name.to_owned(), GROUPS.iter().position(|(_, kinds)| kinds.contains(&kind))?))
    };
    let single = fixtures("cases")
        .into_iter()
        .filter_map(|it| Some((it.clone(), vec![bug("", &header(&it, "expect")?)?])));
    let several = ["order/waits.c", "order/races.c"].map(fixture).map(|source| {
        let text = std::fs::read_to_string(&source).unwrap();
        let cases = text.lines().filter_map(|line| line.strip_prefix("// case ")?.split_once(": "));
        (source, cases.filter_map(|(name, expected)| bug(name, expected)).collect())
    });
    single.chain(several).collect()
}

fn main() {
    run(plain(fixture("need")).args(["libclang-rt-19-dev", "valgrind"])).success();
    let folder = tempfile::tempdir().unwrap();
    let [buggy, fixed] = ["buggy", "fixed"].map(|name| folder.path().join(name));
    let mut rows = BTreeMap::<usize, [usize; TOOLS.len() + 1]>::new();
    for (source, bugs) in sources() {
        for &(_, row) in &bugs {
            rows.entry(row).or_default()[0] += 1;
        }
        for (column, tool) in (1..).zip(TOOLS).filter(|(_, tool)| is_chosen(&format!("{tool:?}"))) {
            let fails = |(case, _): &&(String, usize)| !tool.succeeds(&buggy, case);
            let failing: Vec<_> = if tool.build(&source, "-DBUGGY", &buggy) {
                bugs.iter().filter(fails).collect()
            } else {
                Vec::new()
            };
            if !failing.is_empty() && tool.build(&source, "-DFIXED", &fixed) {
                for (_, row) in failing.into_iter().filter(|(case, _)| tool.succeeds(&fixed, case))
                {
                    rows.entry(*row).or_default()[column] += 1;
                }
            }
        }
    }
    println!("\n{:30}{:>6}  {TOOLS:?}", "bugs that are caught", "of");
    for (row, [all, caught @ ..]) in rows {
        println!("{:30}{all:6}  {caught:?}", GROUPS[row].0);
    }
}
