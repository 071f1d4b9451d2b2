//! The checker itself: its settings, its locks and its findings.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use offsim_domain::check::{
    CHECK_VARIABLE, Finding, Kind, PROTECT_VARIABLE, Remark, STRICT_VARIABLE,
};
use offsim_domain::{BadSwitch, read_switch};
use offsim_linux::asan::ShadowMemory;
use offsim_linux::stack::Stack;

use crate::detectors::undeclared::Undeclared;
use crate::detectors::{coherence, lifetimes};
use crate::draft::Draft;
use crate::lock::Lock;
use crate::log::Log;
use crate::memory::objects::Objects;
use crate::state::State;

/// The checkers of this process, the newest last. A Rust program may have several runtimes.
static ALL: LazyLock<Lock<Vec<Weak<Checker>>>> =
    LazyLock::new(|| Lock::new(Vec::new(), |all| all.cloned().unwrap_or_default()));

/// The observer that finds mapping bugs. In a forked child it starts afresh, as the devices do.
#[derive(Debug)]
pub struct Checker {
    pub(crate) this: Weak<Self>,
    /// Whether a copy counts as a read of its source.
    pub(crate) is_strict: bool,
    /// Whether the host's stale pages are protected, in an instrumented program.
    protects_pages: bool,
    pub(crate) objects: Objects,
    hooks: OnceLock<Hooks>,
    state: Lock<State>,
    log: Lock<Log>,
    /// Whether a finding explains why the program is about to end.
    has_fatal_finding: AtomicBool,
    /// Whether the program is ending early, so that what it still has mapped is no leak.
    is_abandoned: AtomicBool,
}

/// What the hooks of an instrumented program provide.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hooks {
    pub(crate) memory: ShadowMemory,
    pub(crate) sees_free: bool,
}

