//! A profile's tables, as cells of text.

use std::cmp::Reverse;

use super::figures::{Profile, Row, Sums};
use super::units::{bytes, count, time};
use super::wording;
use crate::page::Paths;

/// The number of leading columns that have words. The other columns have numbers.
pub(super) const WORDS: usize = 2;

/// Rows of cells. The first row is the heading.
pub(super) type Table = Vec<Vec<String>>;

/// A row for each line of the source, and the total last.
pub(super) fn by_line(profile: &Profile) -> Table {
    of_rows(profile, profile.rows.iter().map(|row| (wording::place(row.location.as_ref()), row)))
}

/// The same rows, the dearest first, and each with the short path that `paths` has for it.
pub(super) fn by_cost(profile: &Profile, paths: &Paths<'_>) -> Table {
    let (mut rows, link) = (Vec::from_iter(&profile.rows), profile.link_or_typical());
    rows.sort_by_key(|Row { sums: Sums { tally, .. }, .. }| {
        Reverse(link.estimate(tally.transfers, tally.bytes()).saturating_add(tally.kernel_ns))
    });
    let place =
        |row: &Row| wording::place(row.location.as_ref().map(|it| paths.shorten(it)).as_ref());
    of_rows(profile, rows.into_iter().map(|row| (place(row), row)))
}

fn of_rows<'a>(profile: &'a Profile, rows: impl Iterator<Item = (String, &'a Row)>) -> Table {
    let rows = rows.map(|(place, row)| ([place, row.directive.clone()], &row.sums));
    let total = (["total".into(), String::new()], &profile.total);
    table(profile, ["line", "directive"], rows.chain([total]))
}

/// A row for each process, if there are several.
pub(super) fn by_process(profile: &Profile) -> Option<Table> {
    let rows = profile.processes.iter();
    let rows = rows.map(|it| ([it.process.to_string(), String::new()], &it.sums));
    (profile.processes.len() > 1).then(|| table(profile, ["process", ""], rows))
}

fn table<'a>(
    profile: &Profile,
    words: [&str; WORDS],
    rows: impl Iterator<Item = ([String; WORDS], &'a Sums)>,
) -> Table {
    let numbers = ["launches", "kernel time", "to device", "to host", "allocations", "peak memory"];
    let estimate = profile.link.as_ref().map(|_| "transfer (estimate)");
    let heading = words.into_iter().chain(numbers).chain(estimate).map(str::to_owned).collect();
    let rows = rows.map(|(words, Sums { tally, estimated_transfer_ns })| {
        let cell =
            |number, shown: fn(u64) -> String| if number == 0 { "-".into() } else { shown(number) };
        let numbers = [
            cell(tally.launches, count),
            cell(tally.kernel_ns, time),
            cell(tally.bytes_to_device, bytes),
            cell(tally.bytes_to_host, bytes),
            cell(tally.allocations, count),
            cell(tally.peak_memory, bytes),
        ];
        words
            .into_iter()
            .chain(numbers)
            .chain(estimated_transfer_ns.map(|ns| cell(ns, time)))
            .collect()
    });
    std::iter::once(heading).chain(rows).collect()
}
