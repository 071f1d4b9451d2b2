//! A profile for a terminal, or a CI job's log.

use super::figures::Profile;
use super::table::{self, Table, WORDS};
use super::{notes, wording};
use crate::terminal::escape_controls;

/// The most causes of waste that are shown.
const MAX_CAUSES: usize = 20;

impl Profile {
    /// Renders the tables, the waste and the budgets as plain text.
    pub fn to_text(&self) -> String {
        render(self)
    }
}

fn render(profile: &Profile) -> String {
    let mut lines = Vec::new();
    if profile.processes.is_empty() {
        lines.extend((!profile.has_gaps()).then(|| format!("offsim: {}", wording::NO_OFFLOAD)));
    } else {
        lines.extend(aligned(&table::by_line(profile)));
        lines.extend(table::by_process(profile).iter().flat_map(aligned));
    }
    let (causes, link) = (profile.causes(), profile.link_or_typical());
    for cause in causes.iter().take(MAX_CAUSES) {
        lines.extend([
            format!("waste[{}]: {}", wording::kind(cause.kind()), cause.message()),
            format!("  --> {}", wording::place(cause.location())),
            format!("   = note: {}", cause.extent(&link, |it| wording::place(Some(it)))),
            format!("   = help: {}", cause.help()),
            String::new(),
        ]);
    }
    if let more @ 1.. = causes.len().saturating_sub(MAX_CAUSES) {
        lines.push(format!("offsim: note: --json and --html have {more} more, which cost less"));
    }
    lines.extend(notes::all(profile).iter().map(|note| profile.caveats.line(note)));
    for budget in &profile.budgets {
        lines.push(format!("offsim: {}{budget}", if budget.holds { "" } else { "error: " }));
    }
    lines.iter().map(|line| escape_controls(line) + "\n").collect()
}

/// Lays a table out in columns, and ends it with an empty line.
fn aligned(table: &Table) -> Vec<String> {
    let width = |column: usize| {
        table.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().filter(|(_, (_, width))| **width > 0);
        let cells = cells.map(|(column, (cell, &width))| {
            if column < WORDS { format!("{cell:width$}") } else { format!("{cell:>width$}") }
        });
        cells.collect::<Vec<_>>().join("  ")
    };
    table.iter().map(line).chain([String::new()]).collect()
}
