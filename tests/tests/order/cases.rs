//! The small programs in `tests/order`, with their bugs and without.
//!
//! A file has many, so that it needs few builds. Its first line has its flags, and `-DFIXED` removes all its
//! bugs. Each program starts with `// case NAME: clean` or `// case NAME: KIND VARIABLE`, in which the kind
//! `warning` is a harmless race, `copy` a mere copy of unwritten values, `-` is any name and `a|b` either of two. `<- here`, or `<- in NAME` outside
//! the program, marks the line of its one finding. Comments that follow the first can say more:
//!
//! | Comment | Meaning |
//! |---|---|
//! | `message:`, `help:`, `note:` | words that the finding must have there |
//! | `remark:` | words that the report must have about what it has not checked |
//! | `options:`, `fixed options:` | options for the check of both programs, or of the correct one alone |
//! | `only:` | the one compiler that can build the program |
//! | `plain: seen` | a build without `--check` must show the bug too |

use std::panic::{AssertUnwindSafe, catch_unwind};

use offsim_tests::{fixture, header, is_full, run};

use crate::{Built, Checked, Compiler, FOUND};

struct Case<'a> {
    name: &'a str,
    /// The kind and the names, unless the program has no bug.
    bug: Option<(&'a str, &'a str)>,
    lines: &'a [&'a str],
    marked: Option<usize>,
}

fn comment<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.strip_prefix("// ").or(line.strip_prefix("! "))?.strip_prefix(key)
}

fn cases<'a>(lines: &'a [&'a str]) -> Vec<Case<'a>> {
    let starts: Vec<_> =
        (0..lines.len()).filter(|&at| comment(lines[at], "case ").is_some()).collect();
    let ends = starts.iter().copied().skip(1).chain([lines.len()]);
    let case = |(&start, end): (&usize, usize)| {
        let (name, expected) = comment(lines[start], "case ").unwrap().split_once(": ").unwrap();
        let here = (start..end).find(|&at| lines[at].ends_with("<- here"));
        let marked =
            here.or(lines.iter().position(|line| line.ends_with(&format!("<- in {name}"))));
        Case { name, bug: expected.split_once(' '), lines: &lines[start..end], marked }
    };
    starts.iter().zip(ends).map(case).collect()
}

impl Case<'_> {
    fn says(&self, key: &str) -> Option<&str> {
        self.lines.iter().find_map(|line| comment(line, &format!("{key}: ")))
    }

    fn options(&self) -> Vec<&str> {
        self.says("options").into_iter().collect()
    }

    /// The result is what the check has printed.
    fn assert_clean(&self, program: &Built) -> String {
        let options = self.says("fixed options").map_or(self.options(), |option| vec![option]);
        let checked = program.check(&options, &[self.name]);
        assert!(checked.findings().is_empty(), "{}", checked.outcome.stderr);
        checked.outcome.success().stderr
    }

    /// Only a program that says so may have a part that was not checked for races.
    fn assert_remark(&self, printed: &str) {
        let is_right = self
            .says("remark")
            .map_or(!printed.contains("partly checked for race"), |it| printed.contains(it));
        assert!(is_right, "{printed}");
    }

    fn assert_found(&self, checked: &Checked, has_words: bool) {
        let (kind, names) = self.bug.unwrap();
        let printed = &checked.outcome.stderr;
        let [finding] = checked.findings() else { panic!("there must be one finding:\n{printed}") };
        let (kind, severity, status) = match kind {
            "warning" => ("race", kind, 0),
            "copy" => ("uninitialized", "warning", 0),
            "leak" => (kind, "warning", 0),
            _ => (kind, "error", FOUND),
        };
        assert_eq!([&finding["kind"], &finding["severity"]], [kind, severity], "{printed}");
        assert_eq!(checked.outcome.status.code(), Some(status), "{printed}");
        assert_eq!(finding["location"]["line"], self.marked.unwrap() + 1, "{printed}");
        let is_named = names == "-" || names.split('|').any(|name| finding["variable"] == name);
        assert!(is_named, "{printed}");
        for (key, field) in [("message", "message"), ("help", "help"), ("note", "notes")] {
            let words = self.says(key).filter(|_| has_words).unwrap_or_default();
            assert!(finding[field].to_string().contains(words), "{printed}");
        }
    }
}

