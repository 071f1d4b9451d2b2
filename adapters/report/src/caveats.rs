//! What the reader of a report or a profile must know before trusting it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use offsim_linux::log_channel::State;
use serde::{Deserialize, Serialize};

use crate::process::Process;
use crate::terminal::escape_controls;

/// Whether a run was seen whole, and the notes on it. Both JSON formats have these fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Caveats {
    /// Whether the whole run was observed.
    pub(crate) is_complete: bool,
    /// The remarks that say which part of the run was not observed. Each is in `remarks` too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) incomplete_reasons: Vec<String>,
    /// All that the reader should know besides the findings or the figures.
    pub(crate) remarks: Vec<String>,
}

impl Default for Caveats {
    fn default() -> Self {
        Self { is_complete: true, incomplete_reasons: Vec::new(), remarks: Vec::new() }
    }
}

impl Caveats {
    pub(crate) fn mark_incomplete(&mut self, reason: String) {
        self.is_complete = false;
        if !self.incomplete_reasons.contains(&reason) {
            self.remarks.push(reason.clone());
            self.incomplete_reasons.push(reason);
        }
    }

    pub(crate) fn note_lost_log(&mut self, cause: &io::Error) {
        self.mark_incomplete(format!("the log of a process was lost: {cause}"));
    }

    /// Marks the run as incomplete unless the log of `process` has all that it should have.
    pub(crate) fn note_state(&mut self, process: &Process, state: State) {
        match state {
            State::Closed => {}
            State::StillOpen => self.mark_incomplete(format!(
                "{process} was still running when the command ended; make the command wait for it"
            )),
            State::Overflowed => self.mark_incomplete(format!("the log of {process} is full")),
        }
    }

    /// Notes how the program has ended. A program that a signal has ended did not run to its end,
    /// which makes the run incomplete unless a finding in the report `is_cause` of that.
    pub(crate) fn note_status(&mut self, status: ExitStatus, is_cause: bool) {
        let remark = format!("the program ended with {status}");
        if status.signal().is_some() && !is_cause {
            self.mark_incomplete(remark);
        } else if !status.success() {
            self.remarks.push(remark);
        }
    }

    pub(crate) fn note_missing_offload(&mut self) {
        self.mark_incomplete("no kernel was offloaded, though --require-offload demands it".into());
    }

    pub(crate) fn is_reason(&self, remark: &str) -> bool {
        self.incomplete_reasons.iter().any(|reason| reason == remark)
    }

    /// Renders `remark`, or any other note, as a line for a terminal.
    pub(crate) fn line(&self, remark: &str) -> String {
        let label = if self.is_reason(remark) { "incomplete" } else { "note" };
        format!("offsim: {label}: {}", escape_controls(remark))
    }
}
