//! `offsim fc`, and GCC behind `offsim cc` and `offsim c++`.

#![allow(clippy::unwrap_used)]

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use offsim_tests::{Outcome, fixture, fixtures, offsim, run};
use tempfile::TempDir;

/// Runs `script` in a copy of the sample project, where `$offsim` is the command.
fn in_project(script: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    for file in fixtures("gcc/project") {
        std::fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    let mut command = offsim(["run", "--", "sh", "-ec", script]);
    let path = command.get_program().to_owned();
    run(command.env("offsim", path).current_dir(&folder))
}

/// Asserts that the last command was a check, which found the project's bug.
fn assert_found(outcome: &Outcome) {
    assert_eq!(outcome.status.code(), Some(66), "{}{}", outcome.stdout, outcome.stderr);
    assert!(outcome.stderr.contains("error[stale-host]"), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("field.F90:19"), "{}", outcome.stderr);
}

/// A folder with a `compiler` that says `version` about itself, and otherwise prints its arguments.
fn pretending(version: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("#!/bin/sh\n[ \"$1\" != -v ] || exec echo '{version}' >&2\necho \"$@\"\n");
    // Another thread's child could inherit a file that this process opens, and keep it from running.
    let path = folder.path().join("compiler");
    run(Command::new("sh").args(["-c", r#"printf %s "$0" >"$1""#, &script]).arg(&path)).success();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    folder
}

fn fc(folder: &Path, arguments: &[&str]) -> Outcome {
    run(offsim(["fc"]).args(arguments).env("OFFSIM_FC", folder.join("compiler")))
}

#[test]
fn a_kernel_knows_where_it_is_in_each_language_and_model() {
    let folder = tempfile::tempdir().unwrap();
    for (driver, file) in [("cc", "where.c"), ("c++", "where.c"), ("fc", "where.F90")] {
        for flags in [&[][..], &["-fopenacc"], &["-fopenacc", "--check"]] {
            let mut build = offsim([driver, "-O2", "-Wall", "-Werror"]);
            build.args(flags).arg(fixture("gcc/where").join(file)).current_dir(&folder);
            if flags.is_empty() {
                build.env("OFFSIM_CC", "gcc").env("OFFSIM_CXX", "g++");
            } else {
                build.env_remove("OFFSIM_CC").env_remove("OFFSIM_CXX");
            }
            assert_eq!(run(&mut build).success().stderr, "");
            run(offsim(["run", "--", "./a.out"]).current_dir(&folder)).success();
        }
    }
}

#[test]
fn fc_serves_make() {
    let plain = in_project(r#"make -s FC="$offsim fc"; ./app"#).success();
    assert_eq!((plain.stdout.as_str(), plain.stderr.as_str()), ("0\n", ""));
    assert_found(&in_project(
        r#"make FC="$offsim fc --check" FFLAGS="-g -O3 -flto -pipe -static-libgfortran"
           "$offsim" check -- ./app"#,
    ));
}

#[test]
fn accesses_are_checked_whatever_form_their_calls_have() {
    for flags in
        ["-masm=intel", "-no-pie -fno-pie", "-fno-plt", "-Wa,-mbranches-within-32B-boundaries"]
    {
        assert_found(&in_project(&format!(
            r#""$offsim" fc --check -g -O2 {flags} field.F90 main.F90
               "$offsim" check -- ./a.out"#
        )));
    }
}

#[test]
fn only_a_compiler_s_calls_of_hooks_get_a_test_before_them() {
    let jumps_and_calls = |arguments: &str| {
        let script = format!(
            r#"cat >calls.s <<'END'
call:   call *8(%rax,%rbx,8); call __tsan_read8@PLT
        call __tsan_read8_not_ours
        .intel_syntax noprefix
        call qword ptr [rax + 8]
        call __tsan_write1
        .att_syntax
END
               echo 'asm(".include \"calls.s\"");' >inline.c
               OFFSIM_CC=gcc "$offsim" cc {arguments} -c -o out.o
               objdump -d -j .text --no-show-raw-insn out.o | cut -sf2 | grep -oE '^(je|call)' | head -7 | xargs"#
        );
        in_project(&script).success().stdout
    };
    for arguments in ["--check inline.c", "--check -save-temps inline.c"] {
        assert_eq!(jumps_and_calls(arguments), "call je call call call je call\n");
    }
    for arguments in ["--check calls.s", "--check=races inline.c"] {
        assert!(jumps_and_calls(arguments).starts_with("call call call call call"));
    }
}

#[test]
fn fc_serves_cmake() {
    assert_found(&in_project(
        r#"FC="$offsim fc --check" cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo
           cmake --build build
           "$offsim" check -- build/app"#,
    ));
}

#[test]
fn fc_serves_behind_mpif90_and_in_front_of_it() {
    let fixed = in_project(
        r#"OFFSIM_FC=mpif90.mpich "$offsim" fc --check -DWITH_MPI -DFIXED field.F90 main.F90
           "$offsim" check -- mpirun.mpich -n 2 ./a.out"#,
    );
    assert_eq!(fixed.success().stdout, "10\n10\n");
    assert_found(&in_project(
        r#"MPICH_FC="$offsim fc --check" mpif90.mpich -g -DWITH_MPI field.F90 main.F90
           "$offsim" check -- mpirun.mpich -n 2 ./a.out"#,
    ));
}

#[test]
fn questions_to_the_compiler_are_answered_under_check() {
    let verbose = run(&mut offsim(["fc", "--check", "-v"])).success();
    assert!(verbose.stderr.contains("gcc version"), "{}", verbose.stderr);
    assert!(run(&mut offsim(["fc", "--check", "--version"])).success().stdout.contains("Fortran"));
    let missing = run(offsim(["fc", "a.f90"]).env("PATH", "/nowhere"));
    assert_eq!(missing.status.code(), Some(127));
    assert!(missing.stderr.contains("found no `gfortran`"), "{}", missing.stderr);
}

#[test]
fn each_gfortran_gets_only_the_flags_that_it_knows() {
    for (release, count) in [(14, 0), (15, 2), (16, 4)] {
        let folder = pretending(&format!("gcc version {release}.1.0"));
        let flags = fc(folder.path(), &["-fopenacc"]).success().stdout;
        assert_eq!(flags.matches("-fno-builtin-").count(), count, "{flags}");
        assert!(flags.contains("-foffload=disable") && !flags.contains("-fopenmp"), "{flags}");
    }
}

#[test]
fn flang_is_driven_like_clang_and_refuses_what_it_cannot_do() {
    let folder = pretending("flang version 22.1.0");
    let flags = fc(folder.path(), &["a.f90"]).success().stdout;
    assert!(flags.starts_with("-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu"), "{flags}");
    for (flag, cause) in [("--check", "has no sanitizer"), ("-fopenacc", "is not GCC")] {
        let refused = fc(folder.path(), &[flag, "a.f90"]);
        assert_eq!((refused.status.code(), refused.stdout.as_str()), (Some(125), ""));
        assert!(refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

#[test]
fn doctor_does_not_fail_for_want_of_a_fortran_compiler() {
    let report = run(offsim(["doctor"]).env("OFFSIM_FC", "no-such-compiler")).success().stdout;
    assert!(report.contains("absent  Fortran  found no `no-such-compiler`"), "{report}");
}
