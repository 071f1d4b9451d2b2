//! The tables of the modules that this process has loaded.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, LazyLock};

use offsim_domain::{Address, HostAddr};
use offsim_liboffload_shared::routines;
use offsim_liboffload_shared::tables::Table;
use offsim_linux::sync::Mutex;
use offsim_runtime_sink::Tables;

use crate::openmp;

/// A module's entries, functions and statics, under the addresses of their nodes.
pub(crate) struct Module {
    pub(crate) nodes: [HostAddr; 3],
    pub(crate) tables: [Table<HostAddr>; 3],
}

static MODULES: Mutex<Vec<Module>> = Mutex::new(Vec::new());
static MERGED: LazyLock<Mutex<Arc<Tables>>> = LazyLock::new(|| Mutex::new(merge(&[])));
/// The number of times that [`MERGED`] has changed.
static CHANGES: AtomicU64 = AtomicU64::new(0);

/// The tables after some number of changes.
struct Known {
    changes: u64,
    tables: Arc<Tables>,
}

thread_local! {
    /// The tables that this thread has last used. There is no destructor, since
    /// registering one takes the loader's lock, so a thread that ends keeps its last tables alive.
    static KNOWN: ManuallyDrop<Cell<Option<Known>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Lends the tables to `body`, which may change them. It takes no lock unless they have changed since the last call.
#[inline]
pub(crate) fn with_current<T>(body: impl FnOnce(&Tables) -> T) -> T {
    let changes = CHANGES.load(Acquire);
    let known = KNOWN.with(|it| it.take()).filter(|known| known.changes == changes);
    let known = known.unwrap_or_else(|| Known { changes, tables: Arc::clone(&MERGED.lock()) });
    let result = body(&known.tables);
    KNOWN.with(|it| it.set(Some(known)));
    result
}

pub(crate) fn change(edit: impl FnOnce(&mut Vec<Module>)) {
    let mut modules = MODULES.lock();
    edit(&mut modules);
    *MERGED.lock() = merge(&modules);
    CHANGES.fetch_add(1, Release);
}

fn merge(modules: &[Module]) -> Arc<Tables> {
    let all = |which: usize| {
        let entries = modules.iter().flat_map(move |module| &module.tables[which]);
        entries.map(|(name, address)| (&**name, address.get()))
    };
    let built_in = (routines::ENTRY.as_bytes(), HostAddr::of(openmp::entry as *const ()).get());
    Arc::new(Tables {
        entries: all(0).chain([built_in]).collect(),
        functions: all(1).collect(),
        statics: all(2).collect(),
    })
}
