//! The ways of building and starting a program under which a check must find just as much.

use std::path::Path;
use std::sync::LazyLock;

use offsim_tests::{Program, fixture, offsim, plain, run};

use crate::{Checked, FOUND, check};

/// An instrumented library whose function `work` has three bugs that need the allocator's hooks.
static LIBRARY: LazyLock<Program> = LazyLock::new(|| {
    Program::build("helpers/heap-bugs.c", &["--check", "-g", "-w", "-shared", "-fPIC"])
});
const HEAP_BUGS: [&str; 3] = ["stale-host", "oversized-section", "freed-while-mapped"];

/// Builds `helpers/calls-work.c` with the plain compiler, or with `offsim cc --check`.
fn caller(is_instrumented: bool, flags: &[&str]) -> tempfile::TempPath {
    let program = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let mut compiler = if is_instrumented { offsim(["cc", "--check"]) } else { plain("cc") };
    compiler.arg(fixture("helpers/calls-work.c")).arg(&LIBRARY.path).args(flags);
    run(compiler.args(["-Wl,--allow-shlib-undefined", "-o"]).arg(&program)).success();
    program
}

#[track_caller]
fn assert_in_full(checked: &Checked) {
    let stderr = &checked.outcome.stderr;
    assert_eq!(checked.kinds(), HEAP_BUGS, "{stderr}");
    let remarks = checked.report["remarks"].as_array().unwrap();
    assert!(remarks.iter().all(|it| it.to_string().contains("--check=races")), "{stderr}");
}

#[test]
fn a_plain_main_with_an_instrumented_library_is_checked_in_full() {
    assert_in_full(&check(&[], &[&caller(false, &[])]));
}

#[test]
fn a_function_that_is_only_there_to_be_inlined_is_checked_too() {
    let build = |flags: &[&str]| {
        Program::build("helpers/inlined.c", &[&["--check", "-g", "-O2"], flags].concat())
    };
    let (definition, database) =
        (build(&["-DDEFINITION", "-c"]), tempfile::NamedTempFile::new().unwrap());
    let object = definition.path.with_extension("o");
    std::fs::rename(&definition.path, &object).unwrap();
    let program = build(&[object.to_str().unwrap(), "-MJ", database.path().to_str().unwrap()]);
    assert_eq!(check(&[], &[&program.path]).kinds(), ["uninitialized", "stale-host"]);
    assert!(std::fs::read_to_string(database).unwrap().contains("inlined.c"));
}

#[test]
fn a_library_that_python_loads_is_checked_in_full() {
    let script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).work()";
    assert_in_full(&check(&[], &[&"/usr/bin/python3", &"-c", &script, &LIBRARY.path]));
}

#[test]
fn a_program_with_a_preloaded_allocator_is_checked_in_full() {
    let allocator = Program::build("helpers/allocator.c", &["-shared", "-fPIC"]);
    let preload = format!("LD_PRELOAD={}", allocator.path.display());
    assert_in_full(&check(&[], &[&"env", &preload, &caller(true, &[])]));
}

#[test]
fn a_program_with_an_allocator_in_its_executable_says_that_its_check_is_reduced() {
    let program = caller(false, &[fixture("helpers/allocator.c").to_str().unwrap()]);
    let stderr = check(&[], &[&program]).outcome.stderr;
    assert!(stderr.contains("has an allocator of its own"), "{stderr}");
}

#[test]
fn kernels_that_are_not_instrumented_are_a_reduced_check() {
    let object = Program::build("helpers/heap-bugs.c", &["-g", "-w", "-c"]);
    let flags = ["--check", "-x", "none", object.path.to_str().unwrap()];
    let stderr = check(&[], &[&Program::build("helpers/calls-work.c", &flags).path]).outcome.stderr;
    assert!(stderr.contains("some kernels were not built with"), "{stderr}");
}

#[test]
fn so_are_those_that_share_an_image_with_instrumented_ones() {
    let object = Program::build("helpers/heap-bugs.c", &["-g", "-w", "-c"]);
    let other = fixture("helpers/library.c");
    let flags = ["--check", other.to_str().unwrap(), "-x", "none", object.path.to_str().unwrap()];
    let stderr = check(&[], &[&Program::build("helpers/calls-work.c", &flags).path]).outcome.stderr;
    assert!(stderr.contains("some kernels were not built with"), "{stderr}");
}

#[test]
fn an_instrumented_program_runs_with_an_unlimited_stack() {
    assert_in_full(&check(
        &[],
        &[&"sh", &"-c", &"ulimit -s unlimited && exec $0", &caller(true, &[])],
    ));
}

/// The report of a case that is built in `folder` with these flags, and whose source then stays or goes.
fn report_of(case: &str, flags: &[&str], keeps_source: bool, folder: &Path) -> serde_json::Value {
    std::fs::copy(fixture("cases").join(case), folder.join("app.c")).unwrap();
    run(offsim(["cc", "--check", "-g", "-w", "app.c"]).args(flags).current_dir(folder)).success();
    if !keeps_source {
        std::fs::remove_file(folder.join("app.c")).unwrap();
    }
    let outcome =
        run(offsim(["check", "--json", "report.json", "--", "./a.out"]).current_dir(folder));
    assert_eq!(outcome.status.code(), Some(FOUND), "{}", outcome.stderr);
    let mut report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.join("report.json")).unwrap()).unwrap();
    report["findings"].as_array_mut().unwrap().iter_mut().for_each(|it| _ = it["processes"].take());
    report["findings"].take()
}

#[test]
fn the_findings_do_not_depend_on_the_source_text() {
    let folder = tempfile::tempdir().unwrap();
    let report = |flags, keeps_source| {
        report_of("uninitialized-macro.c", flags, keeps_source, folder.path())
    };
    let expected = report(&[], true);
    assert_eq!(report(&[], false), expected);
    let moved = format!("-ffile-prefix-map={}=/build", folder.path().display());
    let flags = [&*moved, "-gno-column-info"];
    let found = report(&flags, false);
    assert_eq!(
        (found.as_array().unwrap().len(), &found[0]["message"]),
        (1, &expected[0]["message"])
    );
}

#[test]
fn a_finding_has_the_callers_of_its_access_and_of_its_mapping() {
    let program = Program::build("helpers/nested-calls.c", &["--check", "-g", "-O2"]);
    let checked = check(&[], &[&program.path]);
    let functions = |stack: &str| {
        let places = checked.findings()[0][stack].as_array().expect(&checked.outcome.stderr).iter();
        places.map(|place| place["function"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(functions("stack"), ["decomp_lu", "main"]);
    assert_eq!(functions("mapping_stack"), ["new_matrix", "main"]);
}
