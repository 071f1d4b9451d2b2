//! Keeping findings: in memory for the Rust API, and in a log for `offsim check`.
//!
//! The log is memory that the command shares, so writing to it needs no disk and no descriptor,
//! and each entry outlives a crash.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::ops::Range;
use std::time::SystemTime;

use offsim_domain::check::{
    Entry, Finding, Frame, Gap, Kind, LOG_VARIABLE, Names, Remark, Severity,
};
use offsim_domain::source::{Directive, Location};
use offsim_linux::job::own_rank;
use offsim_linux::log_channel::Writer;
use offsim_linux::process::Owner;

/// The most distinct findings that a process keeps. Reaching it fails the run.
const MAX_FINDINGS: usize = 100_000;
/// The most bytes in a log, with the device images that its findings refer to.
const CAPACITY: u32 = 2 << 30;
/// The number of frames, from the innermost, that tell two findings apart.
const KEY_FRAMES: usize = 4;

/// Findings that have the same key are counted as one.
type Key = (Kind, bool, Option<(String, Option<u32>)>, Vec<u64>, [Option<Directive>; 2]);

/// The findings of one checker in one process. A forked child starts with none, in a log of its own.
#[derive(Debug)]
pub(crate) struct Log {
    /// Where the log goes, if `offsim check` has started this process.
    addresses: Option<OsString>,
    /// Whether findings are printed while there is no log.
    prints: bool,
    owner: Owner,
    /// The log itself, which is opened as the first device starts.
    writer: Option<Writer>,
    findings: Vec<Counted>,
    /// The position of each finding, which is its number in the log.
    numbers: HashMap<Key, usize>,
    remarks: BTreeSet<Remark>,
    gaps: HashSet<(Directive, Gap)>,
    has_launched: bool,
    /// The directives that have run.
    run: HashSet<Location>,
    /// The loader's generation whose modules are logged.
    generation: Option<u64>,
    /// For each module's path, a name that the command can use after this process has gone.
    modules: HashMap<String, String>,
}

#[derive(Debug)]
struct Counted {
    finding: Finding,
    count: u64,
    /// The count that the log has, which may lag behind.
    logged_count: u64,
}

impl Log {
    /// A log for the command that the environment names. Without one, it `prints` if told to.
    pub(crate) fn new(prints: bool) -> Self {
        Self::for_command(std::env::var_os(LOG_VARIABLE).filter(|it| !it.is_empty()), prints)
    }

    fn for_command(addresses: Option<OsString>, prints: bool) -> Self {
        Self {
            addresses,
            prints,
            owner: Owner::this_process(),
            writer: None,
            findings: Vec::new(),
            numbers: HashMap::new(),
            remarks: BTreeSet::new(),
            gaps: HashSet::new(),
            has_launched: false,
            run: HashSet::new(),
            generation: None,
            modules: HashMap::new(),
        }
    }

    /// Hands this process's log to the command, unless that is done. If the command cannot be
    /// reached, it ends the process, which would otherwise pass unchecked.
    pub(crate) fn open(&mut self) {
        if !self.owner.is_this_process() {
            // What limited the parent's check limits the child's too.
            let remarks = std::mem::take(&mut self.remarks);
            *self = Self { remarks, ..Self::for_command(self.addresses.take(), self.prints) };
        }
        let Some(addresses) = self.addresses.as_ref().filter(|_| self.writer.is_none()) else {
            return;
        };
        self.writer.insert(Writer::open_or_exit(addresses, CAPACITY)).note_crashes();
        let program = std::env::current_exe().unwrap_or_default().display().to_string();
        let (pid, rank) = (std::process::id(), own_rank().map(|rank| rank.index));
        self.write(&Entry::Process { program, pid, rank }, &[]);
        for remark in self.remarks.clone() {
            self.write(&Entry::Remark(remark), &[]);
        }
    }

    /// Whether `offsim check` will show the findings.
    pub(crate) fn is_kept(&self) -> bool {
        self.writer.is_some()
    }

    /// Writes `entry` and the `payload` that follows it at once, so that the log has both or neither.
    fn write(&mut self, entry: &Entry, payload: &[u8]) {
        if let Some(writer) = &mut self.writer {
            // An entry has no map, so it cannot fail. An empty line would be reported as damage.
            let line = serde_json::to_vec(entry).unwrap_or_default();
            writer.append(&[&line, &b"\n"[..], payload].concat());
        }
    }

