//! The cases of `runtime.cpp`, each on every backend.

use std::sync::LazyLock;

use offsim_tests::{Outcome, offsim, run, socket_libdir};

use crate::BACKENDS;
use crate::build::{LIBDIR, On, Pair};

static PAIR: LazyLock<Pair> =
    LazyLock::new(|| Pair::new("intel/runtime.cpp", &["-L", &LIBDIR], &[]));

/// Asserts the exit status, the output, and that the messages have these words in this order.
#[track_caller]
fn assert_ends(
    Outcome { status, stdout, stderr }: Outcome,
    code: i32,
    output: &str,
    words: &[&str],
) {
    assert_eq!((status.code(), &*stdout), (Some(code), output), "{stderr}");
    assert_eq!(stderr.is_empty(), words.is_empty(), "{stderr}");
    let mut rest = &*stderr;
    for word in words {
        rest = rest.split_once(word).unwrap_or_else(|| panic!("no {word:?} in:\n{stderr}")).1;
    }
}

macro_rules! cases {
    ($($test:ident: $case:literal $(with $name:ident = $value:literal)? => $code:literal, $output:literal, $words:expr;)*) => {$(
        #[test]
        fn $test() {
            for on in BACKENDS {
                let outcome = run(PAIR.case(on, $case)$(.env(stringify!($name), $value))?.env("LC_ALL", "C"));
                assert_ends(outcome, $code, $output, &$words);
            }
        }
    )*};
}

cases! {
    the_status_block_has_the_device_and_the_bytes: "status" => 0, "ok\n", [];
    each_side_knows_which_it_is: "identity" => 0, "ok\n", [];
    openmp_routines_act_on_the_device: "routines" => 0, "ok\n", [];
    device_memory_is_associated_and_copied: "associations" => 0, "ok\n", [];
    a_task_is_told_of_its_end: "task-callback" => 0, "ok\n", [];
    a_stream_chooses_its_device: "streams" => 0, "ok\n", ["was destroyed"];
    offloads_reserve_their_card: "reservation" with OFFLOAD_ENABLE_ORSL = "1" => 0, "ok\n", [];
    a_debugger_is_told_of_the_sink: "debugger" => 0, "loaded 1 sink\nunloaded\nok\n", [];
    the_trace_names_the_place: "trace" => 0,
        "HOST:  offload 0, a kernel on device 0 at program.c:12: done\nok\n", [];
    output_keeps_its_order: "output" => 0, "before kernel after\nok\n", [];
    shutting_down_waits_for_offloads: "shutdown" => 0, "sink's exit handler\nok\n", [];
    an_offload_that_exit_cuts_off_is_no_failure: "exit-while-running" => 0, "", [];

    with_no_device_only_a_bare_mandatory_offload_exits: "no-device" with OFFLOAD_DEVICES = "none"
        => 1, "so far so good\n", ["error: no device is available", "program.c:12"];
    a_mandatory_offload_names_its_variable_and_exits: "mandatory"
        => 1, "traceback 5\n", ["error: `samples`", "not mapped", "program.c:12"];
    an_optional_offload_needs_no_status_block: "optional"
        => 0, "ok\n", ["warning: variable 0", "was killed (signal 9)"];
    a_death_in_a_signalled_offload_ends_the_program: "death" => 1, "", ["error: ", "was killed (signal 9)"];
    a_death_reaches_every_status_block: "death-with-status" => 0, "ok\n", ["was killed (signal 9)"];
    a_full_device_has_its_own_result: "out-of-memory" => 0, "ok\n", ["out of memory"];
    the_sink_refuses_another_kind: "mismatch" => 0, "ok\n", ["c_data_ptr on the host, and c_data here"];
    bad_descriptors_are_refused_with_their_cause: "bad-descriptors" => 0, "ok\n", [
        "list of variables is null", "length is negative", "name is null", "no entry `absent`",
        "not the number of a kind", "null pointer", "-1 is negative", "stride of zero",
        "32 dimensions", "dope vector is null", "extended type is null", "handle is null",
    ];
    a_value_that_no_message_can_hold_is_refused: "huge-values" => 0, "ok\n", ["64 KiB", "4 GiB"];
    bad_tables_are_refused_with_their_cause: "bad-tables"
        => 0, "ok\n", ["table of functions is refused: it is null", "`lost`", "address is null"];
    bad_images_are_refused_with_their_cause: "bad-images"
        => 0, "ok\n", ["it is null", "no 64-bit ELF", "size is -1", "cut short", "has one already"];
}

#[test]
fn the_simulator_injects_the_faults_of_its_variables() {
    let with = |variable, case| run(PAIR.case(On::Simulator, case).env(variable, "1"));
    assert_ends(with("OFFSIM_REORDER", "missing-wait"), 0, "7 8 ok\n", &[]);
    assert_ends(with("OFFSIM_LOSE_DEVICE", "output"), 1, "before ", &["was lost at launch 1"]);
}

#[test]
fn without_libcoi_that_backend_has_no_device() {
    let outcome = run(PAIR.case(On::Simulator, "no-device").env("OFFSIM_BACKEND", " COI "));
    assert_ends(outcome, 1, "so far so good\n", &["error: no device is available"]);
}

#[test]
fn an_unknown_backend_is_named() {
    let outcome = run(PAIR.case(On::Simulator, "output").env("OFFSIM_BACKEND", "gpu"));
    assert_ends(outcome, 1, "before ", &["error: OFFSIM_BACKEND: `gpu`", "sim, coi"]);
}

#[test]
fn mapping_bugs_are_found_in_this_dialect_too() {
    let Pair { host, sink } = &*PAIR;
    let checked = run(offsim(["check", "--"]).args([&host.path, &sink.path]).arg("bugs"));
    let findings = [
        "error[out-of-bounds]: the kernel wrote to byte ",
        "of `samples`",
        "program.c:12",
        "error[host-access]: the kernel wrote to `samples`",
        "warning[leak]: `samples`",
        "free_if(1)",
    ];
    assert_ends(checked, 66, "ok\n", &findings);
}

#[test]
fn a_profile_has_the_statements_line_and_the_bytes_of_its_status_block() {
    for on in BACKENDS {
        let (case, mut command) = (PAIR.case(on, "status"), offsim(["profile", "--", "env"]));
        if on == On::Socket {
            command.env("OFFSIM_RUNTIME_DIR", socket_libdir());
        }
        let settings = case.get_envs().filter_map(|(name, value)| Some((name, value?)));
        command
            .args(settings.map(|(name, value)| format!("{}={}", name.display(), value.display())));
        let table = run(command.arg(case.get_program()).args(case.get_args())).success().stderr;
        let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
        assert_eq!(row[..3], ["program.c:12", "offload", "1"], "{table}");
        assert_eq!(row[5..10], ["40", "B", "32", "B", "1"], "{table}");
    }
}
