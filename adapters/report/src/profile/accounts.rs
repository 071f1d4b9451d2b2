//! Collecting the accounts that the program's processes have left.

use std::io;
use std::path::{Path, PathBuf};

use offsim_domain::profile::Account;

/// The most bars and memory levels that all timelines have together, which bounds the trace.
const MAX_ENTRIES: usize = 500_000;

/// The accounts of all processes of a run.
#[derive(Debug, Default)]
pub struct Accounts {
    /// In the order of their ranks, and then of their starts.
    pub(super) all: Vec<Account>,
}

impl Accounts {
    /// Reads the accounts in `folder` and below it.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let paths = files_in(folder)?;
        let read = |path| {
            let mut account: Account = serde_json::from_slice(&std::fs::read(path)?)?;
            account.timeline.coarsen(MAX_ENTRIES / paths.len());
            Ok(account)
        };
        let mut all = paths.iter().map(read).collect::<io::Result<Vec<_>>>()?;
        all.sort_by_key(|account| (account.rank, account.began));
        Ok(Self { all })
    }
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_in(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "json") {
            files.push(path);
        }
    }
    Ok(files)
}
