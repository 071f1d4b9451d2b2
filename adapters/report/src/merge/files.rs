//! Reading stored files, and merging them in time that is linear in their size.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::error::{FileProblem, MergeError};
use super::part::Part;
use super::ranks;
use crate::caveats::Caveats;
use crate::check::Report;
use crate::profile::Profile;

/// How long a merge waits, in all, for files that are still being written.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(10);
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The sum of several files.
#[derive(Debug)]
pub enum Merged {
    /// The files were from `offsim check`.
    Check(Report),
    /// The files were from `offsim profile`.
    Profile(Profile),
}

/// Merges the JSON files of several ranks or jobs. The first file decides which sort all must be.
///
/// A file that is given twice counts once. The result is incomplete if any file is, or if a rank
/// of a job has no file.
pub fn merge(files: &[impl AsRef<Path>]) -> Result<Merged, MergeError> {
    // Each file is read only once, since it may be a pipe.
    let deadline = Instant::now() + LOCK_TIMEOUT;
    let mut files = files.iter().map(AsRef::as_ref).map(|it| (it, read(it, deadline))).peekable();
    let (_, first) = files.peek().ok_or(MergeError::NoFiles)?;
    let first: Option<Value> = first.as_ref().ok().and_then(|text| serde_json::from_str(text).ok());
    if first.is_some_and(|first| first.get(Profile::FIELD).is_some()) {
        parse_all(files).map(combine).map(Merged::Profile)
    } else {
        parse_all(files).map(combine).map(Merged::Check)
    }
}

/// Reads a file, once the command that writes it has let go of its lock, or else at `deadline`.
///
/// A launcher that kills a job returns at once, while each rank's command is still writing.
fn read(path: &Path, deadline: Instant) -> Result<String, FileProblem> {
    let file = File::open(path)?;
    while matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
        && Instant::now() < deadline
    {
        std::thread::sleep(LOCK_POLL);
    }
    Ok(io::read_to_string(file)?.trim_start_matches(BYTE_ORDER_MARK).to_owned())
}

fn parse_all<'a, T: Part>(
    files: impl Iterator<Item = (&'a Path, Result<String, FileProblem>)>,
) -> Result<Vec<T>, MergeError> {
    // Shell patterns overlap easily, and nothing may count twice. Only parts that have the same
    // key can be equal, so few are compared.
    let mut parts = Vec::<T>::new();
    let mut alike = BTreeMap::<_, Vec<usize>>::new();
    for (file, text) in files {
        let part: T = text
            .and_then(|text| parse(&text))
            .map_err(|problem| MergeError::File { file: file.to_owned(), problem })?;
        let key = (part.rank().map(|rank| rank.index), part.first_process().cloned());
        let others = alike.entry(key).or_default();
        if others.iter().all(|&other| parts[other] != part) {
            others.push(parts.len());
            parts.push(part);
        }
    }
    Ok(parts)
}

fn parse<T: Part>(text: &str) -> Result<T, FileProblem> {
    let malformed = match serde_json::from_str::<T>(text) {
        Ok(part) if part.version() == T::VERSION => return Ok(part),
        Ok(_) => None,
        Err(cause) => Some(cause),
    };
    // Only a file that is refused is parsed again, to find the most useful thing to say about it.
    let value: Value = serde_json::from_str(text).map_err(FileProblem::NotJson)?;
    Err(match malformed {
        _ if value.get(T::FIELD).is_none() => FileProblem::OtherFormat { command: T::COMMAND },
        Some(cause) if value["version"] == T::VERSION => FileProblem::Malformed(cause),
        _ => FileProblem::Version { found: value["version"].to_string(), supported: T::VERSION },
    })
}

fn combine<T: Part>(mut parts: Vec<T>) -> T {
    parts.sort_by_key(|part| part.rank().map(|rank| rank.index));
    let caveats: Vec<_> =
        parts.iter_mut().map(|part| (part.rank(), std::mem::take(part.caveats()))).collect();
    let attributed = |list: fn(&Caveats) -> &[String]| {
        ranks::attribute(caveats.iter().map(|(rank, caveats)| (*rank, list(caveats))))
    };
    let mut merged = T::sum(parts);
    *merged.caveats() = Caveats {
        is_complete: caveats.iter().all(|(_, caveats)| caveats.is_complete),
        incomplete_reasons: attributed(|it| &it.incomplete_reasons),
        remarks: attributed(|it| &it.remarks),
    };
    for reason in ranks::missing(caveats.iter().filter_map(|(rank, _)| *rank)) {
        merged.caveats().mark_incomplete(reason);
    }
    merged
}
