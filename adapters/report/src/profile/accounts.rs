//! Collecting the accounts that the program's processes have left.

use std::io;

use offsim_domain::profile::Account;
use offsim_linux::log_channel::Received;

use crate::caveats::Caveats;
use crate::process::Process;

/// The most bars and memory levels that all timelines have together, which bounds the trace.
const MAX_ENTRIES: usize = 500_000;

/// The accounts of all processes of a run.
#[derive(Debug, Default)]
pub struct Accounts {
    /// In the order of their ranks, and then of their starts.
    pub(super) all: Vec<Account>,
    pub(super) caveats: Caveats,
}

impl Accounts {
    /// Takes in the log that has one account. A log that was lost makes the profile incomplete.
    pub fn add(&mut self, log: io::Result<Received>) {
        if let Err(cause) = log.and_then(|log| self.read(&log)) {
            self.caveats.note_lost_log(&cause);
        }
    }

    fn read(&mut self, log: &Received) -> io::Result<()> {
        let account: Account = serde_json::from_slice(&log.bytes)?;
        self.caveats.note_state(&process_of(&account), log.state);
        let order = |account: &Account| (account.rank, account.began);
        self.all.insert(self.all.partition_point(|it| order(it) <= order(&account)), account);
        let share = MAX_ENTRIES / self.all.len();
        self.all.iter_mut().for_each(|account| account.timeline.coarsen(share));
        Ok(())
    }
}

pub(super) fn process_of(account: &Account) -> Process {
    Process { rank: account.rank, program: account.program.clone(), pid: account.pid }
}
