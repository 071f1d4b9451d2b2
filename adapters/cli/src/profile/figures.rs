//! A profile's figures, for any number of processes. They are also the JSON format.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use offsim_domain::Rank;
use offsim_domain::check::{Location, Verb};
use offsim_domain::profile::{self, Account, Link, Tally, WasteKind};
use serde::{Deserialize, Serialize};

use super::budget::Verdict;
use super::wording;
use crate::report::{Part, Process};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Profile {
    version: u32,
    /// The rank whose file it is, if the command ran once for each.
    rank: Option<Rank>,
    /// If not, a process or a rank is missing in part or whole, and the figures are lower bounds.
    pub(crate) is_complete: bool,
    pub(super) total: Sums,
    /// In the order of the source.
    pub(super) rows: Vec<Row>,
    /// The most bytes first.
    pub(super) waste: Vec<Waste>,
    /// The one that the estimates are for.
    pub(super) link: Option<Link>,
    pub(super) budgets: Vec<Verdict>,
    /// Those that used a device.
    pub(super) processes: Vec<Share>,
    pub(super) remarks: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sums {
    #[serde(flatten)]
    pub(super) tally: Tally,
    pub(super) estimated_transfer_ns: Option<u64>,
}

/// All directives on one line.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) location: Option<Location>,
    pub(super) directive: String,
    #[serde(flatten)]
    pub(super) sums: Sums,
}

#[derive(Debug, Serialize, Deserialize)]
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

/// One process's part.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Share {
    #[serde(flatten)]
    pub(super) process: Process,
    /// If not, it was cut short or lost a device, and its figures are lower bounds.
    pub(super) is_complete: bool,
    #[serde(flatten)]
    pub(super) sums: Sums,
}

impl Profile {
    pub(super) fn of(accounts: &[Account], rank: Option<Rank>) -> Self {
        let is_complete = accounts.iter().all(|account| account.is_complete);
        let mut profile = Self { version: Self::VERSION, rank, is_complete, ..Self::default() };
        for account in accounts {
            let rows = account.rows.iter().map(|profile::Row { directive, tally }| Row {
                location: directive.location.as_ref().map(line_of),
                directive: wording::directive(directive.verb).into(),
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

    /// Joins the entries that are about the same thing, and puts them in order.
    fn add_up(&mut self) {
        join(
            &mut self.rows,
            |row| (row.location.is_none(), row.location.clone()),
            |row, next| {
                row.sums = Sums::of(row.sums.tally.and(next.sums.tally));
                row.directive = wording::both_directives(&row.directive, &next.directive).into();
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

    pub(super) fn estimate(&mut self, link: &Link) {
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

impl Part for Profile {
    const VERSION: u32 = 1;

    fn rank(&self) -> Option<Rank> {
        self.rank
    }

    fn remarks(&mut self) -> &mut Vec<String> {
        &mut self.remarks
    }

    fn merge(parts: Vec<Self>, lacks_ranks: bool) -> Self {
        let (mut merged, mut link) = (Self::of(&[], None), None);
        merged.is_complete = !lacks_ranks && parts.iter().all(|part| part.is_complete);
        for part in parts {
            merged.rows.extend(part.rows);
            merged.waste.extend(part.waste);
            merged.processes.extend(part.processes);
            link = link.or(part.link);
        }
        merged.add_up();
        link.inspect(|link| merged.estimate(link));
        merged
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
        let verb = directive(waste.row).map_or(Verb::Routine, |it| it.verb);
        Self {
            kind: waste.kind,
            variable: waste.variable.clone(),
            location: location(waste.row),
            related: location(waste.other),
            count: waste.count,
            bytes: waste.bytes,
            estimated_transfer_ns: None,
            message: wording::waste(waste.kind, waste.variable.as_deref()),
            help: wording::fix(waste.kind, verb).into(),
        }
    }
}

pub(super) fn process_of(account: &Account) -> Process {
    Process { rank: account.rank, program: account.program.clone(), pid: account.pid }
}

/// A line is known by its file, or without `-g` by its function.
fn line_of(place: &Location) -> Location {
    let function = place.function.clone().filter(|_| place.file.is_empty());
    Location { file: place.file.clone(), line: place.line, column: None, function }
}

/// Sorts `all` by `key`, and makes one of those that have the same.
fn join<T, K: Ord>(all: &mut Vec<T>, key: impl Fn(&T) -> K, absorb: impl Fn(&mut T, &T)) {
    let mut joined = BTreeMap::new();
    for next in all.drain(..) {
        joined.entry(key(&next)).and_modify(|first| absorb(first, &next)).or_insert(next);
    }
    all.extend(joined.into_values());
}
