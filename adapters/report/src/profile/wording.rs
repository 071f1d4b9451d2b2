//! The words for directives, places and waste, which the text, the page and the trace share.

use offsim_domain::profile::WasteKind;
use offsim_domain::source::{Directive, Location, Model, Verb};

pub(super) const NO_OFFLOAD: &str = "the program never offloaded, so there is no profile";
const DATA: [&str; 4] = ["target data", "enter data", "exit data", "data"];

pub(super) fn directive(directive: &Directive) -> &'static str {
    match (directive.verb, directive.model) {
        (Verb::Target, Model::OpenMp) => "target",
        (Verb::Target, Model::OpenAcc) => "compute",
        (Verb::Enter, _) => DATA[1],
        (Verb::Exit, _) => DATA[2],
        (Verb::Update, _) => "update",
        (Verb::Offload, _) => "offload",
        (Verb::Routine, _) => "routines",
    }
}

/// The name for a line that has both directives, of `model`. The two ends of a data region share a line.
pub(super) fn both_directives<'a>(first: &'a str, second: &str, model: Model) -> &'a str {
    if first == second {
        first
    } else if !DATA.contains(&first) || !DATA.contains(&second) {
        "several"
    } else if model == Model::OpenAcc || first == DATA[3] || second == DATA[3] {
        DATA[3]
    } else {
        DATA[0]
    }
}

pub(super) fn place(location: Option<&Location>) -> String {
    match location {
        Some(Location { file, line, .. }) if !file.is_empty() => format!("{file}:{line}"),
        Some(location) => location.to_string(),
        None => "(no line)".into(),
    }
}

pub(super) fn kind(kind: WasteKind) -> &'static str {
    match kind {
        WasteKind::SentAgain => "sent-again",
        WasteKind::FetchedAgain => "fetched-again",
        WasteKind::DeviceRoundTrip => "device-round-trip",
        WasteKind::HostRoundTrip => "host-round-trip",
        WasteKind::AllocationInLoop => "allocation-in-loop",
    }
}

pub(super) fn waste(kind: WasteKind, variables: &[&str]) -> String {
    const MAX_NAMED: usize = 6;
    let [one, several] = match kind {
        WasteKind::SentAgain => {
            ["is", "are"].map(|verb| format!("{verb} sent to the device again, unchanged"))
        }
        WasteKind::FetchedAgain => {
            ["is", "are"].map(|verb| format!("{verb} fetched from the device again, unchanged"))
        }
        WasteKind::DeviceRoundTrip => [
            "comes back from the device just as it went there",
            "come back from the device just as they went there",
        ]
        .map(Into::into),
        WasteKind::HostRoundTrip => [
            "goes back to the device just as it came from there",
            "go back to the device just as they came from there",
        ]
        .map(Into::into),
        WasteKind::AllocationInLoop => {
            ["is", "are"].map(|verb| format!("{verb} allocated and released over and over"))
        }
    };
    match variables.len() {
        0 => format!("some data {one}"),
        1 => format!("`{}` {one}", variables[0]),
        _ => format!("{} {several}", crate::words::names(variables, MAX_NAMED)),
    }
}

/// Says how to avoid the waste, in the terms of the dialect that `directive` belongs to.
pub(super) fn fix(kind: WasteKind, directive: &Directive) -> &'static str {
    use WasteKind::{AllocationInLoop, DeviceRoundTrip, FetchedAgain, HostRoundTrip, SentAgain};
    let is_openacc = directive.model == Model::OpenAcc;
    match (kind, directive.verb) {
        (AllocationInLoop, Verb::Routine) if is_openacc => "allocate it once, before the loop",
        (AllocationInLoop, Verb::Routine) => "call `omp_target_alloc` once, before the loop",
        (_, Verb::Routine) => "copy only when the other side has changed the data",
        (SentAgain, Verb::Offload) => {
            "unless a kernel overwrites it, send it once with `free_if(0)` and then use `nocopy` \
             (in Rust, a `Resident`)"
        }
        (DeviceRoundTrip, Verb::Offload) => {
            "if no kernel ever writes it, make it `in` and not `inout` (in Rust, `input`)"
        }
        (HostRoundTrip, Verb::Offload) => {
            "leave it on the device with `free_if(0)`, and then use `nocopy` (in Rust, a `Resident`)"
        }
        (AllocationInLoop, Verb::Offload) => {
            "allocate it once with `free_if(0)`, and then use `alloc_if(0)` (in Rust, a `Resident`)"
        }
        (FetchedAgain, _) => "fetch it only after a kernel has changed it",
        (SentAgain, Verb::Update) => {
            "unless this undoes a kernel's stores, update it only after the host has changed it"
        }
        (HostRoundTrip, Verb::Update) => "update it only after the host has changed it",
        (DeviceRoundTrip, Verb::Update) => "update it only after a kernel has changed it",
        (SentAgain, _) if is_openacc => {
            "unless a kernel overwrites it, send it once, with `data copyin(…)` around the loop, and \
             without `firstprivate`"
        }
        (DeviceRoundTrip, _) if is_openacc => {
            "if no kernel ever writes it, use `copyin` and not `copy`; or else fetch it once, with a \
             `data` region around the loop"
        }
        (HostRoundTrip, _) if is_openacc => {
            "leave it on the device with a `data` region around both kernels, and use `update self` \
             where the host reads it"
        }
        (AllocationInLoop, _) if is_openacc => {
            "allocate it once, with `data create(…)` around the loop, and move it with `update`; a \
             `firstprivate` array is allocated for each launch even then"
        }
        (SentAgain, _) => {
            "unless a kernel overwrites it, map it once, with `target data map(to: …)` around the \
             loop, and without `always` or `firstprivate`"
        }
        (DeviceRoundTrip, _) => {
            "if no kernel ever writes it, map it `to` and not `tofrom`; or else fetch it once, with \
             `target data` around the loop"
        }
        (HostRoundTrip, _) => {
            "leave it on the device with `target data` around both kernels, and use `target update \
             from` where the host reads it"
        }
        (AllocationInLoop, _) => {
            "allocate it once, with `target data map(alloc: …)` around the loop, and move it with \
             `target update`; a `firstprivate` array is allocated for each launch even then"
        }
    }
}
