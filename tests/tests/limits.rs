//! Each limit of `docs/reference/limits.md`: what is within it works, and the rest is refused.

#![allow(clippy::unwrap_used)]

use std::sync::LazyLock;

use offsim::Runtime;
use offsim_tests::{Outcome, Program, offsim, run};

static PROGRAM: LazyLock<Program> = LazyLock::new(|| Program::build("helpers/limits.c", &[]));

fn reach(what: &str, count: u32, options: &[&str]) -> Outcome {
    run(PROGRAM.under(options).args([what, &count.to_string()]))
}

#[test]
fn devices() {
    reach("devices", 64, &["--devices", "64"]).success();
    let refused = reach("devices", 65, &["--devices", "65"]);
    assert_eq!(refused.status.code(), Some(125));
    assert!(refused.stderr.contains("`65` is not a number of devices from 0 to 64"));
}

#[test]
fn pipelines() {
    let device = Runtime::new().unwrap().device(0).unwrap();
    // One of the 512 has greeted the device, and serves the offloads that block.
    let mut streams: Vec<_> = (1..512).map(|_| device.stream().unwrap()).collect();
    let refusal = device.stream().unwrap_err().to_string();
    assert_eq!(refusal, "too many pipelines on one device: the limit is 512");
    streams.pop();
    device.stream().unwrap();
}

#[test]
fn arguments_and_mappings() {
    reach("arguments", 1000, &[]).success();
    reach("mappings", 100_000, &[]).success();
    reach("mappings", 100_000, &["--memory", "64k"]).stopped_with(&["out of memory"]);
}

#[test]
fn rank() {
    reach("rank", 31, &[]).success();
    let refused = reach("rank", 32, &[]);
    assert_eq!(refused.status.code(), Some(1));
    assert!(refused.stderr.contains("32") && refused.stderr.contains("31"), "{}", refused.stderr);
}

#[test]
fn mapper_depth() {
    reach("list", 10_000, &[]).success();
    for stack in ["256", "8192"] {
        let script = format!("ulimit -s {stack} && exec $0 ring 3");
        run(offsim(["run", "--", "sh", "-c", &script]).arg(&PROGRAM.path)).stopped_with(&[
            "mappers are nested deeper than",
            "cycle",
            "data region",
        ]);
    }
}
