//! Reading stored files, and merging them in time that is linear in their size.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::error::{FileProblem, MergeError};
use super::part::Part;
use super::ranks;
use crate::check::Report;
use crate::profile::Profile;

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
    let mut files = files.iter().map(|file| (file.as_ref(), read(file.as_ref()))).peekable();
    let (_, first) = files.peek().ok_or(MergeError::NoFiles)?;
    let first: Option<Value> = first.as_ref().ok().and_then(|text| serde_json::from_str(text).ok());
    if first.is_some_and(|first| first.get(Profile::FIELD).is_some()) {
        parse_all(files).map(combine).map(Merged::Profile)
    } else {
        parse_all(files).map(combine).map(Merged::Check)
    }
}

fn read(file: &Path) -> Result<String, FileProblem> {
    Ok(std::fs::read_to_string(file)?)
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
    let missing = ranks::missing(parts.iter().filter_map(Part::rank));
    let is_complete = missing.is_empty() && parts.iter_mut().all(|part| *part.is_complete());
    let remarks = parts.iter_mut().map(|part| (part.rank(), std::mem::take(part.remarks())));
    let remarks = ranks::attribute(remarks.collect());
    let mut merged = T::sum(parts);
    *merged.is_complete() = is_complete;
    merged.remarks().extend(remarks.into_iter().chain(missing));
    merged
}
