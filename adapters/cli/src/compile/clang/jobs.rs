//! The commands that clang's driver would run, and their parts.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Command;

use crate::error::Error;

/// The options by which a job is known to compile for a device. The second is that of release 16.
const FOR_DEVICE: [&str; 2] = ["-fopenmp-is-target-device", "-fopenmp-is-device"];
/// The options that make a job produce code of any form.
const ACTIONS: [&str; 4] = ["-emit-llvm-bc", "-emit-llvm", "-emit-obj", "-S"];
/// The option that makes a job stop before LLVM's passes.
const NO_PASSES: &str = "-disable-llvm-passes";
/// The starts of the options that add something to the code each time that they are given.
const ONLY_ONCE: [&str; 4] =
    ["-fembed-", "-coverage-", "-fprofile-arcs", "-fprofile-instrument=llvm"];

/// The options for optimising code that has its checks. Those keep loops from being vectorised, which is no fault of the
/// user's. An access that loses its line takes that of the instruction before it, which is its check.
const OF_CHECKED_CODE: [&str; 3] = ["-Wno-pass-failed", "-mllvm", "-use-unknown-locations=Disable"];

/// One of the driver's commands.
#[derive(Clone, Debug)]
pub(crate) struct Job(Vec<OsString>);

/// What the driver would do.
#[derive(Debug, Default)]
pub(crate) struct Jobs {
    pub(crate) jobs: Vec<Job>,
    /// The driver's own warnings.
    pub(crate) warnings: Vec<String>,
}

/// What `driver` would do, if that succeeds and compiles anything. Its files would go in `folder`.
pub(crate) fn list(driver: &Command, folder: &Path) -> Result<Option<Jobs>, Error> {
    let asks_only = driver.get_args().any(|argument| argument == "-###");
    let mut asking = Command::new(driver.get_program());
    let printed = asking.arg("-###").args(driver.get_args()).env("TMPDIR", folder).output();
    let printed =
        printed.map_err(|cause| Error::Exec { program: driver.get_program().into(), cause })?;
    let mut all = Jobs::default();
    for line in printed.stderr.split(|&byte| byte == b'\n') {
        let text = String::from_utf8_lossy(line);
        if line.starts_with(b" \"") {
            let words = shlex::bytes::split(line).ok_or(Error::BrokenLine)?;
            all.jobs.push(Job(words.into_iter().map(OsString::from_vec).collect()));
        } else if text.contains(": error: ") {
            return Ok(None);
        } else if text.contains(": warning: ") {
            all.warnings.push(text.into());
        }
    }
    Ok((printed.status.success() && !asks_only && all.jobs.iter().any(Job::compiles))
        .then_some(all))
}

impl Job {
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    /// The position of the value that follows `option`.
    fn value_of(&self, option: &str) -> Option<usize> {
        self.0.iter().rposition(|it| it == option).map(|at| at + 1).filter(|&at| at < self.0.len())
    }

    fn has_any(&self, options: &[&str]) -> bool {
        self.0.iter().any(|word| options.iter().any(|option| word == option))
    }

    fn compiles(&self) -> bool {
        self.has_any(&["-cc1"]) && self.has_any(&ACTIONS)
    }

    pub(crate) fn is_for_device(&self) -> bool {
        self.has_any(&FOR_DEVICE)
    }

    /// The job, such that LLVM's values keep their names.
    pub(crate) fn keeping_names(self) -> Self {
        self.without(|word| word == "-discard-value-names")
    }

    /// The parts of a job that runs LLVM's passes, which meet at the files `source` and `checked`. The first stops before
    /// the passes, the second only inserts the checks, and the third optimises.
    pub(crate) fn split(&self, source: &Path, checked: &Path) -> Option<[Self; 3]> {
        let early = || self.clone().without(|word| ONLY_ONCE.iter().any(|it| word.starts_with(it)));
        let first = early().writing(source, &["-emit-llvm", NO_PASSES])?;
        let second = early().reading(source)?.writing(checked, &["-emit-llvm-bc", "-O0"])?;
        let mut third =
            self.clone().reading(checked)?.without(|word| word.starts_with("-fsanitize"));
        third.0.extend(OF_CHECKED_CODE.map(Into::into));
        (self.compiles() && !self.has_any(&[NO_PASSES])).then_some([first, second, third])
    }

    /// The job, with LLVM's assembly as its result in place of bitcode.
    pub(crate) fn writing_assembly(self) -> Self {
        Self(
            self.0
                .into_iter()
                .map(|word| if word == "-emit-llvm-bc" { "-emit-llvm".into() } else { word })
                .collect(),
        )
    }

    fn without(mut self, is_unwanted: impl Fn(&str) -> bool) -> Self {
        self.0.retain(|word| !word.to_str().is_some_and(&is_unwanted));
        self
    }

    /// The job with a file of LLVM's code in place of its source.
    fn reading(mut self, file: &Path) -> Option<Self> {
        let language = self.value_of("-x")?;
        self.0[language] = "ir".into();
        *self.0.get_mut(language + 1)? = file.into();
        Some(self)
    }

    /// The job with another `action`, whose result goes to `file`.
    fn writing(mut self, file: &Path, action: &[&str]) -> Option<Self> {
        let output = self.value_of("-o")?;
        self.0[output] = file.into();
        let mut job = self.without(|word| ACTIONS.contains(&word));
        job.0.extend(action.iter().map(Into::into));
        Some(job)
    }
}
