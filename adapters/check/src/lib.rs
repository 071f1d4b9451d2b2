//! Finding mapping bugs.
//!
//! The [`Checker`] observes the executor's steps, so it knows each buffer's story. A backend's
//! [`Inspector`] tells it of the accesses that fault, and instrumented code of those that are
//! marked. The design choices:
//!
//! - **A thread that traps waits for the verdict**, so a finding is in the log before it can crash.
//! - **All rules run on the host.** A device only says what it touched.
//! - **It never calls the loader, or waits for a device, under its lock.** Every `free` may want that.

mod bounds;
mod buffers;
mod coherence;
mod culprit;
mod draft;
mod lifetimes;
mod log;
mod memory;
mod objects;
mod piece;
mod pieces;
mod sections;
mod steps;
mod traps;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock, Weak};

use offsim_domain::check::{CHECK_VARIABLE, Finding, Frame, Kind, Remark, STRICT_VARIABLE, Touch};
use offsim_domain::{Address, BadSwitch, DeviceAddr, HostAddr, read_switch};
use offsim_ports::{Access, Inspector, Stack};
use parking_lot::Mutex;

use crate::buffers::{Buffer, Buffers};
use crate::coherence::Watch;
use crate::draft::Draft;
use crate::log::Log;
use crate::memory::HostMarks;
use crate::objects::Objects;
use offsim_domain::operation::{Item, Operation, Purpose};
use offsim_domain::source::Directive;

/// A forked child may have inherited a lock from a thread that it lacks, and has no device.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Those of this process.
static ALL: Mutex<Vec<Weak<Checker>>> = Mutex::new(Vec::new());

/// Tells the checker that has a device's `address`, or else the newest, that the host's
/// `instruction` has faulted on it.
pub fn host_faulted(device: u32, address: DeviceAddr, access: Access, instruction: HostAddr) {
    let all = Checker::locked(&ALL, |all| all.iter().filter_map(Weak::upgrade).collect::<Vec<_>>());
    let all = all.unwrap_or_default();
    let owner = all.iter().find_map(|it| Some((it, it.draft_of_device_access(device, address)?)));
    let fallback = || Some((all.last()?, Draft::new(Kind::DeviceAccess, device)));
    let Some((checker, mut draft)) = owner.or_else(fallback) else { return };
    draft.finding.touch = Some(Touch { is_write: access == Access::Write, is_on_host: true });
    draft.finding.during = steps::current_directive();
    draft.stack = Some(Stack::of_fault(instruction.get()));
    checker.report(Some(draft));
}

/// The observer that finds mapping bugs.
#[derive(Debug)]
pub struct Checker {
    this: Weak<Self>,
    is_strict: bool,
    /// There are none unless the program is instrumented.
    marks: OnceLock<HostMarks>,
    objects: Objects,
    state: Mutex<State>,
    log: Mutex<Log>,
    /// The program is ending early, so what it still has mapped is no leak.
    is_abandoned: AtomicBool,
}

/// The operation that a step belongs to. A routine's steps belong to none.
fn or_routine(operation: Option<&Arc<Operation>>) -> Arc<Operation> {
    operation.cloned().unwrap_or_else(|| Arc::new(Operation::new(Directive::ROUTINE, Vec::new())))
}

#[derive(Debug, Default)]
struct State {
    devices: BTreeMap<u32, OnDevice>,
    /// There is none unless the program is instrumented.
    watch: Option<Watch>,
    buffer_count: u64,
    /// The finding of each load of unwritten bytes that no store has followed yet, by its device.
    doubts: HashMap<(Option<u32>, Range<u64>), usize>,
}

#[derive(Debug, Default)]
struct OnDevice {
    inspector: Option<Arc<dyn Inspector>>,
    buffers: Buffers,
    /// Those that are running, the latest last.
    kernels: Vec<Kernel>,
}

#[derive(Debug)]
struct Kernel {
    operation: Arc<Operation>,
    buffers: Vec<Arc<Buffer>>,
    /// The findings of this run, by their stacks and their buffers. Each counts once.
    found: HashSet<(Kind, Vec<Frame>, Option<u64>)>,
}

impl State {
    fn device(&mut self, index: u32) -> &mut OnDevice {
        self.devices.entry(index).or_default()
    }

    fn next_buffer(&mut self, device: u32) -> (u64, Option<Arc<dyn Inspector>>) {
        self.buffer_count += 1;
        (self.buffer_count, self.device(device).inspector.clone())
    }
}