    /// Notes a limit of the check. One that comes before the log is opened waits until then.
    pub(crate) fn remark(&mut self, remark: Remark) {
        if !self.owner.is_this_process() {
            self.open();
        }
        if self.remarks.insert(remark) {
            self.write(&Entry::Remark(remark), &[]);
        }
    }

    /// Notes a limit of the search for races in `region`.
    pub(crate) fn add_gap(&mut self, region: &Directive, gap: Gap) {
        self.open();
        if self.gaps.insert((region.clone(), gap)) {
            self.write(&Entry::Gap(region.clone(), gap), &[]);
        }
    }

    /// Notes the launch of a kernel.
    pub(crate) fn note_launch(&mut self) {
        if !std::mem::replace(&mut self.has_launched, true) {
            self.write(&Entry::Launched, &[]);
        }
    }

    /// Notes that the directive at `location` runs, and says whether the command hears of that for the first time.
    pub(crate) fn note_run(&mut self, location: &Location) -> bool {
        let is_new = self.is_kept() && !self.run.contains(location);
        if is_new {
            self.open();
            self.run.insert(location.clone());
            self.write(&Entry::Ran(location.clone()), &[]);
        }
        is_new
    }

    /// Whether the modules of the loader's `generation` are logged.
    pub(crate) fn knows_modules(&self, generation: u64) -> bool {
        self.generation == Some(generation)
    }

    /// Notes the `paths` of those modules of the loader's `generation` that have directives.
    pub(crate) fn add_modules(&mut self, generation: u64, paths: Vec<String>) {
        self.generation = Some(generation);
        for path in paths {
            let name = self.lasting_name(&path);
            self.write(&Entry::Module(name), &[]);
        }
    }

    /// Adds a finding, or counts it with an equal one. Returns its number, unless there are too many.
    pub(crate) fn add(&mut self, finding: Finding) -> Option<usize> {
        self.open();
        // Buffers from one allocator differ only in its callers.
        let stacks = [&finding.frames, &finding.mapping_stack];
        let frames = stacks.into_iter().flat_map(|stack| stack.iter().take(KEY_FRAMES));
        let places = frames.map(|frame| frame.address).collect();
        let directives = [finding.during.clone(), finding.mapped.clone()];
        let variable = finding.variable.as_ref().map(|it| (it.label().to_owned(), it.line));
        let is_error = finding.severity() == Severity::Error;
        let key = (finding.kind, is_error, variable, places, directives);
        if let Some(&number) = self.numbers.get(&key) {
            self.findings[number].count += 1;
            // A crash then loses no more than half of a count, and the log stays small.
            if self.findings[number].count.is_power_of_two() {
                self.write_count(number);
            }
            return Some(number);
        }
        let number = self.findings.len();
        if number == MAX_FINDINGS {
            self.remark(Remark::TooManyFindings);
            return None;
        }
        if self.is_kept() {
            let mut finding = Box::new(finding.clone());
            finding.modules_mut().for_each(|module| *module = self.lasting_name(module));
            let at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
            self.write(&Entry::Found { at, finding }, &[]);
        } else if self.prints {
            let (kind, message) = (finding.kind, finding.message(&Names::plain(&finding)));
            let _ =
                writeln!(std::io::stderr(), "offsim: {kind}: {message}; `offsim check` says where");
        }
        self.numbers.insert(key, number);
        self.findings.push(Counted { finding, count: 1, logged_count: 1 });
        Some(number)
    }

    /// Notes that `store` has followed the load of the finding with this number, to the same bytes.
    pub(crate) fn add_rewrite(&mut self, finding: usize, store: &Frame) {
        if self.has_logged(finding) {
            let store = Frame { module: self.lasting_name(&store.module), address: store.address };
            self.write(&Entry::Rewritten { finding, store }, &[]);
        }
    }

    /// Notes that the kernel of the finding with this number has `used` these bytes of the variable.
    pub(crate) fn add_reach(&mut self, finding: usize, used: Range<i64>) {
        let Some(Counted { finding: known, .. }) = self.findings.get_mut(finding) else { return };
        let before = known.wanted.clone().unwrap_or(used.clone());
        let hull = before.start.min(used.start)..before.end.max(used.end);
        // A kernel that runs a million times must not add a million entries.
        if known.wanted.replace(hull.clone()) != Some(hull) {
            self.write(&Entry::Reached { finding, used }, &[]);
        }
    }

    /// Notes that an update of the whole mapping may not mend the finding with this number.
    pub(crate) fn add_risky_update(&mut self, finding: usize) {
        if let Some(known) = self.findings.get_mut(finding)
            && !std::mem::replace(&mut known.finding.is_update_risky, true)
        {
            self.write(&Entry::RiskyUpdate { finding }, &[]);
        }
    }

