//! Running once for each rank of a parallel job, where each rank needs files of its own.

use std::path::{Path, PathBuf};

use offsim_domain::Rank;
use offsim_linux::job::own_rank;

/// Returns `name` if this command is a rank. A rank writes its JSON file without being asked,
/// because the output of many ranks is of little use until it is merged.
pub(crate) fn default_file(name: &str) -> Option<&Path> {
    own_rank().map(|_| Path::new(name))
}

/// Puts the rank in a file's name: `out/check.json` becomes `out/check.rank3.json` for rank 3.
pub(crate) fn file_of(rank: Rank, path: &Path) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".rank{}", rank.index));
    path.extension().into_iter().for_each(|extension| name.extend([".".as_ref(), extension]));
    path.with_file_name(name)
}
