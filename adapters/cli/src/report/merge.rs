//! `offsim report`: one report, or one profile, from the files of several ranks or jobs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use offsim_domain::Rank;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Outputs, Report, json};
use crate::error::Error;
use crate::profile::{Profile, Terms};

/// The most ranks that a remark names.
const MAX_RANKS: usize = 8;
/// The exit status if a part is missing, and the rest gives no cause for another.
const INCOMPLETE: u8 = 68;

#[derive(Debug, Args)]
pub(crate) struct Options {
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten, next_help_heading = "For profiles")]
    terms: Terms,
    /// The JSON files of `offsim check`, or else those of `offsim profile`
    #[arg(required = true, value_name = "FILE", help_heading = None)]
    files: Vec<PathBuf>,
}

/// A stored format that can be merged.
pub(crate) trait Part: DeserializeOwned {
    const VERSION: u32;

    /// The rank whose file it is.
    fn rank(&self) -> Option<Rank>;

    fn remarks(&mut self) -> &mut Vec<String>;

    /// All of `parts` but their remarks. `lacks_ranks` says whether a job had more.
    fn merge(parts: Vec<Self>, lacks_ranks: bool) -> Self;
}

pub(crate) fn merge(options: &Options) -> Result<ExitCode, Error> {
    let mut files: Vec<(&Path, Value)> = Vec::new();
    for path in &options.files {
        if options.outputs.replaces(path) {
            return Err(unreadable(path, &"--json writes it too, so each merge would add to it"));
        }
        let value = read(path)?;
        // Patterns overlap easily, and nothing may count twice.
        if files.iter().all(|(_, earlier)| *earlier != value) {
            files.push((path, value));
        }
    }
    let (verdict, is_complete) = if files[0].1.get("rows").is_some() {
        let mut profile: Profile = merged(files, "rows", "profile")?;
        let output = options.outputs.prepare_only_json()?;
        let verdict = options.terms.show(&mut profile);
        output.map(|output| output.write(json(&profile).as_bytes())).transpose()?;
        (verdict, profile.is_complete)
    } else {
        let report: Report = merged(files, "findings", "check")?;
        if options.terms.are_given() {
            return Err(Error::Unsuitable(
                "--link and the budgets are for the files of `offsim profile`",
            ));
        }
        (options.outputs.prepare_merged()?.write(&report)?, report.is_complete)
    };
    Ok(verdict.unwrap_or(if is_complete { ExitCode::SUCCESS } else { INCOMPLETE.into() }))
}

fn read(path: &Path) -> Result<Value, Error> {
    let bytes = std::fs::read(path).map_err(|cause| unreadable(path, &cause))?;
    serde_json::from_slice(&bytes)
        .map_err(|cause| unreadable(path, &format!("it is not JSON: {cause}")))
}

fn unreadable(path: &Path, cause: &dyn ToString) -> Error {
    Error::Part { file: path.to_owned(), cause: cause.to_string() }
}

/// Only the files that `command` writes have the field `mark`.
fn merged<T: Part>(files: Vec<(&Path, Value)>, mark: &str, command: &str) -> Result<T, Error> {
    let parse = |(path, value): (&Path, Value)| {
        let cause = match (value.get(mark), &value["version"]) {
            (None, _) => format!("it is not from `offsim {command} --json`"),
            (_, version) if *version != T::VERSION => {
                format!("it has version {version}, and this offsim reads version {}", T::VERSION)
            }
            _ => return T::deserialize(value).map_err(|cause| unreadable(path, &cause)),
        };
        Err(unreadable(path, &cause))
    };
    let mut parts = files.into_iter().map(parse).collect::<Result<Vec<T>, _>>()?;
    parts.sort_by_key(|part| part.rank().map(|rank| rank.index));
    let (remarks, missing) = (remarks(&mut parts), missing_ranks(&parts));
    let mut merged = T::merge(parts, !missing.is_empty());
    merged.remarks().extend(remarks.into_iter().chain(missing));
    Ok(merged)
}

/// Each remark once, with the ranks that have it unless all do.
fn remarks(parts: &mut [impl Part]) -> Vec<String> {
    let mut all = Vec::<(String, Vec<u32>)>::new();
    for part in &mut *parts {
        let rank = part.rank().map(|rank| rank.index);
        for remark in part.remarks().drain(..) {
            match all.iter_mut().find(|(earlier, _)| *earlier == remark) {
                Some((_, ranks)) => ranks.extend(rank),
                None => all.push((remark, rank.into_iter().collect())),
            }
        }
    }
    let placed = all.into_iter().map(|(remark, ranks)| {
        let some = list(ranks.iter().copied()).filter(|_| ranks.len() < parts.len());
        some.map_or_else(|| remark.clone(), |ranks| format!("{ranks}: {remark}"))
    });
    placed.collect()
}

/// A remark for each job in which some ranks have no file. Jobs are told apart by their sizes, so a
/// file that a larger run has left behind does not pass for one of this run's.
fn missing_ranks(parts: &[impl Part]) -> Vec<String> {
    let ranks = parts.iter().filter_map(Part::rank);
    let present: BTreeSet<_> = ranks.filter_map(|rank| Some((rank.size?, rank.index))).collect();
    let sizes: BTreeSet<_> = present.iter().map(|&(size, _)| size).collect();
    let remark = |size| {
        let missing = list((0..size).filter(|&rank| !present.contains(&(size, rank))))?;
        Some(format!("there is no file for {missing} of {size}, so this is incomplete"))
    };
    sizes.into_iter().filter_map(remark).collect()
}

fn list(mut ranks: impl Iterator<Item = u32>) -> Option<String> {
    let named: Vec<_> = ranks.by_ref().take(MAX_RANKS).map(|rank| rank.to_string()).collect();
    let (noun, more) = (if named.len() == 1 { "rank" } else { "ranks" }, ranks.next());
    let more = if more.is_some() { " and more" } else { "" };
    (!named.is_empty()).then(|| format!("{noun} {}{more}", named.join(", ")))
}
