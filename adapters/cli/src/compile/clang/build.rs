//! An instrumented build with clang, whose steps are run one by one so that the checks go in before the optimiser runs.
//! That removes and invents accesses.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use offsim_domain::operation::Build;

use super::jobs::{self, Job, Jobs};
use super::{accesses, marks};
use crate::error::Error;

/// How a function starts that is there only to be inlined, such as C's `inline` ones. The sanitizer skips those.
const FOR_INLINING: &str = "define available_externally ";
/// How such a function starts while the sanitizer runs.
const FOR_SANITIZER: &str = "define weak_odr ";

/// Why a build ends early.
enum Stop {
    Failed(ExitStatus),
    Error(Error),
}

/// Does what clang's `driver` would do, with offsim's steps between its own.
pub(crate) fn run(driver: &mut Command, build: Build) -> Result<ExitStatus, Error> {
    match run_jobs(driver, build) {
        Ok(()) => Ok(ExitStatus::default()),
        Err(Stop::Failed(status)) => Ok(status),
        Err(Stop::Error(error)) => Err(error),
    }
}

fn run_jobs(driver: &mut Command, build: Build) -> Result<(), Stop> {
    let folder = tempfile::tempdir().map_err(no_file)?;
    let Some(Jobs { jobs, warnings }) = jobs::list(driver, folder.path()).map_err(Stop::Error)?
    else {
        return succeed(driver);
    };
    // The driver itself prints the commands, and writes an entry of a compilation database.
    if driver.get_args().any(|it| it == "-v" || it.as_bytes().starts_with(b"-MJ")) {
        succeed(driver.arg("-fdriver-only"))?;
    } else {
        for warning in warnings {
            eprintln!("{warning}");
        }
    }
    jobs.into_iter().try_for_each(|job| {
        // The marks are placed by the names of blocks, and findings name variables on the stack.
        let job = if job.is_for_device() { job.keeping_names() } else { job };
        run_job(&job, build, folder.path())
    })
}

fn run_job(job: &Job, build: Build, folder: &Path) -> Result<(), Stop> {
    let [source, checked] = ["source.ll", "checked"].map(|name| folder.join(name));
    let Some([first, second, third]) = job.split(&source, &checked) else {
        return succeed(&mut job.command());
    };
    succeed(&mut first.command())?;

    let mut text = read(&source)?;
    if job.is_for_device() {
        text = if build == Build::Races { marks::mark(&text) } else { text };
        text = keep_struct_takers(&text) + &accesses::hooks(build);
    }
    let inlinable: HashSet<_> =
        text.lines().filter_map(|line| name_after(line, FOR_INLINING)).collect();
    if job.is_for_device() || !inlinable.is_empty() {
        std::fs::write(&source, relink(&text, &inlinable, FOR_INLINING, FOR_SANITIZER))
            .map_err(no_file)?;
    }

    if inlinable.is_empty() {
        succeed(&mut second.command())?;
    } else {
        succeed(&mut second.writing_assembly().command())?;
        let text = read(&checked)?;
        std::fs::write(&checked, relink(&text, &inlinable, FOR_SANITIZER, FOR_INLINING))
            .map_err(no_file)?;
    }
    succeed(&mut third.command())
}

/// The module in `text`, with an empty instruction in each function that takes a struct in registers. A report excuses the
/// caller's loads of such a struct only if the debug information has the call, and it has none that leaves no instruction.
fn keep_struct_takers(text: &str) -> String {
    let mut takes_struct = false;
    let parts = text.split_inclusive('\n').flat_map(|line| {
        if line.starts_with("define ") {
            takes_struct = line.contains(".coerce");
        }
        match line.split_once(", !dbg ").filter(|_| takes_struct && line.starts_with("  ret ")) {
            Some((_, place)) => {
                [r#"  call void asm sideeffect "nop", ""() nounwind, !dbg "#, place, line]
            }
            None => ["", "", line],
        }
    });
    parts.collect()
}

/// The name of the function that `line` defines, if the line has this `start`.
fn name_after<'a>(line: &'a str, start: &str) -> Option<&'a str> {
    Some(line.strip_prefix(start)?.split_once('@')?.1.split_once('(')?.0)
}

/// The module in `text`, with `new` in place of `old` at the start of these functions.
fn relink(text: &str, functions: &HashSet<&str>, old: &str, new: &str) -> String {
    let parts = text.split_inclusive('\n').flat_map(|line| match name_after(line, old) {
        Some(name) if functions.contains(name) => [new, &line[old.len()..]],
        _ => ["", line],
    });
    parts.collect()
}

/// The assembly in `file`. Only a comment that names the source may be other than ASCII.
fn read(file: &Path) -> Result<String, Stop> {
    Ok(String::from_utf8_lossy(&std::fs::read(file).map_err(no_file)?).into())
}

fn succeed(command: &mut Command) -> Result<(), Stop> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Stop::Failed(status)),
        Err(cause) => {
            Err(Stop::Error(Error::Exec { program: command.get_program().into(), cause }))
        }
    }
}

fn no_file(cause: std::io::Error) -> Stop {
    Stop::Error(Error::Write { file: std::env::temp_dir(), cause })
}
