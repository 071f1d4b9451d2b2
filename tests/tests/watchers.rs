//! What an OMPT tool, `LIBOMPTARGET_INFO` and `LIBOMPTARGET_PROFILE` are told.

#![allow(clippy::unwrap_used)]

use offsim_tests::{Program, run};
use serde_json::Value;

const SOURCE: &str = "helpers/watched.c";

/// `text` with every address as `@`, and places by the file's name alone.
fn masked(text: &str) -> String {
    let word = |word: &str| match word.rsplit_once('/') {
        _ if word.starts_with("0x") => "@".into(),
        _ if word.starts_with("__omp_offloading_") => "KERNEL".into(),
        Some((_, file)) => file.to_owned(),
        None => word.to_owned(),
    };
    text.lines()
        .map(|line| line.split(' ').map(word).collect::<Vec<_>>().join(" ") + "\n")
        .collect()
}

#[test]
fn a_tool_hears_of_each_step_and_of_the_end_before_its_own() {
    let program = Program::build(SOURCE, &["-DTOOL", "-D_GNU_SOURCE", "-w"]);
    let expected = "component 1\ninitialize 1\ntarget 2\ndata 1: 16 from 4 to 1\ndata 2: 16 from 4 to 1\n\
        target 1\ntarget 3\ndata 3: 16 from 1 to 4\ndata 4: 0 from 1 to -1\n\
        target 4\ndata 3: 4 from 1 to 4\nfinalize 1\nstop\n";
    assert_eq!(run(&mut program.under(&[])).success().stdout, expected);
}

#[test]
fn each_bit_of_the_info_level_has_its_lines() {
    let program = Program::build(SOURCE, &["-g"]);
    let info = |level| {
        let printed = run(program.under(&[]).env("LIBOMPTARGET_INFO", level)).success().stderr;
        masked(&printed.replace("offsim: info: device 1: ", ""))
    };
    assert!(info("1").starts_with(
        "`target enter data` at watched.c:59:1 in `main` begins\n  tofrom: `a`, 16 bytes at @\n"
    ));
    let a = "16 bytes at @ on the host, @ on the device, references:";
    assert_eq!(
        info("2"),
        format!("reusing `a[1:2]`: {a} 2, held: 0\nreusing `a[1:2]`: {a} 1, held: 0\n")
    );
    assert!(info("4").contains(&format!("in `main`, 2 mappings\n  `global`: 4 bytes at @ on the host, @ on the device, references: permanent, held: 0\n  `a`: {a} 1, held: 0\n")));
    assert_eq!(info("8"), format!("mapping `a`: {a} 1, held: 0\nunmapping `a`: {a} 0, held: 0\n"));
    assert_eq!(info("0x10"), "launching KERNEL with teams: 2, thread limit: any\n");
    assert_eq!(
        info(" 32 "),
        "copying 16 bytes of `a` from host @ to device @\ncopying 16 bytes of `a` from device @ to host @\n"
    );
    assert_eq!(
        info("64"),
        "`stray` has no counterpart on the device, at watched.c:61:1 in `main`\n"
    );
    assert_eq!(info("-1"), info("127"));
    assert!(
        info("all").starts_with("offsim: warning: LIBOMPTARGET_INFO: `all` is not a set of bits")
    );
}

#[test]
fn a_program_can_print_its_device_and_its_mappings() {
    let program = Program::build(SOURCE, &["-g"]);
    let printed = masked(&run(program.under(&["--memory", "1M"]).arg("print")).success().stdout);
    assert!(printed.starts_with("device 1: simulated x86-64 device\n  memory:  1048576 bytes\n"));
    assert!(
        printed.contains("device 1: 2 mappings\n  `global`: ")
            && printed.contains("\n  `a`: 16 bytes")
    );
}

#[test]
fn the_profile_has_long_spans_and_all_totals() {
    let (program, folder) = (Program::build(SOURCE, &["-g"]), tempfile::tempdir().unwrap());
    let file = folder.path().join("a \"trace\".json");
    let events = |granularity| {
        let mut command = program.under(&[]);
        command
            .env("LIBOMPTARGET_PROFILE", &file)
            .env("LIBOMPTARGET_PROFILE_GRANULARITY", granularity);
        run(&mut command).success();
        let trace: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        trace["traceEvents"].as_array().unwrap().clone()
    };
    let all = events("0");
    let named = |name: &str| &all.iter().find(|event| event["name"] == name).unwrap()["args"];
    assert_eq!(
        (&named("copy to device")["name"], &named("copy to device")["bytes"]),
        (&"a".into(), &16.into())
    );
    assert!(named("target")["place"].as_str().unwrap().contains("watched.c:61:1"));
    assert_eq!(named("Total copy to host")["count"], 2);
    assert!(
        events("3600000000")
            .iter()
            .all(|event| event["name"].as_str().unwrap().starts_with("Total "))
    );

    let refused = run(program.under(&[]).env("LIBOMPTARGET_PROFILE", folder.path())).success();
    assert!(refused.stderr.contains("LIBOMPTARGET_PROFILE: cannot write"));
}
