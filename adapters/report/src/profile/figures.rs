//! A profile's figures, added up over any number of processes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::ExitStatus;

use offsim_domain::Rank;
use offsim_domain::profile::{self, Account, Link, Tally, WasteKind};
use offsim_domain::source::{Directive, Location, Model};
use serde::{Deserialize, Serialize};

use super::accounts::{Accounts, process_of};
use super::budget::{Budgets, Measure, Outcome};
use super::wording;
use crate::caveats::Caveats;
use crate::process::Process;
use crate::verdict::Verdict;

/// The figures of one run, or of several that were merged. It is also the JSON format.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub(crate) version: u32,
    /// The rank that the profile is of, if a launcher has started one command for each rank.
    pub(crate) rank: Option<Rank>,
    /// If the profile is incomplete, its figures are lower bounds.
    #[serde(flatten)]
    pub(crate) caveats: Caveats,
    pub(super) total: Sums,
    /// In the order of the source.
    pub(super) rows: Vec<Row>,
    /// The waste with the most bytes comes first.
    pub(super) waste: Vec<Waste>,
    /// The link that the estimates are for.
    pub(super) link: Option<Link>,
    pub(super) budgets: Vec<Outcome>,
    /// The processes that used a device.
    pub(crate) processes: Vec<Share>,
}

/// What was measured of some work, and what is estimated from that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sums {
    #[serde(flatten)]
    pub(super) tally: Tally,
    pub(super) estimated_transfer_ns: Option<u64>,
}

/// The work of all directives on one source line.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) location: Option<Location>,
    pub(super) directive: String,
    /// The directive's model, which only decides what a data region is called.
    #[serde(skip)]
    pub(super) model: Model,
    #[serde(flatten)]
    pub(super) sums: Sums,
}

/// The needless work of one kind that one source line has done with one variable.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Waste {
    pub(super) kind: WasteKind,
    pub(super) variable: Option<String>,
    pub(super) location: Option<Location>,
    /// Where the same bytes had moved before, or where the buffer was freed.
    pub(super) related: Option<Location>,
    pub(super) count: u64,
    pub(super) bytes: u64,
    pub(super) estimated_transfer_ns: Option<u64>,
    pub(super) message: String,
    pub(super) help: String,
}

/// The work of one process.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Share {
    #[serde(flatten)]
    pub(crate) process: Process,
    /// Whether the figures are exact. If the process was cut short or lost a device, they are lower bounds.
    pub(super) is_complete: bool,
    #[serde(flatten)]
    pub(super) sums: Sums,
}

impl Profile {
    pub(crate) const VERSION: u32 = 1;

    /// Adds up the accounts of a run that has ended with `status`.
    pub fn new(accounts: &Accounts, rank: Option<Rank>, status: ExitStatus) -> Self {
        let mut caveats = accounts.caveats.clone();
        caveats.is_complete &= accounts.all.iter().all(|account| account.is_complete);
        caveats.note_status(status, false);
        let mut profile = Self { version: Self::VERSION, rank, caveats, ..Self::default() };
        for account in &accounts.all {
            let rows = account.rows.iter().map(|profile::Row { directive, tally }| Row {
                location: directive.location.as_ref().map(line_of),
                directive: wording::directive(directive).into(),
                model: directive.model,
                sums: Sums::of(*tally),
            });
            profile.rows.extend(rows);
            profile.waste.extend(account.waste.iter().map(|waste| Waste::of(waste, account)));
            let tally = account.rows.iter().fold(Tally::default(), |sum, row| sum.and(row.tally));
            let (process, is_complete) = (process_of(account), account.is_complete);
            profile.processes.push(Share { process, is_complete, sums: Sums::of(tally) });
        }
        profile.add_up();
        profile
    }

    /// Adds up the figures of several profiles. The first link that any of them has is kept.
    pub(crate) fn sum(parts: Vec<Self>) -> Self {
        let (mut sum, mut link) = (Self { version: Self::VERSION, ..Self::default() }, None);
        for part in parts {
            sum.rows.extend(part.rows);
            sum.waste.extend(part.waste);
            sum.processes.extend(part.processes);
            link = link.or(part.link);
        }
        sum.add_up();
        link.inspect(|link| sum.estimate(link));
        sum
    }

    /// Compares the totals with `budgets`, and keeps the outcomes in the profile.
    pub fn hold_against(&mut self, budgets: &Budgets) {
        let outcome = |(measure, limit): (Measure, u64)| {
            let used = measure.of(&self.total.tally);
            let largest = self.rows.iter().rev().max_by_key(|row| measure.of(&row.sums.tally));
            let largest = wording::place(largest.and_then(|row| row.location.as_ref()));
            Outcome {
                measure,
                limit,
                used,
                holds: used <= limit && self.caveats.is_complete,
                largest,
            }
        };
        self.budgets = budgets.limits().map(outcome).collect();
    }