/// Runs `test` on each program of `file` that `compiler` can build, and then names all that failed.
fn each_case(file: &str, compiler: Compiler, test: impl Fn(&Case<'_>)) {
    let source = std::fs::read_to_string(fixture("order").join(file)).unwrap();
    let lines: Vec<_> = source.lines().collect();
    let mut all = cases(&lines);
    all.retain(|case| case.says("only").is_none_or(|only| only == compiler.name()));
    let fails = |case: &&Case<'_>| catch_unwind(AssertUnwindSafe(|| test(case))).is_err();
    let failed: Vec<_> = all.iter().filter(fails).map(|case| case.name).collect();
    assert!(!all.is_empty() && failed.is_empty(), "these cases of {file} failed: {failed:?}");
}

fn instrumented(file: &str, compiler: Compiler) {
    with_flags(file, compiler, "");
}

/// The flags that one of MPI's compilers shows.
fn flags_of([wrapper, option]: [&str; 2]) -> String {
    let shown = run(offsim_tests::plain(wrapper).arg(option)).success().stdout;
    let flags = shown
        .split_whitespace()
        .filter(|it| ["-I", "-L", "-l"].iter().any(|lead| it.starts_with(lead)));
    format!("-Wl,--no-as-needed {}", flags.collect::<Vec<_>>().join(" "))
}

fn with_mpi(file: &str, compiler: Compiler, wrapper: [&str; 2]) {
    with_flags(file, compiler, &flags_of(wrapper));
}

#[test]
fn a_plain_build_can_give_a_gpu_aware_mpi_a_device_s_addresses() {
    let (source, mpi) = (fixture("order/gpu-aware.c"), flags_of(["mpicc.mpich", "-show"]));
    for compiler in [Compiler::Clang, Compiler::Gcc] {
        let build =
            |switch| compiler.build(&source, &mpi.split(' ').chain([switch]).collect::<Vec<_>>());
        let (buggy, fixed) = (build("-DBUGGY"), build("-DFIXED"));
        each_case("gpu-aware.c", compiler, |case| {
            let mut command = offsim_tests::offsim(["run", "--"]);
            run(command.arg(&fixed.path).arg(case.name).env("MPICH_GPU_SUPPORT_ENABLED", "1"))
                .success();
            if case.says("plain") == Some("seen") {
                case.assert_found(&buggy.check(&case.options(), &[case.name]), true);
            }
        });
    }
}

#[test]
fn protected_pages_show_the_reads_of_a_library_that_is_not_instrumented() {
    let flags = ["-O2", "-shared", "-fPIC"];
    let library = offsim_tests::Program::build_with_gcc("order/uninstrumented.c", &flags);
    for compiler in [Compiler::Clang, Compiler::Gcc] {
        with_flags(
            "libraries.c",
            compiler,
            &format!("-Wl,--no-as-needed {}", library.path.display()),
        );
    }
}

#[test]
#[ignore = "it installs a second MPI"]
fn open_mpi_s_uses_of_buffers_are_seen() {
    run(offsim_tests::plain(fixture("need")).arg("libopenmpi-dev")).success();
    with_mpi("mpi.c", Compiler::Clang, ["mpicc.openmpi", "--showme"]);
    with_mpi("gpu-aware.c", Compiler::Clang, ["mpicc.openmpi", "--showme"]);
    with_mpi("mpi.F90", Compiler::Gcc, ["mpif90.openmpi", "--showme"]);
}

fn with_flags(file: &str, compiler: Compiler, more: &str) {
    let source = fixture("order").join(file);
    let flags = format!("{} {more}", header(&source, "build").unwrap());
    for level in if is_full() { &["-O2", "-O0"][..] } else { &["-O2"] } {
        let build = |switch| {
            compiler.build(
                &source,
                &flags.split_whitespace().chain([*level, switch]).collect::<Vec<_>>(),
            )
        };
        let (buggy, fixed) = (build("-DBUGGY"), build("-DFIXED"));
        each_case(file, compiler, |case| {
            case.assert_remark(&case.assert_clean(&fixed));
            if case.bug.is_some() {
                let checked = buggy.check(&case.options(), &[case.name]);
                case.assert_found(&checked, true);
            }
        });
    }
}

/// A correct program also gives its answer with no check, however its work is reordered.
fn plain(file: &str, compiler: Compiler, flags: &[&str]) {
    let build =
        |switch| compiler.build(&fixture("order").join(file), &[flags, &[switch, "-O1"]].concat());
    let (buggy, fixed) = (build("-DBUGGY"), build("-DFIXED"));
    each_case(file, compiler, |case| {
        case.assert_clean(&fixed);
        for seed in if is_full() { &["1", "2", "3", "4"][..] } else { &["1"] } {
            fixed.run(&["--reorder", seed], &[case.name]).success();
        }
        if case.says("plain") == Some("seen") {
            case.assert_found(&buggy.check(&case.options(), &[case.name]), false);
        }
    });
}

macro_rules! tests {
    ($($name:ident: $test:ident($($argument:expr),*);)*) => {$(
        #[test]
        fn $name() {
            $test($($argument),*);
        }
    )*};
}

tests! {
    clang_s_missing_waits_are_found: instrumented("waits.c", Compiler::Clang);
    gcc_s_missing_waits_are_found: instrumented("waits.c", Compiler::Gcc);
    clang_s_races_are_found: instrumented("races.c", Compiler::Clang);
    gcc_s_races_are_found: instrumented("races.c", Compiler::Gcc);
    clang_s_cxx_threads_and_templates_are_followed: instrumented("library.cpp", Compiler::Clang);
    gcc_s_cxx_threads_and_templates_are_followed: instrumented("library.cpp", Compiler::Gcc);
    openacc_s_waits_and_races_are_found: instrumented("acc.c", Compiler::Gcc);
    fortran_s_waits_and_races_are_found: instrumented("omp.F90", Compiler::Gcc);
    mpich_s_uses_of_buffers_are_seen: with_mpi("mpi.c", Compiler::Clang, ["mpicc.mpich", "-show"]);
    a_gpu_aware_mpi_s_uses_of_a_device_are_seen: with_mpi("gpu-aware.c", Compiler::Clang, ["mpicc.mpich", "-show"]);
    clang_s_findings_with_one_cause_are_one: instrumented("causes.c", Compiler::Clang);
    gcc_s_findings_with_one_cause_are_one: instrumented("causes.c", Compiler::Gcc);
    so_are_those_that_fortran_asks_for: with_mpi("mpi.F90", Compiler::Gcc, ["mpif90.mpich", "-show"]);
    libc_s_reads_for_clang_s_code_are_seen: instrumented("libc.c", Compiler::Clang);
    libc_s_reads_for_gcc_s_code_are_seen: instrumented("libc.c", Compiler::Gcc);
    a_plain_build_of_clang_s_shows_conflicts_with_copies: plain("waits.c", Compiler::Clang, &[]);
    a_plain_build_of_gcc_s_shows_conflicts_with_copies: plain("waits.c", Compiler::Gcc, &[]);
    a_plain_build_of_openacc_shows_conflicts_with_copies: plain("acc.c", Compiler::Gcc, &["-fopenacc"]);
}
