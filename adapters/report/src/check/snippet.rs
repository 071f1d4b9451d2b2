//! One finding as rustc would print it, with excerpts of the source.

use std::collections::BTreeMap;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use offsim_domain::check::{Location, Severity};

use super::finding::Finding;
use super::report::Report;
use crate::process::Process;
use crate::terminal::escape_controls;

/// The most processes that a finding names.
const MAX_PROCESSES: usize = 8;
/// The most callers that are shown of each stack.
const MAX_CALLERS: usize = 6;

/// Renders one of `report`'s findings. A source file that cannot be read only loses its excerpt.
pub(super) fn render(report: &Report, finding: &Finding, renderer: &Renderer) -> String {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(
        level.primary_title(escape_controls(&finding.message)).id(finding.kind.name()),
    );
    let primary = finding.location.iter().map(|place| (place, None));
    let others = finding
        .notes
        .iter()
        .filter_map(|note| Some((note.location.as_ref()?, Some(&note.message))));
    let places: Vec<_> = primary.chain(others).collect();
    let sources: BTreeMap<_, _> =
        places.iter().map(|(place, _)| (&place.file, source_of(&place.file))).collect();

    let (mut files, mut unshown) = (Vec::<(_, _, Vec<_>)>::new(), Vec::new());
    for (place, label) in places {
        let source = sources[&place.file].as_deref();
        let Some((source, span)) =
            source.and_then(|source| Some((source, span_of(source, place)?)))
        else {
            match label {
                Some(label) => unshown.push(format!("{label}: {}:{}", place.file, place.line)),
                None => {
                    group = group.element(
                        Origin::path(escape_controls(&place.file)).line(place.line as usize),
                    );
                }
            }
            continue;
        };
        let kind = if label.is_some() { AnnotationKind::Context } else { AnnotationKind::Primary };
        let annotation = kind.span(span).label(label.map(|label| escape_controls(label)));
        match files.iter_mut().find(|(file, ..)| *file == &place.file) {
            Some((.., annotations)) => annotations.push(annotation),
            None => files.push((&place.file, source, vec![annotation])),
        }
    }
    let snippets = files.into_iter().map(|(file, source, all)| {
        Snippet::source(source).path(escape_controls(file)).annotations(all)
    });
    let placeless = finding
        .notes
        .iter()
        .filter(|note| note.location.is_none())
        .map(|note| note.message.clone());
    let notes = unshown.into_iter().chain(placeless);
    let notes = notes.chain(callers(finding)).chain(occurrence(report, finding));
    let group = group
        .elements(snippets)
        .elements(notes.map(|note| Level::NOTE.message(escape_controls(&note))));
    let help = Some(&finding.help).filter(|help| !help.is_empty());
    renderer.render(&[group.elements(help.map(|help| Level::HELP.message(escape_controls(help))))])
}

/// Names the callers of the access and of the mapping, whose own places the excerpts show.
pub(super) fn callers(finding: &Finding) -> impl Iterator<Item = String> {
    let stacks =
        [(&finding.stack, "called from"), (&finding.mapping_stack, "mapped in a call from")];
    stacks.into_iter().flat_map(|(stack, words)| {
        stack.iter().skip(1).take(MAX_CALLERS).map(move |place| format!("{words} {place}"))
    })
}

/// Says how often a finding was made and where, unless that is obvious.
pub(super) fn occurrence(report: &Report, finding: &Finding) -> Option<String> {
    let mut names: Vec<_> =
        finding.processes.iter().take(MAX_PROCESSES).map(Process::to_string).collect();
    names.extend(
        (finding.processes.len() > names.len())
            .then(|| format!("{} more", finding.processes.len() - names.len())),
    );
    let is_one_of_several =
        report.processes.len() > 1 || finding.processes.iter().any(|it| it.rank.is_some());
    let parts = [
        (finding.count > 1).then(|| format!(" {} times", finding.count)),
        (finding.device > 0).then(|| format!(" on device {}", finding.device)),
        is_one_of_several.then(|| format!(" in {}", names.join(", "))),
    ];
    let parts: String = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("seen{parts}"))
}

pub(super) fn source_of(file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).into())
}

/// `code`, which is a part of a line of `file`, up to any comment after it.
fn without_comment<'a>(code: &'a str, file: &str) -> &'a str {
    let suffix = file.rsplit('.').next().unwrap_or_default();
    let comment = if suffix.starts_with(['f', 'F']) { " !" } else { "//" };
    code.split(comment).next().unwrap_or(code)
}

/// The bytes of `source` to underline: the word at `place`. At a directive, or if `place` has no
/// column, it is the rest of the line.
pub(super) fn span_of(source: &str, place: &Location) -> Option<Range<usize>> {
    let mut lines = source.split_inclusive('\n');
    let before: usize =
        lines.by_ref().take((place.line as usize).checked_sub(1)?).map(str::len).sum();
    let line = lines.next()?.trim_end();
    let column = place
        .column
        .map(|column| (column as usize).saturating_sub(1))
        .filter(|&it| it < line.len());
    let start = line.floor_char_boundary(column.unwrap_or(line.len() - line.trim_start().len()));
    let rest = &line[start..];
    let len = if column.is_none() || line.trim_start().starts_with('#') {
        without_comment(rest, &place.file).trim_end().len()
    } else {
        let word = rest.find(|it: char| !(it.is_alphanumeric() || it == '_')).unwrap_or(rest.len());
        word.max(rest.ceil_char_boundary(1))
    };
    Some(before + start..before + start + len)
}
