//! The `offsim` command.

#![allow(clippy::unwrap_used)]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;

use offsim_tests::{Program, finish, fixture, llvm_libdir, offsim, plain, run, start};
use rustix::process::Signal;

const ON_SIMULATOR: &str = "apart, 4 devices\n";

#[test]
fn run_passes_on_arguments_streams_and_the_status() {
    let script = r#"printf '[%s]' "$@" | od -An -c | tr -d ' \n'; cat >&2; exit 42"#;
    let mut command = offsim(["run", "sh", "-c", script, "sh", "--devices", "", "--"]);
    let outcome = finish(start(command.arg(OsStr::from_bytes(b"\xFF"))), "input");
    assert_eq!(
        (outcome.stdout.as_str(), outcome.stderr.as_str()),
        ("[--devices][][--][377]", "input")
    );
    assert_eq!(outcome.status.code(), Some(42));
    let signalled = run(&mut offsim(["run", "--", "sh", "-c", "kill -USR1 $$"]));
    assert_eq!(signalled.status.signal(), Some(Signal::USR1.as_raw()));
}

#[test]
fn a_program_that_cannot_run_gets_the_usual_status() {
    for (program, status) in [("no-such-program", 127), ("/etc/passwd", 126)] {
        let outcome = run(&mut offsim(["run", "--", program]));
        assert_eq!(outcome.status.code(), Some(status));
        assert!(outcome.stderr.contains(&format!("cannot run `{program}`")), "{}", outcome.stderr);
    }
}

#[test]
fn no_search_path_leads_back_to_llvm() {
    let libdir = llvm_libdir();
    let program =
        Program::build("helpers/where.c", &[&format!("-Wl,--disable-new-dtags,-rpath,{libdir}")]);
    assert_eq!(run(&mut plain(&program.path)).success().stdout, "in the host, 4 devices\n");
    assert_eq!(run(&mut program.under(&[])).success().stdout, ON_SIMULATOR);
    let child = format!("LD_LIBRARY_PATH={libdir} $0; true");
    assert_eq!(
        run(offsim(["run", "--", "sh", "-c", &child]).arg(&program.path)).stdout,
        ON_SIMULATOR
    );
}

#[test]
fn a_subcommand_s_help_starts_with_its_line_in_the_list() {
    let list = run(&mut offsim(["--help"])).success().stdout;
    for name in ["run", "check", "profile", "report", "cc", "replay", "man"] {
        let help = run(&mut offsim(["help", name])).success().stdout;
        let listed = list.lines().find_map(|line| line.strip_prefix(&format!("  {name} ")));
        assert_eq!(listed.map(str::trim), help.lines().next());
    }
}

#[test]
fn libdir_does_the_job_of_run() {
    let (program, libdir) =
        (Program::build("helpers/where.c", &[]), run(&mut offsim(["libdir"])).success().stdout);
    let direct = |devices| {
        run(plain(&program.path)
            .env("LD_LIBRARY_PATH", libdir.trim())
            .env("OFFSIM_DEVICES", devices))
    };
    let outcome = direct(" 2 ").success();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("apart, 2 devices\n", ""));
    direct("many").stopped_with(&["OFFSIM_DEVICES: `many` is not a number of devices"]);
}

