//! What the checker needs of this dialect: its directives' names, and a way in for the hooks.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use offsim_domain::check::shadow::{AccessHook, Usage};
use offsim_domain::check::{Directive, Verb};
use offsim_domain::openmp::{Base, MapItem};
use offsim_domain::operation::{Clause, Item, Launch, Operation, Purpose};
use offsim_domain::{Address, HostAddr, HostMemory};
use offsim_runtime_host::RawMemory;
use rustc_hash::FxBuildHasher;

use crate::construct::{Action, Construct};
use crate::device;
use crate::runtime::Runtime;

impl Construct<'_> {
    /// # Safety
    /// The items describe the program's memory.
    #[cold]
    pub(crate) unsafe fn operation(&self) -> Arc<Operation> {
        let verb = match self.action {
            Action::Enter => Verb::Enter,
            Action::Exit => Verb::Exit,
            Action::Update => Verb::Update,
            Action::Launch(_) => Verb::Target,
        };
        let value = |base| match base {
            Base::Direct(base) => Some(base),
            // The planner refuses a pointer that lies behind a null one.
            Base::Pointer(at) if at.get() < 4096 => None,
            // SAFETY: the conditions are the caller's.
            Base::Pointer(at) => Some(unsafe { RawMemory::new() }.read_pointer(at)),
        };
        let maps = self.items.maps.iter().map(|item| match *item {
            MapItem::Literal(bits) => (Some(HostAddr::new(bits)), Purpose::Word),
            MapItem::Map(it) if it.span.is_empty() => (value(it.base), Purpose::Word),
            MapItem::Map(it) => (value(it.base), Purpose::Bytes(Some(it.span))),
            MapItem::Private { base, span, .. } => (Some(base), Purpose::Bytes(Some(span))),
            _ => (None, Purpose::Bytes(None)),
        });
        let motions = self.items.motions.iter().map(|_| (None, Purpose::Bytes(None)));
        let items = maps.chain(motions).enumerate();
        let items = items.map(|(at, (base, purpose))| Item {
            variable: self.items.variable(at),
            base,
            purpose,
            clause: self
                .items
                .maps
                .get(at)
                .copied()
                .map(Clause::Map)
                .or_else(|| self.items.motions.get(at).cloned().map(Clause::Motion)),
        });
        let directive = Directive { verb, location: self.location() };
        let mut operation = Operation::new(directive, items.collect());
        operation.module = Some(self.module());
        if let Action::Launch(it) = self.action {
            let symbol = self.device.kernel_symbol(it.id).unwrap_or_default();
            operation.launch =
                Some(Launch { id: it.id, symbol, teams: it.teams, thread_limit: it.thread_limit });
        }
        Arc::new(operation)
    }
}

/// The hooks call this as they are loaded.
#[unsafe(no_mangle)]
extern "C" fn offsim_check_connect(sees_free: bool) -> Option<AccessHook> {
    if device::identity().is_some() {
        return Some(ask_host);
    }
    // SAFETY: the hooks have mapped the marks, and are never unloaded.
    unsafe { Runtime::get()?.checker.as_ref()?.connect_hooks(sees_free) };
    Some(ask_checker)
}

extern "C" fn ask_checker(start: u64, len: u64, usage: Usage, caller: u64) -> bool {
    let checker = Runtime::get().and_then(|runtime| runtime.checker.as_ref());
    checker.is_some_and(|it| it.host_trapped(start..start.saturating_add(len), usage, caller))
}

/// The accesses that have been findings since the last launch, by a hash of their instruction and
/// their neighbourhood. A faulty loop would otherwise ask the host about each element.
static KNOWN: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
static KNOWS_ANY: AtomicBool = AtomicBool::new(false);

extern "C" fn ask_host(start: u64, len: u64, usage: Usage, caller: u64) -> bool {
    if usage == Usage::Free {
        return false;
    }
    let hash = FxBuildHasher.hash_one((caller, start >> 20));
    let known = &KNOWN[hash as usize % KNOWN.len()];
    if known.load(Relaxed) == hash {
        return true;
    }
    // What libc stores has no instruction of the user's.
    let is_finding = caller != 0
        && offsim_sim_device::report_poisoned_access(
            start..start.saturating_add(len),
            usage,
            caller,
        );
    if is_finding {
        known.store(hash, Relaxed);
        KNOWS_ANY.store(true, Relaxed);
    }
    is_finding
}

#[inline]
pub(crate) fn before_kernel() {
    if KNOWS_ANY.load(Relaxed) && KNOWS_ANY.swap(false, Relaxed) {
        for known in &KNOWN {
            known.store(0, Relaxed);
        }
    }
}
