//! Reading what the program's processes have logged, and making a report of it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::process::ExitStatusExt;

use offsim_domain::Rank;
use offsim_domain::check::{Basis, Effect, Entry, Kind, Location, Remark};
use offsim_linux::log_channel::Received;
use offsim_linux::supervision::Ending;

use super::coverage::{Checked, Coverage};
use super::explain::explain_all;
use super::leaks;
use super::logged::{Images, Logged};
use super::reach::Runs;
use super::report::Report;
use super::repository::Repository;
use super::suppressions::Suppressions;
use crate::caveats::Caveats;
use crate::process::Process;

/// The logs of all processes of a run.
#[derive(Debug, Default)]
pub struct Logs {
    processes: BTreeMap<Process, Course>,
    findings: Vec<Logged>,
    images: Images,
    runs: Runs,
    caveats: Caveats,
}

/// How the check of one process went. It sums up the logs of all the process's runtimes.
#[derive(Debug, Default)]
struct Course {
    remarks: BTreeSet<Remark>,
    /// A sentence for each region that was not fully checked for races.
    gaps: BTreeSet<String>,
    has_launched: bool,
    /// Whether the process has crashed, or has a finding that a program does not survive.
    has_died: bool,
}

impl Logs {
    /// Takes in one log. A log that was lost or is damaged makes the report incomplete.
    pub fn add(&mut self, log: io::Result<Received>) {
        if let Err(cause) = log.and_then(|log| self.read(&log)) {
            self.caveats.note_lost_log(&cause);
        }
    }

    fn read(&mut self, log: &Received) -> io::Result<()> {
        let mut rest = &log.bytes[..];
        let Entry::Process { program, pid, rank } = next_entry(&mut rest)? else {
            return Err(damaged());
        };
        let process = Process { rank, program, pid };
        self.caveats.note_state(&process, log.state);
        let Course { remarks, gaps, has_launched, has_died } =
            self.processes.entry(process.clone()).or_default();
        *has_died |= log.has_crashed;
        // Entries name a finding by its position among those of this log.
        let (first, mut has_ended) = (self.findings.len(), false);
        while !rest.is_empty() {
            let own = &mut self.findings[first..];
            match next_entry(&mut rest)? {
                Entry::Image { name, len } => {
                    let image = rest.split_off(..len).ok_or_else(damaged)?;
                    self.images.entry(name).or_insert_with(|| image.to_vec());
                }
                Entry::Found { at, finding } => {
                    // A device has its own copy of an undeclared global, so a kernel goes on.
                    *has_died |= stops_program(finding.kind) && finding.basis != Basis::Undeclared
                        || finding.kind == Kind::Crash;
                    let (finding, process) = (*finding, process.clone());
                    self.findings.push(Logged {
                        at,
                        finding,
                        count: 1,
                        process,
                        rewrite: None,
                        use_of_copy: Vec::new(),
                    });
                }
                Entry::Repeated { finding, count } => {
                    own.get_mut(finding).ok_or_else(damaged)?.count = count;
                }
                Entry::Rewritten { finding, store } => {
                    own.get_mut(finding).ok_or_else(damaged)?.rewrite.get_or_insert(store);
                }
                Entry::Reached { finding, used } => {
                    let wanted = &mut own.get_mut(finding).ok_or_else(damaged)?.finding.wanted;
                    let before = wanted.clone().unwrap_or(used.clone());
                    *wanted = Some(before.start.min(used.start)..before.end.max(used.end));
                }
                Entry::RiskyUpdate { finding } => {
                    own.get_mut(finding).ok_or_else(damaged)?.finding.is_update_risky = true;
                }
                Entry::Ran(place) => _ = self.runs.lines.insert((place.file, place.line)),
                Entry::Module(path) => _ = self.runs.modules.insert(path),
                Entry::Launched => *has_launched = true,
                Entry::Remark(remark) => _ = remarks.insert(remark),
                Entry::Gap(region, gap) => {
                    let place = Location::or_unknown(region.location.as_ref());
                    gaps.insert(format!(
                        "the {} at {place} {}",
                        region.model.region(),
                        gap.message()
                    ));
                }
                Entry::Ended => has_ended = true,
                Entry::Process { .. } => return Err(damaged()),
            }
        }
        // A Rust program gets an error from a device that has died, and may go on to its own end.
        *has_died &= log.has_crashed || !has_ended;
        if !has_ended {
            remarks.insert(Remark::NoNormalExit);
        }
        Ok(())
    }

