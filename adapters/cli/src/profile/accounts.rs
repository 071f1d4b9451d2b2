//! Reading the accounts that the program's processes have left.

use std::io;
use std::path::Path;

use offsim_domain::profile::Account;

/// The most entries that all timelines have together, which bounds the trace.
const MAX_ENTRIES: usize = 500_000;

/// They come in the order of their ranks, and then of their starts.
pub(super) fn read(folder: &Path) -> io::Result<Vec<Account>> {
    let mut paths =
        folder.read_dir()?.map(|file| Ok(file?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    let read = |path| {
        let mut account: Account = serde_json::from_slice(&std::fs::read(path)?)?;
        account.timeline.coarsen(MAX_ENTRIES / paths.len());
        Ok(account)
    };
    let mut accounts = paths.iter().map(read).collect::<io::Result<Vec<_>>>()?;
    accounts.sort_by_key(|account| (account.rank, account.began));
    Ok(accounts)
}
