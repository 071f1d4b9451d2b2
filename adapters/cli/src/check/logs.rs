//! Reading what the program's processes have logged.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use offsim_domain::check::{Entry, Finding, Frame, Remark};

use crate::report::Process;

/// All processes' logs.
#[derive(Debug, Default)]
pub(super) struct Logs {
    pub(super) processes: Vec<Process>,
    /// In the order in which they were found.
    pub(super) findings: Vec<Logged>,
    pub(super) remarks: BTreeSet<Remark>,
}

#[derive(Debug)]
pub(super) struct Logged {
    at: u128,
    pub(super) finding: Finding,
    pub(super) count: u64,
    pub(super) process: Process,
    /// A store that followed its load.
    pub(super) rewrite: Option<Frame>,
}

pub(super) fn read(folder: &Path) -> io::Result<Logs> {
    let mut logs = Logs::default();
    for file in folder.read_dir()? {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension == "log") {
            logs.add(&std::fs::read(path)?);
        }
    }
    logs.findings.sort_by_key(|logged| logged.at);
    logs.processes.sort();
    Ok(logs)
}

impl Logs {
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