    /// Makes the report of a run. It looks the findings' names and lines up in the program's debug
    /// information, and leaves out the findings that `suppressions` list.
    pub fn into_report(
        self,
        rank: Option<Rank>,
        ending: Ending,
        suppressions: &Suppressions,
    ) -> Report {
        let Self { processes, mut findings, images, runs, mut caveats } = self;
        for remark in processes.values().flat_map(|it| &it.remarks).collect::<BTreeSet<_>>() {
            match remark.effect() {
                Effect::Failed => caveats.mark_incomplete(remark.message().into()),
                Effect::Off(_) | Effect::Reduced(_) => {
                    caveats.remarks.push(remark.message().into());
                }
            }
        }
        let gaps: BTreeSet<_> = processes.values().flat_map(|it| &it.gaps).collect();
        caveats.remarks.extend(gaps.into_iter().map(|gap| format!("for races, {gap}")));

        findings.sort_by_key(|logged| logged.at);
        let checked = processes.iter().map(|(process, course)| Checked {
            process: process.clone(),
            checks: Some(Coverage::new(&course.remarks, &course.gaps)),
            has_launched: Some(course.has_launched),
        });
        let explained = explain_all(findings, images);
        let mut report = Report {
            rank,
            caveats,
            directives: runs.directives(),
            repository: Repository::around_working_folder(),
            ..Report::new(checked.collect(), explained.findings)
        };
        if let Some(doubt) = explained.doubt {
            report.caveats.mark_incomplete(doubt.into());
        }
        // A suppression names one variable, so the leaks are joined only now.
        suppressions.apply(&mut report);
        leaks::join(&mut report.findings);
        note_early_ends(&mut report, &processes, ending);
        report
    }
}

/// Marks `report` as incomplete if a process did not run to its end, and no finding in it says why.
/// A suppressed finding does not count, since the rest of that process's run is still unchecked.
fn note_early_ends(report: &mut Report, processes: &BTreeMap<Process, Course>, ending: Ending) {
    let Report { findings, caveats, .. } = report;
    let causes = findings.iter().filter(|finding| stops_program(finding.kind));
    let stopped: BTreeSet<_> = causes.flat_map(|finding| &finding.processes).collect();
    caveats.note_status(ending.status, !stopped.is_empty());
    if !caveats.is_complete {
        return;
    }
    let is_unexplained =
        |(process, course): &(&Process, &Course)| course.has_died && !stopped.contains(process);
    let is_cut_short = |(_, course): &(_, &Course)| course.remarks.contains(&Remark::NoNormalExit);
    // A script may catch a signal and exit with 0, while its programs are ended halfway.
    let has_caught_signal = ending.was_interrupted && ending.status.signal().is_none();
    let has_failed = has_caught_signal || (!ending.status.success() && stopped.is_empty());
    if let Some((process, _)) = processes.iter().find(is_unexplained) {
        caveats.mark_incomplete(format!("{process} crashed, or was stopped by a suppressed bug"));
    } else if let Some((process, _)) = processes.iter().find(is_cut_short)
        && has_failed
    {
        caveats.mark_incomplete(format!("{process} was ended halfway, as the run failed"));
    }
}

/// Whether the runtime stops a program that has this bug, as a real device would. The check has then
/// seen all that the program can do, so the report is complete. GitHub would discard it otherwise.
fn stops_program(kind: Kind) -> bool {
    use Kind::{DeviceAccess, HostAccess, HostCall, NotPresent, PartialOverlap};
    matches!(kind, HostAccess | HostCall | DeviceAccess | PartialOverlap | NotPresent)
}

/// Takes one line off the front of `log`.
fn next_entry(log: &mut &[u8]) -> io::Result<Entry> {
    let len = log.iter().position(|&byte| byte == b'\n').ok_or_else(damaged)?;
    let line = log.split_off(..=len).ok_or_else(damaged)?;
    serde_json::from_slice(line).map_err(|_| damaged())
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is cut short or damaged")
}
