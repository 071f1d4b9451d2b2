//! Hard surroundings, sudden deaths and wild kernels.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use offsim_domain::SplitMix64;
use offsim_tests::{Program, eventually, finish, members_of, plain, run, start};
use rustix::process::{Pid, Signal, getuid, kill_process, kill_process_group};

static ROUNDS: LazyLock<Program> = LazyLock::new(|| Program::build("helpers/rounds.c", &["-O2"]));
static PROCESSES: LazyLock<Program> = LazyLock::new(|| Program::build("helpers/processes.c", &[]));

/// `command`, with its settings, at the end of the command line `prefix`.
fn behind(prefix: &[&str], command: &Command) -> Command {
    let mut outer = plain(prefix[0]);
    outer.args(&prefix[1..]).arg(command.get_program()).args(command.get_args());
    outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

/// The first `count` cores that this process may use, as a list for `taskset`.
fn cores(count: usize) -> String {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cores = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    cores.take(count).map(|core| core.to_string()).collect::<Vec<_>>().join(",")
}

/// Starts `processes.c`, and returns once it has said that it does `what`.
fn start_doing(what: &str) -> Child {
    // Tests that a shell runs in the background inherit an ignored Ctrl-C.
    let mut host = start(behind(&["env", "--default-signal=INT"], &PROCESSES.under(&[])).arg(what));
    BufReader::new(host.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    host
}

fn device_of(host: &Child) -> Pid {
    members_of(Pid::from_child(host)).iter().find(|(_, name)| name == "offsim-device").unwrap().0
}

/// The files that libomp makes for a process, and removes only at a normal exit.
fn markers(pid: impl std::fmt::Display) -> [PathBuf; 2] {
    let name = format!("__KMP_REGISTERED_LIB_{pid}_{}", getuid().as_raw());
    ["/dev/shm", "/tmp"].map(|folder| PathBuf::from(folder).join(&name))
}

/// A host that is killed leaves its own, with or without us.
fn remove_marker_of_host(pid: u32) {
    for marker in markers(pid) {
        let _ = std::fs::remove_file(marker);
    }
}

#[test]
fn it_works_without_randomisation_on_one_core_and_with_little_address_space() {
    let limited = ["sh", "-c", "ulimit -v 4000000 && ulimit -n 16 && exec \"$@\"", "sh"];
    for prefix in [&["setarch", "-R"][..], &["taskset", "-c", &cores(1)], &limited] {
        let outcome = run(&mut behind(prefix, ROUNDS.under(&["--memory", "64M"]).arg("2000")));
        assert_eq!(outcome.success().stderr, "");
    }
}

#[test]
fn it_works_with_a_tiny_dev_shm_and_a_read_only_home() {
    let home = tempfile::tempdir().unwrap();
    let script = "mount -t tmpfs -o size=16k tmpfs /dev/shm && mount -t tmpfs -o ro tmpfs ~ && \
                  \"$@\" && ls -A /dev/shm";
    let container = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"];
    let temporary = tempfile::tempdir().unwrap();
    let mut command = behind(&container, ROUNDS.under(&[]).arg("100"));
    command.env_remove("XDG_CACHE_HOME").env("HOME", home.path()).env("TMPDIR", temporary.path());
    assert_eq!(run(&mut command).success().stdout, "done\n");
}

#[test]
fn sixteen_copies_share_two_cores() {
    let on_two_cores = ["taskset", "-c", &cores(2)];
    let copies =
        [(); 16].map(|()| start(&mut behind(&on_two_cores, ROUNDS.under(&[]).arg("2000"))));
    for copy in copies {
        assert_eq!(finish(copy, "").success().stdout, "done\n");
    }
}

#[test]
fn an_idle_device_is_never_scheduled() {
    let host = start_doing("idle");
    let device = device_of(&host);
    // Each thread's state, and how often it has left a core.
    let activity = || -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{device}/task")).unwrap();
        let status = threads.map(|it| std::fs::read_to_string(it.unwrap().path().join("status")));
        let status: String = status.map(Result::unwrap).collect();
        let is_telling = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
        status.lines().filter(is_telling).map(str::to_owned).collect()
    };
    eventually("the device sleeps", || !activity().concat().contains("running"));
    let before = activity();
    // Longer than the host leaves between two looks at its device.
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(before, activity());
    finish(host, "\n").success();
}

#[test]
fn an_idle_device_gives_its_pooled_pages_back() {
    let host = start_doing("idle-after-much");
    let status = format!("/proc/{}/status", device_of(&host));
    let shared_kib = || -> u64 {
        let status = std::fs::read_to_string(&status).unwrap();
        let (_, rest) = status.split_once("RssShmem:").unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    };
    eventually("the pages go back", || shared_kib() < 1024);
    finish(host, "\n").success();
}

#[test]
fn ctrl_c_ends_the_program_and_its_device() {
    for what in ["idle", "busy"] {
        let host = start_doing(what);
        let pid = host.id();
        kill_process_group(Pid::from_child(&host), Signal::INT).unwrap();
        let outcome = finish(host, "");
        remove_marker_of_host(pid);
        assert_eq!((outcome.status.signal(), &*outcome.stderr), (Some(Signal::INT.as_raw()), ""));
    }
}

#[test]
fn fork_and_exec_behave_as_without_a_device() {
    run(PROCESSES.under(&[]).arg("fork-exec")).success();
    let inherited =
        |devices| run(PROCESSES.under(&["--devices", devices]).arg("signals")).success();
    assert_eq!(inherited("1").stdout, inherited("0").stdout);

    let host = start_doing("exec");
    let devices =
        || members_of(Pid::from_child(&host)).into_iter().filter(|it| it.1 == "offsim-device");
    eventually("only the new program's device is left", || devices().count() == 1);
    finish(host, "\n").success();
}

/// Kills one of a program's processes at a seeded moment of its life, `count` times.
fn kill_at_random(count: u32) {
    let launch = || {
        let mut command = ROUNDS.under(&[]);
        let host = start(command.arg("300"));
        (Pid::from_child(&host), host)
    };
    let life = [(); 3].map(|()| {
        let ((_, host), begun) = (launch(), Instant::now());
        finish(host, "").success();
        begun.elapsed()
    });
    let life = life.into_iter().min().unwrap().as_micros() as u64;
    let (mut random, mut kills) = (SplitMix64::new(1), BTreeMap::<_, u32>::new());
    // If the machine's load drops, most moments come after the program's end for a while.
    for _ in 0..50 * count {
        if kills.values().sum::<u32>() >= count && kills.len() == 3 {
            break;
        }
        let (begun, (group, host)) = (SystemTime::now(), launch());
        std::thread::sleep(Duration::from_micros(random.next_u64() % life));
        let family = family_of(group);
        let role = ["host", "host", "monitor", "device", "device"][random.next_u64() as usize % 5];
        let victims: Vec<_> = family.iter().filter(|(_, its)| *its == role).collect();
        let victim = victims.get(random.next_u64() as usize % victims.len().max(1));
        let has_struck = victim.is_some_and(|(pid, _)| kill_process(*pid, Signal::KILL).is_ok());
        let (pid, outcome) = (host.id(), finish(host, ""));
        remove_marker_of_host(pid);
        match outcome.status.signal().and_then(Signal::from_named_raw) {
            // The victim's work was done. The program has checked each result.
            None => assert_eq!(outcome.success().stdout, "done\n"),
            Some(Signal::KILL) => assert_eq!(role, "host"),
            Some(_) => outcome.stopped_with(&["device"]),
        }
        if has_struck {
            *kills.entry(role).or_default() += 1;
        }
        for marker in family.iter().flat_map(|(pid, _)| markers(pid)) {
            // An earlier process with the same number may have left one.
            let is_new = marker.metadata().is_ok_and(|file| file.modified().unwrap() >= begun);
            assert!(!is_new, "killing the {role} left {}", marker.display());
        }
    }
    println!("{kills:?}");
    assert_eq!(kills.len(), 3, "{kills:?}");
}

/// A host, its monitors and their devices. It is far quicker than a search of all processes.
fn family_of(host: Pid) -> Vec<(Pid, &'static str)> {
    let children = |parent: &Pid| {
        let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten();
        let lists =
            threads.flatten().flat_map(|it| std::fs::read_to_string(it.path().join("children")));
        let list: String = lists.collect();
        list.split_whitespace()
            .filter_map(|pid| Pid::from_raw(pid.parse().ok()?))
            .collect::<Vec<_>>()
    };
    let monitors = children(&host);
    let devices = monitors.iter().flat_map(children).map(|pid| (pid, "device"));
    let monitors = monitors.iter().map(|&pid| (pid, "monitor"));
    [(host, "host")].into_iter().chain(monitors).chain(devices).collect()
}

#[test]
fn a_kill_at_a_random_moment_leaves_nothing() {
    kill_at_random(60);
}

#[test]
#[ignore = "it is part of tests/run --full"]
fn a_thousand_kills_leave_nothing() {
    kill_at_random(1000);
}

fn scribble(cases: &[&[&str]]) {
    let program = Program::build("helpers/scribble.c", &["-O2", "-w"]);
    for arguments in cases {
        let outcome = run(program.under(&["--memory", "1M"]).args(*arguments));
        println!("{arguments:?}: {outcome:?}");
        if outcome.status.success() {
            assert_eq!(outcome.stdout, "scribbled on all\n");
        } else {
            assert_eq!(outcome.status.signal(), Some(Signal::ABORT.as_raw()));
            outcome.stopped_with(&["in the target region"]);
        }
    }
}

#[test]
fn a_scribbling_kernel_neither_crashes_nor_hangs_the_host() {
    scribble(&[&["0", "alone"], &["random"]]);
}

#[test]
#[ignore = "it is part of tests/run --full"]
fn no_pattern_of_scribbles_crashes_or_hangs_the_host() {
    for pattern in
        ["0", "1", "17", "0x100000001", "0xFFFFFFFFFFFFFFFF", "0x3FF0000000000000", "random"]
    {
        scribble(&[&[pattern], &[pattern, "alone"]]);
    }
}

/// Checks that neither process grows between a tenth of the work and its end.
fn endure(offloads: u32, threads: u32) {
    let program = Program::build("helpers/endurance.c", &["-O2"]);
    let outcome =
        run(program.under(&[]).args([offloads, threads].map(|it| it.to_string()))).success();
    println!("KiB, files, threads and mappings of the host and the device:\n{}", outcome.stdout);
    let figures: Vec<u64> =
        outcome.stdout.split_whitespace().map(|it| it.parse().unwrap()).collect();
    let [host, device, last_host, last_device] = figures.as_chunks::<4>().0.try_into().unwrap();
    for (early, late) in [(host, last_host), (device, last_device)] {
        // Measuring touches some pages itself.
        assert!(late[0] <= early[0] + 512 && late[1..] == early[1..], "{early:?} grew to {late:?}");
    }
}

#[test]
fn memory_and_files_stay_flat() {
    endure(50_000, 10_000);
}

#[test]
#[ignore = "it is part of tests/run --full"]
fn memory_and_files_stay_flat_over_ten_million_offloads() {
    endure(10_000_000, 10_000);
}
