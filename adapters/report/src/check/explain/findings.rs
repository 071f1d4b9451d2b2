//! Giving a logged finding its message, its help and its notes.

use std::collections::HashSet;

use offsim_domain::check::{self, Callee, Event, Frame, Kind, Names, Storage};
use offsim_domain::source::{Directive, Location, Verb};

use super::compiler_loads::{Author, author, is_only_copied};
use super::modules::Modules;
use crate::check::finding::{Finding, Note};
use crate::check::logged::{Images, Logged};

/// The findings of a run in the user's terms.
pub(in crate::check) struct Explained {
    pub(in crate::check) findings: Vec<Finding>,
    /// Why the check is incomplete, if a finding was left out that may well be a bug.
    pub(in crate::check) doubt: Option<&'static str>,
}

/// Puts each of the `logged` findings in the user's terms, and drops those that are no bugs.
pub(in crate::check) fn explain_all(logged: Vec<Logged>, images: Images) -> Explained {
    let mut modules = Modules::new(images);
    let mut explained = Explained { findings: Vec::new(), doubt: None };
    let mut standing = Vec::new();
    for mut logged in logged {
        match author(&logged, &mut modules) {
            Author::Program => {
                logged.finding.is_only_copied =
                    is_only_copied(&logged.finding, &mut modules) == Some(true);
                standing.push(logged);
            }
            Author::Compiler => {}
            Author::Unknown => {
                explained.doubt = Some(
                    "unwritten device memory was loaded and then stored, as by `x += 1`; build with \
                     -g, so that this can be told from a correct assignment to a bit-field",
                );
            }
        }
    }
    blame_copies(&mut standing);
    explained.findings = standing.into_iter().map(|it| explain(it, &mut modules)).collect();
    explained
}

/// Makes each copy of unwritten values an error if the program goes on to use those. A use of the copy then has
/// the same cause, and becomes a note.
fn blame_copies(all: &mut Vec<Logged>) {
    let name = |it: &Logged| Names::plain(&it.finding).variable;
    let is_unwritten = |it: &Logged| it.finding.kind == Kind::Uninitialized;
    // The latest comes first, since the use of a copy may be another copy.
    for later in (0..all.len()).rev() {
        let (earlier, [used, ..]) = all.split_at_mut(later) else { continue };
        if !is_unwritten(used) || used.finding.is_only_copied {
            continue;
        }
        let source = used.finding.copied_from.clone().or_else(|| name(used));
        let is_origin = |it: &&mut Logged| it.finding.is_only_copied && name(it) == source;
        for copy in earlier.iter_mut().filter(is_origin) {
            (copy.finding.is_only_copied, copy.use_of_copy) = (false, used.finding.frames.clone());
        }
    }
    let sources: HashSet<_> = all
        .iter()
        .filter(|it| is_unwritten(it) && !it.finding.is_only_copied)
        .filter_map(name)
        .collect();
    all.retain(|it| {
        !is_unwritten(it)
            || it
                .finding
                .copied_from
                .as_ref()
                .is_none_or(|from| !sources.contains(from) || name(it).as_ref() == Some(from))
    });
}

fn explain(
    Logged { finding, count, process, use_of_copy, .. }: Logged,
    modules: &mut Modules,
) -> Finding {
    let module = finding.variable.as_ref().and_then(|it| modules.get(it.module.as_ref()?));
    let mut names =
        module.and_then(|it| it.types.names(&finding)).unwrap_or_else(|| Names::plain(&finding));
    if let Some(Callee::Function(function)) = &finding.callee {
        names.callee = modules.function(function);
    }
    names.variable = names.variable.or_else(|| name_of_storage(&finding, modules));
    let (mut stack, mapping_stack) =
        (modules.stack(&finding.frames), modules.stack(&finding.mapping_stack));
    if let Some(access) = stack.first_mut()
        && let Some(line) = line_of_statement(&finding, access, modules)
    {
        (access.line, access.column) = (line, None);
    }
    let mut notes = related_places(&finding, modules);
    // If there is no access, or it has no line, the nearest directive stands in.
    let stand_in = notes.iter().position(|it| it.location.is_some()).filter(|_| stack.is_empty());
    let location = stack.first().cloned().or_else(|| notes.remove(stand_in?).location);

    if let Some(frame) = finding.frames.first().filter(|_| stack.is_empty()) {
        let function =
            modules.function(frame).map(|name| format!(" in `{name}`")).unwrap_or_default();
        notes.push(Note {
            message: format!("the access is at {:#x}{function}, which has no line", frame.address),
            location: None,
        });
    }
    notes.extend(note_on_null(&finding, &names));
    if location.is_none() {
        notes.push(Note {
            message: "build with -g, and do not strip, to see variables and lines".into(),
            location: None,
        });
    }
    notes.extend(note_on_call(&use_of_copy, "its copy is used here", modules));
    if finding.is_only_copied {
        let message = "nothing was seen to use the copy, so this may be harmless".into();
        notes.push(Note { message, location: None });
    }
    Finding {
        item: finding.clause_item(&names),
        variables: Vec::new(),
        history: finding.history.iter().map(|event| note_on_event(event, modules)).collect(),
        kind: finding.kind,
        severity: finding.severity(),
        message: finding.message(&names),
        help: finding.help(&names),
        variable: names.variable.or(names.callee),
        element: names.element.filter(|_| finding.touch.is_some()),
        location,
        notes,
        stack,
        mapping_stack,
        count,
        device: finding.device,
        processes: vec![process],
    }
}

