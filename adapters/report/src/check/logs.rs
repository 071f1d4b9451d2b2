//! Reading what the program's processes have logged, and making a report of it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::process::ExitStatusExt;

use offsim_domain::Rank;
use offsim_domain::check::{Effect, Entry, Kind, Remark};
use offsim_linux::log_channel::Received;
use offsim_linux::supervision::Ending;

use super::coverage::{Checked, Coverage};
use super::explain::explain_all;
use super::logged::{Images, Logged};
use super::report::Report;
use super::repository::Repository;
use super::suppressions::Suppressions;
use crate::caveats::Caveats;
use crate::process::Process;

/// The logs of all processes of a run.
#[derive(Debug, Default)]
pub struct Logs {
    /// A process has a log for each of its runtimes, and this has the remarks of them all.
    processes: BTreeMap<Process, BTreeSet<Remark>>,
    findings: Vec<Logged>,
    images: Images,
    caveats: Caveats,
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
        let remarks = self.processes.entry(process.clone()).or_default();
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
                    let (finding, process) = (*finding, process.clone());
                    self.findings.push(Logged { at, finding, count: 1, process, rewrite: None });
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
                Entry::Remark(remark) => _ = remarks.insert(remark),
                Entry::Ended => has_ended = true,
                Entry::Process { .. } => return Err(damaged()),
            }
        }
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
        let Self { processes, mut findings, images, mut caveats } = self;
        for remark in processes.values().flatten().collect::<BTreeSet<_>>() {
            match remark.effect() {
                Effect::Failed => caveats.mark_incomplete(remark.message().into()),
                Effect::Off(_) | Effect::Reduced(_) => {
                    caveats.remarks.push(remark.message().into());
                }
            }
        }
        // A script may catch a signal and exit with 0, while its programs are ended halfway.
        if ending.was_interrupted
            && ending.status.signal().is_none()
            && processes.values().any(|remarks| remarks.contains(&Remark::NoNormalExit))
        {
            caveats.mark_incomplete("a signal ended some of the processes halfway".into());
        }

        findings.sort_by_key(|logged| logged.at);
        let checked = processes
            .into_iter()
            .map(|(process, remarks)| Checked { process, checks: Some(Coverage::new(&remarks)) });
        let explained = explain_all(findings, images);
        let mut report = Report {
            rank,
            caveats,
            repository: Repository::around_working_folder(),
            ..Report::new(checked.collect(), explained.findings)
        };
        report.caveats.remarks.extend(explained.remark.map(String::from));
        suppressions.apply(&mut report);

        let is_cause = report.findings.iter().any(|finding| stops_program(finding.kind));
        report.caveats.note_status(ending.status, is_cause);
        report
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
