//! What users get wrong, and what they are told.

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::LazyLock;

use offsim_tests::{Outcome, Program, finish, fixture, members_of, offsim, run, start};
use rustix::process::{Pid, Signal, getuid, kill_process};

const SOURCE: &str = "helpers/mistakes.c";

fn make(program: &Program, mistake: &str) -> Outcome {
    let memory = if mistake == "map-large-hole" { "32MiB" } else { "1MiB" };
    let outcome = run(program.under(&["--memory", memory]).arg(mistake));
    for pid in outcome.stdout.lines().next().unwrap().split(' ') {
        let marker = format!("/dev/shm/__KMP_REGISTERED_LIB_{pid}_{}", getuid().as_raw());
        let is_left = std::fs::remove_file(&marker).is_ok();
        assert!(!is_left || mistake == "plain-crash", "{mistake} left {marker}");
    }
    outcome
}

/// The number of the line that has the mistake's name as its comment.
fn line_of(mistake: &str) -> usize {
    static TEXT: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string(fixture(SOURCE)).unwrap());
    1 + TEXT.lines().position(|line| line.ends_with(&format!("// {mistake}"))).unwrap()
}

#[test]
fn a_failed_construct_names_its_cause_and_its_line() {
    let program = Program::build(SOURCE, &["-g", "-w"]);
    for (mistake, cause) in [
        ("write-host-stack", "the kernel wrote to host address 0x7"),
        ("read-host-from-team", "the kernel read host address 0x"),
        ("beside-another", "the kernel read host address 0x"),
        ("null", "the kernel wrote to invalid address 0x0\n"),
        ("exit", "the kernel exited with status 0"),
        ("quick-exit", "the kernel exited with status 7"),
        ("assert", "the kernel aborted"),
        ("trap", "the kernel crashed on an illegal instruction or a trap"),
        ("stack-overflow", "the kernel overflowed its stack"),
        ("killed", "the kernel was killed (signal 9)"),
        ("map-device-pointer", "the host read device address"),
        ("map-read-only", "the host wrote to invalid address"),
        ("map-large-hole", "the host read invalid address"),
        ("unknown-device", "there is no device 9: the number of devices is 4"),
        ("negative-length", "`heap[0:argc - 3]`: the length -4 is negative"),
        ("overflow", "`last[0:64]`: a size of 64 bytes at 0xfffffffffffffff8 overflows"),
        ("null-section", "`null[0:4]`: the range of 16 bytes at 0x0 lies behind a null pointer"),
        ("full", "`heap[0:1 << 18]`: the device is out of memory: 1048576 bytes are needed"),
        ("strided-member", "`s.m[0:2:2][0:2:2]`: clang does not say where this section"),
        ("overlap", "partly overlaps the mapping of 200 bytes"),
        ("absent", "`local`: the range of 16 bytes"),
    ] {
        make(&program, mistake)
            .stopped_with(&[cause, &format!("mistakes.c:{}:", line_of(mistake))]);
    }
    assert!(make(&program, "null").stdout.ends_with("last words\n"));
}

#[test]
fn without_debug_information_the_region_is_still_named() {
    let place = format!("in the target region at line {} in `main`", line_of("write-host-stack"));
    make(&Program::build(SOURCE, &["-O2", "-w"]), "write-host-stack").stopped_with(&[&place]);
}

#[test]
fn the_hosts_own_mistakes_are_told_apart() {
    let program = Program::build(SOURCE, &["-g", "-w"]);
    make(&program, "write-device").stopped_with(&[
        "the host wrote to device address",
        "belongs to device 1",
        "mistakes+0x",
    ]);
    make(&program, "read-kernel-allocation").stopped_with(&["the host read device address"]);
    make(&program, "swapped-sides").stopped_with(&["device address", "in omp_target_memcpy"]);
    let forked = run(program.under(&[]).arg("forked"));
    forked.stopped_with(&[
        "a forked child cannot use it",
        &format!("mistakes.c:{}:", line_of("forked")),
    ]);
    let crash = make(&program, "plain-crash");
    assert_eq!((crash.status.signal(), crash.stderr.as_str()), (Some(Signal::SEGV.as_raw()), ""));
}