/// The name of the data of a race, if only the debug information has that.
fn name_of_storage(finding: &check::Finding, modules: &mut Modules) -> Option<String> {
    match &finding.race()?.storage {
        Storage::Global(global) => modules.function(global),
        // The access may be in a function that the region has called.
        Storage::Shared(offset) => finding
            .frames
            .iter()
            .find_map(|it| modules.get(&it.module)?.shared_variable(it.address, *offset)),
        Storage::Buffer | Storage::Local(_) | Storage::Unknown => None,
    }
}

/// A better line for a kernel's `access`, if GCC has given it one that is not in the region.
fn line_of_statement(
    finding: &check::Finding,
    access: &Location,
    modules: &mut Modules,
) -> Option<u32> {
    let directive = finding.during.as_ref()?.location.as_ref()?;
    // The vectoriser gives a loop's accesses the directive's line, but that follows no pointer itself.
    let is_vectorised = access.line == directive.line
        && matches!(finding.kind, Kind::HostAccess | Kind::OutOfBounds | Kind::UseAfterUnmap);
    // An optimised load from a common block has the line on which its procedure starts.
    let is_misplaced = access.line < directive.line && access.function == directive.function;
    let frame = finding.frames.first().filter(|_| is_vectorised || is_misplaced)?;
    modules.get(&frame.module)?.line_within_region(frame.address, directive.line)
}

/// The other places that have a part in a finding, the nearest to it first.
fn related_places(finding: &check::Finding, modules: &mut Modules) -> Vec<Note> {
    let in_region = format!("in this {}", finding.model().region());
    let during = match (finding.touch, finding.during.as_ref().map(|it| it.verb)) {
        _ if finding.kind == Kind::FreedWhileMapped => "its mapping is used here",
        (_, Some(Verb::Target)) if !finding.frames.is_empty() => &in_region,
        (Some(_), Some(Verb::Target)) => &in_region,
        (_, Some(Verb::Offload)) => "in this offload",
        _ => "in this directive",
    };
    let mapped =
        if finding.kind == Kind::PartialOverlap { "first mapped here" } else { "mapped here" };
    let changed = if finding.kernels.len() == 1 {
        "changed by this kernel"
    } else {
        "perhaps changed by this kernel"
    };
    let is_allocated = finding.mapped.as_ref().is_some_and(|it| it.verb == Verb::Routine);
    let allocation = if is_allocated { &finding.mapping_stack[..] } else { &[] };
    let calls = [
        (allocation, "allocated here"),
        (&finding.routine_write, "changed by this call"),
        (&finding.host_write, "the host began to change it here"),
    ];
    let calls: Vec<_> =
        calls.into_iter().filter_map(|it| note_on_call(it.0, it.1, modules)).collect();
    let directives = [
        (finding.during.as_slice(), during),
        (finding.unmatched.as_slice(), "mapped again here, with no matching exit"),
        (finding.mapped.as_slice(), mapped),
        (finding.released.as_slice(), "unmapped here"),
        (&finding.kernels, changed),
    ];
    let directives =
        directives.into_iter().flat_map(|(all, words)| all.iter().zip(std::iter::repeat(words)));
    let earlier = notes_on_earlier(finding, modules);
    let mut notes: Vec<_> = directives
        .filter_map(|(it, words)| note_on_directive(it, words, modules))
        .chain(calls)
        .collect();
    // The first note may have to stand in for the finding's own place, which is the later use's.
    let own = usize::from(finding.frames.is_empty()).min(notes.len());
    notes.splice(own..own, earlier);

    let mut merged = Vec::<Note>::new();
    for note in notes {
        match merged.iter_mut().find(|it| it.location.is_some() && it.location == note.location) {
            Some(earlier) => earlier.message = format!("{}; {}", earlier.message, note.message),
            None => merged.push(note),
        }
    }
    merged
}

/// The places of the earlier of two uses that nothing orders.
fn notes_on_earlier(finding: &check::Finding, modules: &mut Modules) -> Vec<Note> {
    let Some(conflict) = &finding.conflict else { return Vec::new() };
    let words = conflict.earlier.note();
    let access = note_on_call(&conflict.earlier_frames, words, modules);
    let words = if access.is_some() { "the earlier kernel" } else { words };
    let directive =
        conflict.earlier_directive.as_ref().and_then(|it| note_on_directive(it, words, modules));
    access.into_iter().chain(directive).collect()
}

/// Says that the kernel's pointer was null, which a debugger would show, and what else it may have been.
fn note_on_null(finding: &check::Finding, names: &Names) -> Option<Note> {
    let pointer =
        names.variable.as_ref().map_or_else(|| "a pointer".into(), |it| format!("`{it}`"));
    let others = match finding.other_nulls.as_deref()? {
        [] => String::new(),
        others => format!("; the access may instead be through {}", others.join(" or ")),
    };
    let message = format!("the kernel got null for {pointer}, whose target is not mapped{others}");
    Some(Note { message, location: None })
}

fn note_on_directive(directive: &Directive, words: &str, modules: &Modules) -> Option<Note> {
    match directive.location.as_ref()? {
        place if !place.file.is_empty() => {
            Some(Note { message: words.into(), location: Some(modules.complete(place)) })
        }
        Location { line, function, .. } => {
            let message = format!("{words}, at line {line} in `{}`", function.as_ref()?);
            Some(Note { message, location: None })
        }
    }
}

fn note_on_event(event: &Event, modules: &mut Modules) -> Note {
    let words = event.deed.words();
    let of_directive =
        event.directive.as_ref().and_then(|it| note_on_directive(it, words, modules));
    let note = of_directive.or_else(|| note_on_call(event.frame.as_slice(), words, modules));
    note.unwrap_or_else(|| Note { message: words.into(), location: None })
}

fn note_on_call(stack: &[Frame], words: &str, modules: &mut Modules) -> Option<Note> {
    let place = modules.stack(stack).into_iter().next()?;
    Some(Note { message: words.into(), location: Some(place) })
}
