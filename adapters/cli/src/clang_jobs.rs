//! Running clang's steps one by one, so that a device's code can be marked between two of them.
//!
//! clang's driver prints the commands that it would run. The one that compiles for the device is split in
//! three. The first part stops at LLVM's assembly, the second instruments the marked text, and the third inlines
//! the hooks that the second has called.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Command;

/// The options by which a job is known to compile for a device. The second is that of release 16.
const FOR_DEVICE: [&str; 2] = ["-fopenmp-is-target-device", "-fopenmp-is-device"];
/// The options that make a job produce code of any form.
const ACTIONS: [&str; 4] = ["-emit-llvm-bc", "-emit-llvm", "-emit-obj", "-S"];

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

/// What `driver` would do, if that succeeds and compiles for a device. Its files would go in `folder`.
pub(crate) fn list(driver: &Command, folder: &Path) -> Option<Jobs> {
    let asks_only = driver.get_args().any(|argument| argument == "-###");
    let mut asking = Command::new(driver.get_program());
    let printed = asking.arg("-###").args(driver.get_args()).env("TMPDIR", folder).output().ok()?;
    let mut all = Jobs::default();
    for line in printed.stderr.split(|&byte| byte == b'\n') {
        let text = String::from_utf8_lossy(line);
        if line.starts_with(b" \"") {
            all.jobs.push(Job(shlex::bytes::split(line)?
                .into_iter()
                .map(OsString::from_vec)
                .collect()));
        } else if text.contains(": error: ") {
            return None;
        } else if text.contains(": warning: ") {
            all.warnings.push(text.into());
        }
    }
    (printed.status.success() && !asks_only && all.jobs.iter().any(Job::compiles_for_device))
        .then_some(all)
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

    fn compiles_for_device(&self) -> bool {
        let is_from_source = self.value_of("-x").is_some_and(|at| self.0[at] != "ir");
        self.has_any(&FOR_DEVICE) && self.has_any(&ACTIONS) && is_from_source
    }

    /// The parts of a job that compiles for a device, which meet at the files `assembly` and `bitcode`.
    pub(crate) fn split(&self, assembly: &Path, bitcode: &Path) -> Option<[Self; 3]> {
        // The marks are placed by the names of blocks, and findings name variables on the stack.
        let whole = self.clone().without(|word| word == "-discard-value-names");
        let first = whole.clone().writing(assembly, &["-emit-llvm", "-disable-llvm-passes"])?;
        let second = whole.clone().reading(assembly)?.writing(bitcode, &["-emit-llvm-bc"])?;
        let third = whole.reading(bitcode)?.without(|word| word.starts_with("-fsanitize"));
        self.compiles_for_device().then_some([first, second, third])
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