#[test]
fn a_failed_routine_warns_and_the_program_goes_on() {
    let outcome = make(&Program::build(SOURCE, &["-w"]), "routines").success();
    let warnings: Vec<_> =
        outcome.stderr.lines().filter(|line| line.starts_with("offsim: warning: ")).collect();
    let causes = [
        "omp_target_alloc failed: the device is out of memory",
        "omp_target_alloc failed: the device is out of memory",
        "omp_target_alloc failed: there is no device 9",
        "is not device memory",
        "overflows the address space",
        "runs past the end of its allocation of 1024000 bytes",
        "omp_target_memcpy_rect failed: the section's size overflows",
        "omp_target_disassociate_ptr failed: no explicit association",
        "was freed already",
    ];
    assert_eq!(warnings.len(), causes.len(), "{}", outcome.stderr);
    for (warning, cause) in warnings.iter().zip(causes) {
        assert!(warning.contains(cause), "{warning}");
    }
}

#[test]
fn a_malformed_image_is_refused_with_its_cause() {
    let program = Program::build("helpers/bad-image.c", &["-D_GNU_SOURCE", "-w"]);
    for intact in ["intact", "container"] {
        run(program.under(&[]).arg(intact)).success();
    }
    for (damage, cause) in [
        ("short-container", "its container is truncated"),
        ("garbage", "it is not an ELF file"),
        ("short-header", "it is malformed"),
        ("truncated", "it is truncated"),
        ("gpu", "it is built for another processor; build with -fopenmp-targets="),
        ("missing-library", "Xibc.so.6"),
    ] {
        run(program.under(&[]).arg(damage))
            .stopped_with(&["the device cannot load the image: ", cause]);
    }
}

#[test]
fn too_little_address_space_is_said_at_once() {
    let program = Program::build("helpers/where.c", &[]);
    let limited = |memory| {
        let script = ["run", "--memory", memory, "--", "sh", "-c", "ulimit -v 4000000 && exec $0"];
        run(offsim(script).arg(&program.path))
    };
    limited("16G").stopped_with(&["of address space", "OFFSIM_MEMORY"]);
    limited("256M").success();
}

#[test]
fn a_host_pointer_faults_even_with_randomisation_off() {
    let program = Program::build(SOURCE, &["-w"]);
    let outcome =
        run(offsim(["run", "--", "setarch", "-R"]).arg(&program.path).arg("write-host-stack"));
    outcome.stopped_with(&["the kernel wrote to host address"]);
}

/// Starts a program whose kernel never returns, and kills the process with this name.
fn kill_during_kernel(victim: &str) -> Outcome {
    let program = Program::build("helpers/where.c", &[]);
    let mut host: Child = start(program.under(&[]).arg("wait"));
    BufReader::new(host.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let processes = members_of(Pid::from_child(&host));
    kill_process(processes.iter().find(|(_, name)| name == victim).unwrap().0, Signal::KILL)
        .unwrap();
    let marker = format!("/dev/shm/__KMP_REGISTERED_LIB_{}_{}", host.id(), getuid().as_raw());
    let outcome = finish(host, "");
    // The host's own libomp leaves this when it is killed, with or without us.
    let _ = std::fs::remove_file(marker);
    outcome
}

#[test]
fn each_process_notices_the_death_of_another() {
    kill_during_kernel("offsim-device").stopped_with(&["the kernel was killed"]);
    kill_during_kernel("offsim-monitor").stopped_with(&["ended for an unknown reason"]);
    assert_eq!(kill_during_kernel("where").status.signal(), Some(Signal::KILL.as_raw()));
}
