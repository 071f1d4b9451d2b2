//! Keeping findings: in memory, and in a file that outlives a crash.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use offsim_domain::check::{Directive, Entry, Finding, Frame, Kind, Names, Remark, Variable};
use offsim_domain::{Address, HostAddr};
use offsim_ports::{Stack, with_module};

const MAX_FINDINGS: usize = 1000;

/// A finding whose host addresses are not yet put in their modules. That takes the loader's lock,
/// under which the loader frees memory, so the checker must not hold its own meanwhile.
#[derive(Debug)]
pub(crate) struct Draft {
    pub(crate) finding: Finding,
    /// The module that knows its variable's type.
    pub(crate) module: Option<HostAddr>,
    pub(crate) stack: Option<Stack>,
    pub(crate) host_write: Option<Stack>,
}

impl Draft {
    pub(crate) fn new(kind: Kind, device: u32) -> Self {
        Self { finding: Finding::new(kind, device), module: None, stack: None, host_write: None }
    }

    pub(crate) fn finish(self) -> Finding {
        let Self { mut finding, module, stack, host_write } = self;
        let frames =
            |stack: Stack| stack.addresses().iter().filter_map(|&it| frame_at(it)).collect();
        finding.frames = stack.map_or(finding.frames, frames);
        finding.host_write = host_write.map(frames).unwrap_or_default();
        if let Some(variable) = &mut finding.variable {
            variable.module = module.and_then(|it| frame_at(it.get())).map(|frame| frame.module);
        }
        finding
    }
}

/// The place of one of this process's addresses in its module.
pub(crate) fn frame_at(address: u64) -> Option<Frame> {
    let (path, address) = with_module(address, |path, within| (path.to_owned(), within))?;
    let module =
        if path.is_empty() { "/proc/self/exe".into() } else { path.to_string_lossy().into() };
    Some(Frame { module, address })
}

/// What makes two findings the same.
type Key = (Kind, Option<Variable>, Vec<u64>, [Option<Directive>; 2]);

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// Where the file goes. Without it, findings are printed if that is wanted.
    folder: Option<PathBuf>,
    prints: bool,
    /// It is opened for each line, since a program may close or reuse any descriptor.
    file: Option<PathBuf>,
    /// Each with its count, and the count that the file has.
    findings: Vec<(Finding, u64, u64)>,
    numbers: HashMap<Key, usize>,
    remarks: BTreeSet<Remark>,
    /// A path to each module that holds after the process has gone.
    modules: HashMap<String, String>,
}

impl Log {
    pub(crate) fn new(folder: Option<PathBuf>, prints: bool) -> Self {
        Self { folder, prints, ..Self::default() }
    }

    /// Starts the file, unless that is done.
    pub(crate) fn open(&mut self) {
        let Some(folder) = self.folder.as_ref().filter(|_| self.file.is_none()) else { return };
        match new_file(folder, ".log") {
            Ok((_, path)) => self.file = Some(path),
            Err(cause) => {
                eprintln!(
                    "offsim: warning: findings cannot be kept in {}: {cause}",
                    folder.display()
                );
                (self.folder, self.prints) = (None, true);
            }
        }
        let rank = offsim_domain::Rank::find(|name| std::env::var(name).ok()).map(|it| it.index);
        let program = std::env::current_exe().unwrap_or_default().display().to_string();
        self.write(&Entry::Process { program, pid: std::process::id(), rank });
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.file.is_some()
    }

    /// One write for each line, so that a killed process leaves whole ones.
    fn write(&mut self, entry: &Entry) {
        if let (Some(file), Ok(mut line)) = (&self.file, serde_json::to_vec(entry)) {
            line.push(b'\n');
            if let Err(cause) =
                File::options().append(true).open(file).and_then(|mut it| it.write_all(&line))
            {
                eprintln!("offsim: warning: findings cannot be kept any more: {cause}");
                (self.file, self.folder, self.prints) = (None, None, true);
            }
        }
    }

    pub(crate) fn remark(&mut self, remark: Remark) {
        if self.remarks.insert(remark) {
            self.write(&Entry::Remark(remark));
        }
    }

    /// Adds a finding or counts it, and gives its number.
    pub(crate) fn add(&mut self, mut finding: Finding) -> Option<usize> {
        let places = finding.frames.iter().take(4).map(|frame| frame.address).collect();
        let directives = [finding.during.clone(), finding.mapped.clone()];
        let key = (finding.kind, finding.variable.clone(), places, directives);
        if let Some(&number) = self.numbers.get(&key) {
            self.findings[number].1 += 1;
            // A crash then loses no more than half of a count.
            if self.findings[number].1.is_power_of_two() {
                self.write_count(number);
            }
            return Some(number);
        }
        if self.findings.len() == MAX_FINDINGS {
            self.remark(Remark::TooManyFindings);
            return None;
        }
        let modules =
            finding.frames.iter_mut().chain(&mut finding.host_write).map(|it| &mut it.module);
        for module in modules.chain(finding.variable.as_mut().and_then(|it| it.module.as_mut())) {
            *module = self.lasting(module);
        }
        let at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        self.write(&Entry::Found { at, finding: Box::new(finding.clone()) });
        if self.prints && !self.is_kept() {
            let (kind, message) = (finding.kind, finding.message(&Names::plain(&finding)));
            eprintln!("offsim: {kind}: {message}; `offsim check` says where");
        }
        self.numbers.insert(key, self.findings.len());
        self.findings.push((finding, 1, 1));
        Some(self.findings.len() - 1)
    }

    pub(crate) fn add_rewrite(&mut self, finding: usize, store: &Frame) {
        let store = Frame { module: self.lasting(&store.module), address: store.address };
        self.write(&Entry::Rewritten { finding, store });
    }

    /// An image that only a device's memory has is saved beside the log.
    fn lasting(&mut self, module: &str) -> String {
        let save = |folder: &PathBuf| {
            let (mut copy, path) = new_file(folder, ".so").ok()?;
            std::io::copy(&mut File::open(module).ok()?, &mut copy).ok().map(|_| path)
        };
        let find = || {
            let path =
                std::fs::canonicalize(module).ok().or_else(|| self.folder.as_ref().and_then(save));
            path.map_or_else(|| module.to_owned(), |path| path.display().to_string())
        };
        self.modules.entry(module.to_owned()).or_insert_with(find).clone()
    }

    /// A device may use the path of an image that it has unloaded for another.
    pub(crate) fn forget_modules(&mut self) {
        self.modules.clear();
    }

    fn write_count(&mut self, finding: usize) {
        let (_, count, written) = &mut self.findings[finding];
        if let count = *count
            && std::mem::replace(written, count) != count
        {
            self.write(&Entry::Repeated { finding, count });
        }
    }

    pub(crate) fn write_counts(&mut self) {
        (0..self.findings.len()).for_each(|number| self.write_count(number));
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        self.findings.iter().map(|(finding, ..)| finding.clone()).collect()
    }
}

fn new_file(folder: &Path, suffix: &str) -> std::io::Result<(File, PathBuf)> {
    Ok(tempfile::Builder::new().prefix("").suffix(suffix).tempfile_in(folder)?.keep()?)
}