    /// Marks the profile as incomplete if no process has launched a kernel.
    pub fn require_offload(&mut self) {
        if self.total.tally.launches == 0 {
            self.caveats.note_missing_offload();
        }
    }

    /// Whether the profile is incomplete for a worse reason than a process that was cut short.
    pub fn has_gaps(&self) -> bool {
        !self.caveats.incomplete_reasons.is_empty()
    }

    /// Whether the profile should fail a CI job, and why.
    pub fn verdict(&self) -> Verdict {
        // If a log is missing, only a budget that the rest exceeds is known to fail.
        let fails = |it: &Outcome| if self.has_gaps() { it.used > it.limit } else { !it.holds };
        Verdict::new(self.budgets.iter().any(fails), self.caveats.is_complete)
    }

    /// Renders the profile in the format that [`merge`](crate::merge()) reads.
    pub fn to_json(&self) -> String {
        crate::json::render(self)
    }

    /// Joins the entries that are about the same thing, and puts them in order.
    fn add_up(&mut self) {
        join(
            &mut self.rows,
            |row| (row.location.is_none(), row.location.clone()),
            |row, next| {
                row.sums = Sums::of(row.sums.tally.and(next.sums.tally));
                row.directive =
                    wording::both_directives(&row.directive, &next.directive, row.model).into();
            },
        );
        let identity = |it: &Waste| (it.location.clone(), it.kind, it.variable.clone());
        join(&mut self.waste, identity, |waste, next| {
            waste.count = waste.count.saturating_add(next.count);
            waste.bytes = waste.bytes.saturating_add(next.bytes);
        });
        self.waste.sort_by_key(|waste| Reverse(waste.bytes));
        join(
            &mut self.processes,
            |share| share.process.clone(),
            |share, next| {
                share.sums = Sums::of(share.sums.tally.and(next.sums.tally));
                share.is_complete &= next.is_complete;
            },
        );
        let tallies = self.rows.iter().map(|row| row.sums.tally);
        self.total = Sums::of(tallies.fold(Tally::default(), Tally::and));
    }

    /// Estimates the time that each transfer would take on `link`.
    pub fn estimate(&mut self, link: &Link) {
        let rows = self.rows.iter_mut().map(|row| &mut row.sums);
        let shares = self.processes.iter_mut().map(|share| &mut share.sums);
        for Sums { tally, estimated_transfer_ns } in rows.chain(shares).chain([&mut self.total]) {
            *estimated_transfer_ns = Some(link.estimate(tally.transfers, tally.bytes()));
        }
        for waste in self.waste.iter_mut().filter(|it| it.kind != WasteKind::AllocationInLoop) {
            waste.estimated_transfer_ns = Some(link.estimate(waste.count, waste.bytes));
        }
        self.link = Some(link.clone());
    }

    /// The processes whose figures are only lower bounds.
    pub(super) fn cut_short(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(|share| !share.is_complete).map(|share| &share.process)
    }
}

impl Sums {
    fn of(tally: Tally) -> Self {
        Self { tally, estimated_transfer_ns: None }
    }
}

impl Waste {
    fn of(waste: &profile::Waste, account: &Account) -> Self {
        let directive = |row: usize| account.rows.get(row).map(|row| &row.directive);
        let location = |row| directive(row)?.location.as_ref().map(line_of);
        Self {
            kind: waste.kind,
            variable: waste.variable.clone(),
            location: location(waste.row),
            related: location(waste.other),
            count: waste.count,
            bytes: waste.bytes,
            estimated_transfer_ns: None,
            message: wording::waste(waste.kind, waste.variable.as_deref().as_slice()),
            help: wording::fix(waste.kind, directive(waste.row).unwrap_or(&Directive::ROUTINE))
                .into(),
        }
    }
}

/// Reduces a place to its line. Without `-g` there is no file name, so the function's name is kept.
fn line_of(place: &Location) -> Location {
    let function = place.function.clone().filter(|_| place.file.is_empty());
    Location { file: place.file.clone(), line: place.line, column: None, function }
}

/// Sorts `all` by `key`, and makes one element of all that have the same key.
fn join<T, K: Ord>(all: &mut Vec<T>, key: impl Fn(&T) -> K, absorb: impl Fn(&mut T, &T)) {
    let mut joined = BTreeMap::new();
    for next in all.drain(..) {
        joined.entry(key(&next)).and_modify(|first| absorb(first, &next)).or_insert(next);
    }
    all.extend(joined.into_values());
}
