//! Reading the accounts that the program's processes have left.

use std::io;
use std::path::{Path, PathBuf};

use offsim_domain::profile::{Account, LOG_VARIABLE};
use tempfile::TempDir;

/// The most entries that all timelines have together, which bounds the trace.
const MAX_ENTRIES: usize = 500_000;

/// A folder for a run's accounts. Under another `offsim profile`, it lies in that one's and stays
/// there, so that both count the work.
pub(super) fn new_folder() -> io::Result<TempDir> {
    let outer = std::env::var_os(LOG_VARIABLE).filter(|folder| !folder.is_empty());
    let mut builder = tempfile::Builder::new();
    builder.prefix("offsim-profile-").disable_cleanup(outer.is_some());
    builder.tempdir_in(outer.map_or_else(std::env::temp_dir, PathBuf::from))
}

/// They come in the order of their ranks, and then of their starts.
pub(super) fn read(folder: &Path) -> io::Result<Vec<Account>> {
    let paths = files_in(folder)?;
    let read = |path| {
        let mut account: Account = serde_json::from_slice(&std::fs::read(path)?)?;
        account.timeline.coarsen(MAX_ENTRIES / paths.len());
        Ok(account)
    };
    let mut accounts = paths.iter().map(read).collect::<io::Result<Vec<_>>>()?;
    accounts.sort_by_key(|account| (account.rank, account.began));
    Ok(accounts)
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
