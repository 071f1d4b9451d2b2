//! Giving a logged finding its message, its help and its notes.

use offsim_domain::check::{self, Directive, Kind, Location, Names, Severity, Verb};

use super::excuses::is_excused;
use super::modules::Modules;
use crate::check::finding::{Finding, Note};
use crate::check::logged::{Images, Logged};

/// Puts each of the `logged` findings in the user's terms, and drops those that are no bugs.
pub(in crate::check) fn explain_all(logged: Vec<Logged>, images: Images) -> Vec<Finding> {
    let mut modules = Modules::new(images);
    let explain_real = |logged: Logged| {
        (!is_excused(&logged, &mut modules)).then(|| explain(logged, &mut modules))
    };
    logged.into_iter().filter_map(explain_real).collect()
}

fn explain(Logged { finding, count, process, .. }: Logged, modules: &mut Modules) -> Finding {
    let module = finding.variable.as_ref().and_then(|it| modules.get(it.module.as_ref()?));
    let names =
        module.and_then(|it| it.types.names(&finding)).unwrap_or_else(|| Names::plain(&finding));
    let access = modules.locate(&finding.frames);
    let mut notes = related_places(&finding, modules);
    // With no access, or none that has a line, the nearest directive stands in.
    let stand_in =
        notes.iter().position(|note| note.location.is_some()).filter(|_| access.is_none());
    let location = access.clone().or_else(|| notes.remove(stand_in?).location);

    if let Some(frame) = finding.frames.first().filter(|_| access.is_none()) {
        let function =
            modules.function(frame).map(|name| format!(" in `{name}`")).unwrap_or_default();
        notes.push(Note {
            message: format!("the access is at {:#x}{function}, which has no line", frame.address),
            location: None,
        });
    }
    if location.is_none() {
        notes.push(Note {
            message: "build with -g, and do not strip, to see variables and lines".into(),
            location: None,
        });
    }
    Finding {
        kind: finding.kind,
        severity: Severity::of(finding.kind),
        message: finding.message(&names),
        help: finding.fix(&names),
        variable: names.variable,
        element: names.element.filter(|_| finding.touch.is_some()),
        location,
        notes,
        count,
        device: finding.device,
        processes: vec![process],
    }
}

/// The other places that have a part in a finding, the nearest to it first.
fn related_places(finding: &check::Finding, modules: &mut Modules) -> Vec<Note> {
    let note = |words: &str, directive: &Directive, modules: &Modules| match &directive.location {
        Some(place) if !place.file.is_empty() => {
            Note { message: words.into(), location: Some(modules.complete(place)) }
        }
        Some(Location { line, function: Some(function), .. }) => {
            Note { message: format!("{words}, at line {line} in `{function}`"), location: None }
        }
        _ => Note { message: String::new(), location: None },
    };
    let during = match (finding.touch, finding.during.as_ref().map(|it| it.verb)) {
        (Some(_), Some(Verb::Target)) => "in this target region",
        (_, Some(Verb::Offload)) => "in this offload",
        _ => "in this directive",
    };
    let mut notes: Vec<_> = finding.during.iter().map(|it| note(during, it, modules)).collect();
    let mapped =
        if finding.kind == Kind::PartialOverlap { "first mapped here" } else { "mapped here" };
    notes.extend(finding.mapped.iter().map(|it| note(mapped, it, modules)));
    notes.extend(finding.released.iter().map(|it| note("unmapped here", it, modules)));
    let changed = if finding.kernels.len() == 1 {
        "changed by this kernel"
    } else {
        "perhaps changed by this kernel"
    };
    notes.extend(finding.kernels.iter().map(|it| note(changed, it, modules)));
    let store = modules.locate(&finding.host_write);
    notes.extend(
        store.map(|it| Note {
            message: "the host began to change it here".into(),
            location: Some(it),
        }),
    );
    notes.retain(|note| !note.message.is_empty());
    let mut merged = Vec::<Note>::new();
    for note in notes {
        match merged.iter_mut().find(|it| it.location.is_some() && it.location == note.location) {
            Some(earlier) => earlier.message = format!("{}; {}", earlier.message, note.message),
            None => merged.push(note),
        }
    }
    merged
}