#[test]
fn settings_choose_the_devices() {
    let program = Program::build("helpers/where.c", &[]);
    let with = |options: &[&str], name, value| run(program.under(options).env(name, value));
    assert_eq!(with(&[], "OFFSIM_DEVICES", "").stdout, ON_SIMULATOR);
    assert_eq!(with(&[], "OFFSIM_DEVICES", "7").stdout, "apart, 7 devices\n");
    assert_eq!(with(&["--devices", "1"], "OFFSIM_DEVICES", "bad").stdout, "apart, 1 devices\n");
    assert_eq!(with(&[], "OFFSIM_DEVICES", "0").stdout, "in the host, 0 devices\n");
    assert_eq!(with(&[], "OMP_TARGET_OFFLOAD", "disabled").stdout, "in the host, 0 devices\n");
    with(&["--devices", "0"], "OMP_TARGET_OFFLOAD", "mandatory")
        .stopped_with(&["there is no device"]);
    assert!(
        with(&[], "OFFSIM_LOG", "debug")
            .stderr
            .contains("offsim: debug: carried out a plan device=0")
    );
    assert!(
        with(&[], "OFFSIM_LOG", "loud").stderr.starts_with("offsim: warning: OFFSIM_LOG: `loud`")
    );
    for (outcome, cause) in [
        (
            with(&["--devices", "-1"], "OFFSIM_LOG", ""),
            "`-1` is not a number of devices from 0 to 64",
        ),
        (with(&["--memory", "1,5G"], "OFFSIM_LOG", ""), "`1,5G` is not a size"),
        (with(&[], "OFFSIM_MEMORY", "lots"), "OFFSIM_MEMORY: `lots` is not a size"),
    ] {
        assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(125), ""));
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn the_library_is_unpacked_where_it_is_safe_and_is_repaired() {
    let folder = tempfile::tempdir().unwrap();
    let libdir = |cache: &str| {
        run(offsim(["libdir"])
            .env("XDG_CACHE_HOME", folder.path().join(cache))
            .env("TMPDIR", folder.path()))
    };
    let library = format!("{}/libomptarget.so", libdir("a cache").success().stdout.trim());
    let size = std::fs::metadata(&library).unwrap().len();
    std::fs::write(&library, "cut short").unwrap();
    libdir("a cache").success();
    assert_eq!(std::fs::metadata(&library).unwrap().len(), size);

    let fallback = libdir("with:colon").success().stdout;
    let fallback = std::path::Path::new(fallback.trim()).parent().unwrap();
    assert_eq!(fallback.parent(), Some(folder.path()));
    std::fs::set_permissions(fallback, PermissionsExt::from_mode(0o777)).unwrap();
    let refused = libdir("with:colon");
    assert!(!refused.status.success() && refused.stderr.contains("other users can write there"));
}

#[test]
fn the_compiler_gets_every_argument() {
    assert!(run(&mut offsim(["cc", "--version"])).success().stdout.contains("clang version"));
    assert!(run(&mut offsim(["c++", "--help"])).success().stdout.contains("clang LLVM compiler"));
    let macros = run(&mut offsim(["cc", "-Werror", "-E", "-dM", "-x", "c", "/dev/null"])).success();
    assert!(macros.stdout.contains("_OPENMP"));
    let missing = run(offsim(["cc", "a.c"]).env("OFFSIM_CC", "no-such-clang"));
    assert!(missing.status.code() == Some(127) && missing.stderr.contains("`no-such-clang`"));
}

#[test]
fn doctor_says_what_works_and_what_is_missing() {
    let healthy = run(&mut offsim(["doctor"])).success().stdout;
    assert_eq!(healthy.lines().filter(|line| line.starts_with("ok ")).count(), 7, "{healthy}");
    let bare = run(offsim(["doctor"]).env("PATH", "/nowhere"));
    assert_eq!(bare.status.code(), Some(1));
    assert!(bare.stdout.contains("ok      devices") && bare.stdout.contains("found no `clang-19`"));
}

#[test]
fn a_clang_that_cannot_offload_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let real = run(plain("sh").args(["-c", "command -v clang-19"])).success().stdout;
    symlink("/bin/false", folder.path().join("clang-19")).unwrap();
    symlink(real.trim(), folder.path().join("clang")).unwrap();
    run(offsim(["cc", "--version"]).env("PATH", folder.path())).success();
}

#[test]
fn the_compilers_serve_make_and_cmake() {
    const PROJECT: &str = "cmake_minimum_required(VERSION 3.13)
        project(app C CXX)
        find_package(OpenMP REQUIRED)
        add_library(counter STATIC counter.cpp)
        target_compile_definitions(counter PRIVATE START=1)
        add_executable(app where.c)
        target_link_libraries(app counter OpenMP::OpenMP_C)";
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("CMakeLists.txt"), PROJECT).unwrap();
    for file in ["helpers/where.c", "helpers/counter.cpp", "include/check.h"].map(fixture) {
        std::fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    let script = "make where.o where && cmake -B build && make -C build && ./where && build/app";
    let mut command = offsim(["run", "--", "sh", "-c", script]);
    let path = command.get_program().display().to_string();
    command.env("CC", format!("{path} cc")).env("CXX", format!("{path} c++"));
    let printed = run(command.current_dir(&folder)).success().stdout;
    assert!(printed.ends_with(&ON_SIMULATOR.repeat(2)), "{printed}");
}
