//! Reading what the program's processes have logged.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::process::ExitStatus;

use offsim_domain::Rank;
use offsim_domain::check::{Entry, Remark};

use super::explain::explain_all;
use super::logged::{Images, Logged};
use super::report::Report;
use crate::process::Process;

/// The logs of all processes of a run.
#[derive(Debug, Default)]
pub struct Logs {
    processes: Vec<Process>,
    findings: Vec<Logged>,
    images: Images,
    remarks: BTreeSet<Remark>,
}

impl Logs {
    /// Reads the logs in `folder`, and the device images that were saved beside them.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let mut logs = Self::default();
        for file in folder.read_dir()? {
            let path = file?.path();
            let bytes = std::fs::read(&path)?;
            if path.extension().is_some_and(|extension| extension == "log") {
                logs.add(&bytes);
            } else {
                logs.images.insert(path.display().to_string(), bytes);
            }
        }
        Ok(logs)
    }

    /// Looks up the findings' names and lines in the program's debug information.
    pub fn into_report(mut self, rank: Option<Rank>, status: ExitStatus) -> Report {
        self.findings.sort_by_key(|logged| logged.at);
        let mut report = Report::new(rank, self.processes, explain_all(self.findings, self.images));
        report.remarks.extend(self.remarks.into_iter().map(|remark| remark.message().into()));
        if !status.success() {
            report.remarks.push(format!("the program ended with {status}"));
        }
        report
    }

    fn add(&mut self, log: &[u8]) {
        // A process that was killed, or that is still running, may have left half a line.
        let mut entries =
            serde_json::Deserializer::from_slice(log).into_iter().map_while(Result::ok);
        let Some(Entry::Process { program, pid, rank }) = entries.next() else { return };
        let (process, mut findings) = (Process { rank, program, pid }, Vec::<Logged>::new());
        for entry in entries {
            match entry {
                Entry::Found { at, finding } => {
                    findings.push(Logged {
                        at,
                        finding: *finding,
                        count: 1,
                        process: process.clone(),
                        rewrite: None,
                    });
                }
                Entry::Repeated { finding, count } => {
                    _ = findings.get_mut(finding).map(|it| it.count = count);
                }
                Entry::Rewritten { finding, store } => {
                    findings.get_mut(finding).map(|it| it.rewrite.get_or_insert(store));
                }
                Entry::Remark(remark) => _ = self.remarks.insert(remark),
                Entry::Process { .. } => {}
            }
        }
        self.findings.append(&mut findings);
        self.processes.push(process);
    }
}