impl Checker {
    /// A checker, if `is_wanted`, or else if the environment asks for one. Its findings go to
    /// `offsim check`. If only the environment asks, and that command is not there, they are printed.
    ///
    /// This is the only function of the checker's that takes the loader's lock.
    pub fn new(is_wanted: Option<bool>) -> Result<Option<Arc<Self>>, BadSwitch> {
        let switch =
            |name| read_switch(name, &std::env::var_os(name).unwrap_or_default().to_string_lossy());
        if !is_wanted.map_or_else(|| switch(CHECK_VARIABLE), Ok)? {
            return Ok(None);
        }
        Stack::prepare();
        let (is_strict, protects_pages) = (switch(STRICT_VARIABLE)?, switch(PROTECT_VARIABLE)?);
        let checker = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            is_strict,
            protects_pages,
            objects: Objects::default(),
            hooks: OnceLock::new(),
            state: Lock::default(),
            log: Lock::new(Log::new(is_wanted.is_none()), |parents| {
                // A log notices a fork by itself, and keeps what the child inherits.
                parents.map_or_else(|| Log::new(false), |it| std::mem::replace(it, Log::new(false)))
            }),
            has_fatal_finding: AtomicBool::new(false),
            is_abandoned: AtomicBool::new(false),
        });
        ALL.with(|all| {
            all.retain(|other| other.strong_count() > 0);
            all.push(Arc::downgrade(&checker));
        });
        Ok(Some(checker))
    }

    /// Takes in that the program is instrumented, so that the buffers which are made from now on can
    /// be watched for stale and unwritten data. `sees_free` says whether
    /// [`host_access`](Self::host_access) will hear of all memory that is freed.
    ///
    /// It does nothing unless the hooks have mapped this process's shadow memory.
    pub fn connect_hooks(&self, sees_free: bool) {
        if let Some(memory) = ShadowMemory::find() {
            self.hooks.get_or_init(|| Hooks { memory, sees_free });
            memory.mailbox().protects.store((self.protects_pages && sees_free).into(), Relaxed);
        }
    }

    /// What the checker has found so far, in order.
    pub fn findings(&self) -> Vec<Finding> {
        self.with_log(|log| log.findings()).unwrap_or_default()
    }

    /// Logs a finding that a front end has made itself.
    pub fn add_finding(&self, finding: Finding) {
        self.with_log(|log| log.add(finding));
    }

    /// What would leak if the program ended now.
    pub fn leaks(&self) -> Vec<Finding> {
        self.leaks_on(|_| true).into_iter().map(Draft::finish).collect()
    }

    /// Notes that the program is about to end because of a failure, and says whether `offsim check`
    /// will have a finding to show for it.
    pub fn abandon(&self) -> bool {
        self.is_abandoned.store(true, Relaxed);
        let is_explained = self.has_fatal_finding.load(Relaxed);
        let note_end = |log: &mut Log| {
            log.write_counts();
            // A script may ignore this process's status, and the run must not pass then.
            if !is_explained {
                log.open();
                log.remark(Remark::StoppedByRuntime);
            }
            log.is_kept()
        };
        self.with_log(note_end) == Some(true) && is_explained
    }

    pub(crate) fn all() -> Vec<Arc<Self>> {
        ALL.with(|all| all.iter().filter_map(Weak::upgrade).collect()).unwrap_or_default()
    }

    pub(crate) fn hooks(&self) -> Option<Hooks> {
        self.hooks.get().copied()
    }

    /// The end of the host's object, if that is known to come before the end of `bytes`.
    pub(crate) fn early_end(&self, bytes: &Range<u64>) -> Option<u64> {
        self.objects.early_end(self.hooks()?.memory, bytes)
    }

    /// Runs `body` on the state. The result is `None` if this thread is within the checker already.
    pub(crate) fn with_state<T>(&self, body: impl FnOnce(&mut State) -> T) -> Option<T> {
        self.state.with(|state| {
            if let Some(Hooks { memory, sees_free }) = self.hooks() {
                state.coherence.get_or_insert_with(|| coherence::Detector::new(memory, sees_free));
            }
            body(state)
        })
    }

    pub(crate) fn with_log<T>(&self, body: impl FnOnce(&mut Log) -> T) -> Option<T> {
        self.log.with(body)
    }

    /// Runs `detect` on the state, and logs its finding once the state is unlocked.
    pub(crate) fn detect(&self, detect: impl FnOnce(&mut State) -> Option<Draft>) {
        if let Some(draft) = self.with_state(detect).flatten() {
            self.report(draft);
        }
    }

    /// Logs a finding, and gives its number.
    pub(crate) fn report(&self, draft: Draft) -> Option<usize> {
        use Kind::{Crash, DeviceAccess, HostAccess, HostCall};
        if matches!(draft.finding.kind, HostAccess | DeviceAccess | HostCall | Crash) {
            self.note_fatal_finding();
        }
        let finding = draft.finish();
        self.with_log(|log| log.add(finding))?
    }

    pub(crate) fn note_fatal_finding(&self) {
        self.has_fatal_finding.store(true, Relaxed);
    }

    /// Notes something that limits the check.
    pub fn remark(&self, remark: Remark) {
        self.with_log(|log| log.remark(remark));
    }

    /// Watches the globals that `list` gives on `device`, in place of any earlier ones. `list` is
    /// called only if `generation`, which stands for the program's set of modules, has changed.
    pub fn watch_undeclared(
        &self,
        device: u32,
        generation: u64,
        list: impl FnOnce() -> Vec<Undeclared>,
    ) {
        if self.with_state(|it| it.device(device).undeclared.generation) != Some(Some(generation)) {
            let globals = list();
            self.with_state(|state| {
                let device = state.device(device);
                device.undeclared.replace(generation, globals, device.view.as_deref());
            });
        }
    }

    /// Reports what is still mapped on a device that stops, unless the program is ending early.
    pub(crate) fn report_leaks(&self, device: u32) {
        if !self.is_abandoned.load(Relaxed) {
            for leak in self.leaks_on(|number| number == device) {
                self.report(leak);
            }
            self.with_log(Log::end);
        }
        self.with_log(Log::write_counts);
    }

    fn leaks_on(&self, is_wanted: impl Fn(u32) -> bool) -> Vec<Draft> {
        let leaks = |state: &mut State| {
            let devices = state.devices.iter().filter(|(number, _)| is_wanted(**number));
            let mut live: Vec<_> = devices.flat_map(|(_, device)| device.buffers.live()).collect();
            live.sort_by_key(|buffer| buffer.id);
            live.into_iter().filter_map(|buffer| lifetimes::leak(buffer)).collect()
        };
        self.with_state(leaks).unwrap_or_default()
    }
}
