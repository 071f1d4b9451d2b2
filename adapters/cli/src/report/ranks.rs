//! Running once for each rank of a parallel job, where each needs files of its own.

use std::path::{Path, PathBuf};

use offsim_domain::Rank;

/// The rank of this command itself, if a launcher has started it.
pub(crate) fn own_rank() -> Option<Rank> {
    Rank::find(|name| std::env::var(name).ok())
}

/// The JSON file that is written unasked, since the ranks' output is of little use until merged.
pub(crate) fn default_file(name: &str) -> Option<&Path> {
    own_rank().map(|_| Path::new(name))
}

/// `out/check.json` is `out/check.rank3.json` for rank 3.
pub(super) fn file_of(rank: Rank, path: &Path) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".rank{}", rank.index));
    path.extension().into_iter().for_each(|extension| name.extend([".".as_ref(), extension]));
    path.with_file_name(name)
}