    fn has_logged(&self, finding: usize) -> bool {
        self.is_kept() && finding < self.findings.len()
    }

    /// The real path of a module. A device's image has none, so it is copied into the log.
    ///
    /// If even that fails, the finding only loses the line of its access.
    fn lasting_name(&mut self, module: &str) -> String {
        if let Some(name) = self.modules.get(module) {
            return name.clone();
        }
        let path = std::fs::canonicalize(module).map(|path| path.display().to_string());
        let Ok(name) = path.or_else(|_| std::fs::read(module).map(|it| self.add_image(&it))) else {
            return module.to_owned();
        };
        self.modules.insert(module.to_owned(), name.clone());
        name
    }

    /// Names an image after its contents, so that the command keeps one copy for all processes.
    fn add_image(&mut self, image: &[u8]) -> String {
        let mut hasher = DefaultHasher::new();
        hasher.write(image);
        let name = format!("device-image-{:016x}", hasher.finish());
        self.write(&Entry::Image { name: name.clone(), len: image.len() }, image);
        name
    }

    /// Forgets the modules' paths, because a device may reuse that of an image that it has unloaded.
    pub(crate) fn forget_modules(&mut self) {
        self.modules.clear();
    }

    fn write_count(&mut self, finding: usize) {
        let Counted { count, logged_count, .. } = &mut self.findings[finding];
        let count = *count;
        if std::mem::replace(logged_count, count) != count {
            self.write(&Entry::Repeated { finding, count }, &[]);
        }
    }

    /// Brings the counts in the log up to date.
    pub(crate) fn write_counts(&mut self) {
        (0..self.findings.len()).for_each(|number| self.write_count(number));
    }

    /// Notes that a device has stopped in the normal way, after the search for leaks on it.
    pub(crate) fn end(&mut self) {
        self.write_counts();
        self.write(&Entry::Ended, &[]);
    }

    /// This process's findings, in the order in which they were made.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let own = self.findings.iter().filter(|_| self.owner.is_this_process());
        own.map(|counted| counted.finding.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use offsim_linux::log_channel::Collector;

    use super::*;

    /// The entries that `run` makes, after the first.
    fn entries(run: impl FnOnce(&mut Log)) -> Vec<Entry> {
        let (collector, mut bytes) = (Collector::new().unwrap(), Vec::new());
        let mut log = Log::for_command(Some(collector.addresses(None)), false);
        let run = move || {
            run(&mut log);
            drop(log);
        };
        collector.collect_during(|log| bytes = log.unwrap().bytes, run).unwrap();
        serde_json::Deserializer::from_slice(&bytes)
            .into_iter()
            .skip(1)
            .map(Result::unwrap)
            .collect()
    }

    fn finding_at(address: u64) -> Finding {
        let mut finding = Finding::new(Kind::OutOfBounds, 0);
        finding.frames = vec![Frame { module: "/".into(), address }];
        finding
    }

    #[test]
    fn repeats_and_reaches_are_logged_only_as_they_grow() {
        let entries = entries(|log| {
            log.remark(Remark::NotInstrumented);
            for used in [0..8, 0..8, 2..4, 4..12, 0..12] {
                assert_eq!(log.add(finding_at(1)), Some(0));
                log.add_reach(0, used);
            }
            assert_eq!(log.findings()[0].wanted, Some(0..12));
            log.end();
        });
        let repeated = |count| Entry::Repeated { finding: 0, count };
        let reached = |used| Entry::Reached { finding: 0, used };
        assert_eq!(entries[0], Entry::Remark(Remark::NotInstrumented));
        assert_eq!(
            entries[2..],
            [reached(0..8), repeated(2), repeated(4), reached(4..12), repeated(5), Entry::Ended]
        );
    }

    #[test]
    fn a_finding_past_the_limit_fails_the_check() {
        let entries = entries(|log| {
            let filler =
                || Counted { finding: Finding::new(Kind::Leak, 0), count: 1, logged_count: 1 };
            log.findings.resize_with(MAX_FINDINGS - 1, filler);
            let numbers = [1, 2, 1].map(|address| log.add(finding_at(address)));
            assert_eq!(numbers, [Some(MAX_FINDINGS - 1), None, Some(MAX_FINDINGS - 1)]);
        });
        assert!(entries.contains(&Entry::Remark(Remark::TooManyFindings)));
    }
}