impl Checker {
    /// A checker, if `is_wanted`, or else if the environment asks for one. Its findings go to the
    /// folder that the environment names. If only the environment asks, and names none, they are
    /// printed.
    pub fn new(is_wanted: Option<bool>) -> Result<Option<Arc<Self>>, BadSwitch> {
        static AT_FORK: Once = Once::new();
        extern "C" fn in_child() {
            IS_FORKED.store(true, Relaxed);
        }
        let switch =
            |name| read_switch(name, &std::env::var_os(name).unwrap_or_default().to_string_lossy());
        if !is_wanted.map_or_else(|| switch(CHECK_VARIABLE), Ok)? {
            return Ok(None);
        }
        // SAFETY: the handler only sets a flag.
        AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        let is_strict = switch(STRICT_VARIABLE)?;
        let checker = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            is_strict,
            marks: OnceLock::new(),
            objects: Objects::default(),
            state: Mutex::default(),
            log: Mutex::new(Log::new(is_wanted.is_none())),
            is_abandoned: AtomicBool::new(false),
        });
        let mut all = ALL.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&checker));
        Ok(Some(checker))
    }

    /// Watches the buffers that are made from now on for stale and unwritten data. `sees_free` says
    /// whether [`host_trapped`](Self::host_trapped) will hear of all memory that is freed.
    ///
    /// # Safety
    /// This process has mapped its [marks](offsim_domain::check::shadow) for good.
    pub unsafe fn connect_hooks(&self, sees_free: bool) {
        // SAFETY: the conditions are the caller's.
        let marks = *self.marks.get_or_init(|| unsafe { HostMarks::new() });
        self.with_state(|state| {
            _ = state.watch.get_or_insert_with(|| Watch::new(marks, sees_free));
        });
    }

    /// What it has found so far, in order.
    pub fn findings(&self) -> Vec<Finding> {
        self.with_log(|log| log.findings()).unwrap_or_default()
    }

    /// What would leak if the program ended now.
    pub fn leaks(&self) -> Vec<Finding> {
        self.leaks_of(|_| true).into_iter().map(Draft::finish).collect()
    }

    /// Notes that the program is about to end because of a failure, and says whether `offsim check`
    /// will have a finding to show for it.
    pub fn abandon(&self) -> bool {
        let ends_program = |finding: &Finding| {
            matches!(
                finding.kind,
                Kind::HostAccess | Kind::DeviceAccess | Kind::PartialOverlap | Kind::NotPresent
            )
        };
        self.is_abandoned.store(true, Relaxed);
        let is_explained = |log: &mut Log| {
            log.write_counts();
            log.is_kept() && log.findings().iter().any(ends_program)
        };
        self.with_log(is_explained).unwrap_or(false)
    }

    fn marks(&self) -> Option<HostMarks> {
        self.marks.get().copied()
    }

    /// Runs `body` under `lock`, unless this thread holds one already: the checker's own `free`
    /// comes back to it, and so may a signal handler.
    fn locked<T, R>(lock: &Mutex<T>, body: impl FnOnce(&mut T) -> R) -> Option<R> {
        thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
        if IS_FORKED.load(Relaxed) || IS_INSIDE.replace(true) {
            return None;
        }
        let result = body(&mut lock.lock());
        IS_INSIDE.set(false);
        Some(result)
    }

    fn with_state<T>(&self, body: impl FnOnce(&mut State) -> T) -> Option<T> {
        Self::locked(&self.state, body)
    }

    fn with_log<T>(&self, body: impl FnOnce(&mut Log) -> T) -> Option<T> {
        Self::locked(&self.log, body)
    }

    /// Logs a finding, and gives its number.
    fn report(&self, draft: Option<Draft>) -> Option<usize> {
        let finding = draft?.finish();
        self.with_log(|log| log.add(finding))?
    }

    fn remark(&self, remark: Remark) {
        self.with_log(|log| log.remark(remark));
    }

    fn start(&self, device: u32, inspector: Option<&Arc<dyn Inspector>>) {
        Stack::prepare();
        self.with_log(Log::open);
        self.with_state(|state| state.device(device).inspector = inspector.cloned());
        let this = self.this.clone();
        inspector.inspect(|it| {
            it.listen(Box::new(move |trap| {
                this.upgrade().is_some_and(|it| it.kernel_trapped(device, trap))
            }));
        });
    }

    fn stop(&self, device: u32) {
        if !self.is_abandoned.load(Relaxed) {
            self.leaks_of(|index| index == device)
                .into_iter()
                .for_each(|leak| _ = self.report(Some(leak)));
            self.with_log(Log::end);
        }
        self.with_log(Log::write_counts);
    }

    fn leaks_of(&self, is_wanted: impl Fn(u32) -> bool) -> Vec<Draft> {
        let is_mapping = |it: &&Arc<Buffer>| {
            it.host.is_some()
                && it.image.is_none()
                && it.first_item().is_none_or(|item| item.purpose != Purpose::Frame)
        };
        let leaks = |state: &mut State| {
            let devices = state.devices.iter().filter(|(index, _)| is_wanted(**index));
            let mut leaked: Vec<_> =
                devices.flat_map(|(_, device)| device.buffers.live()).filter(is_mapping).collect();
            leaked.sort_by_key(|buffer| buffer.id);
            leaked.iter().map(|buffer| buffer.draft(Kind::Leak, buffer.span.start())).collect()
        };
        self.with_state(leaks).unwrap_or_default()
    }
}
