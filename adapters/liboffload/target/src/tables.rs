//! The tables of the modules that this process has loaded.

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

#[inline]
pub(crate) fn current() -> Arc<Tables> {
    Arc::clone(&MERGED.lock())
}

pub(crate) fn change(edit: impl FnOnce(&mut Vec<Module>)) {
    let mut modules = MODULES.lock();
    edit(&mut modules);
    *MERGED.lock() = merge(&modules);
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
