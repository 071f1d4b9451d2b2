//! The page itself, which leads with the waste.

use maud::{Markup, html};
use offsim_domain::profile::Account;

use super::charts;
use crate::page::{self, Paths, with_code};
use crate::profile::accounts::Accounts;
use crate::profile::figures::Profile;
use crate::profile::table::{self, Table, WORDS};
use crate::profile::timeline::place;
use crate::profile::units::{bytes, count, time};
use crate::profile::{notes, wording};

/// The most bars and memory levels that are drawn, so that a browser draws the page at once.
const MAX_ENTRIES: usize = 4000;
/// The most accounts that are drawn. The tables have them all.
const MAX_ACCOUNTS: usize = 32;

impl Profile {
    /// Renders one web page with the figures, and with the timelines of `accounts`, which the
    /// profile was made from. The timelines are used up, since the page has room for less detail.
    pub fn to_html(&self, mut accounts: Accounts) -> String {
        render(self, &mut accounts.all)
    }
}

fn render(profile: &Profile, accounts: &mut [Account]) -> String {
    let (drawn, left_out) = accounts.split_at_mut(accounts.len().min(MAX_ACCOUNTS));
    let share = MAX_ENTRIES / drawn.len().max(1);
    for account in &mut *drawn {
        account.timeline.coarsen(share);
    }
    let placed = place(drawn);
    let title = match &profile.processes[..] {
        [only] => format!("offsim profile of {}", only.process),
        all => format!("offsim profile of {} processes", all.len()),
    };
    let paths = Paths::of(profile.rows.iter().filter_map(|row| row.location.as_ref()));
    let body = html! {
        (summary(profile))
        @if !placed.is_empty() {
            h2 { "Waste" }
            (waste(profile, &paths))
            h2 { "Directives" }
            p.note { "The dearest are first, by their kernels' time and their transfers' on " (profile.link_or_typical().name) "." }
            (figures("directives", &table::by_cost(profile, &paths)))
            @if let Some(table) = table::by_process(profile) {
                h2 { "Processes" }
                (figures("processes", &table))
            }
            h2 { "Timeline" }
            (charts::timeline(&placed))
            @if !left_out.is_empty() {
                p.note { (left_out.len()) " more processes are not drawn. The trace has them." }
            }
            h2 { "Device memory" }
            (charts::memory(&placed))
        }
    };
    page::render(&title, include_str!("page.css"), &body)
}

fn summary(profile: &Profile) -> Markup {
    let total = &profile.total.tally;
    let headlines = [
        ("launches", count(total.launches)),
        ("kernel time", time(total.kernel_ns)),
        ("to device", bytes(total.bytes_to_device)),
        ("to host", bytes(total.bytes_to_host)),
        ("peak memory", bytes(total.peak_memory)),
    ];
    let estimate = profile.total.estimated_transfer_ns.map(|ns| ("transfer (estimate)", time(ns)));
    html! {
        @if profile.processes.is_empty() && !profile.has_gaps() { p { (wording::NO_OFFLOAD) } }
        dl { @for (name, value) in headlines.into_iter().chain(estimate) { div { dt { (name) } dd { (value) } } } }
        @for budget in &profile.budgets { p.budget.over[!budget.holds] { (budget) } }
        @for note in notes::all(profile) { p.note { "Note: " (note) "." } }
    }
}

fn figures(id: &str, table: &Table) -> Markup {
    html! {
        div.wide { table id=(id) {
            thead { tr { @for (column, cell) in table[0].iter().enumerate() {
                th.number[column >= WORDS] scope="col" { (cell) }
            } } }
            tbody { @for row in &table[1..] { tr { @for (column, cell) in row.iter().enumerate() {
                td.number[column >= WORDS] { (cell) }
            } } } }
        } }
    }
}

fn waste(profile: &Profile, paths: &Paths<'_>) -> Markup {
    let link = profile.link_or_typical();
    html! {
        @if profile.waste.is_empty() { p { "None was found." } }
        @for cause in profile.causes() {
            article {
                h3 {
                    @if let Some(place) = cause.location() { (paths.place(place)) ": " }
                    (with_code(&cause.message()))
                }
                p.note { (cause.extent(&link, |it| wording::place(Some(&paths.shorten(it))))) }
                p { "Fix: " (with_code(cause.help())) }
            }
        }
    }
}
