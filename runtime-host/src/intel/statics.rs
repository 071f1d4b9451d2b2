//! The host's tables of names, and pairing their static variables with each device's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use offsim_domain::intel::{self, Names, Static};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr};
use offsim_linux::sync::{Mutex, RwLock};
use offsim_ports::CoiPort;

use crate::{Device, Error};

/// What one of the host's modules shares with the sink by name.
#[derive(Debug, Default)]
pub struct HostTables {
    /// The functions whose pointers may be passed to the sink.
    pub functions: Vec<(Box<[u8]>, HostAddr)>,
    /// The variables that the sink may have too.
    pub statics: Vec<Static>,
}

/// The identity of registered [`HostTables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TablesId(u64);

/// The tables of all of the host's modules.
#[derive(Default)]
pub(super) struct Registry {
    modules: Mutex<BTreeMap<TablesId, HostTables>>,
    /// The functions of all modules. A plan keeps the list that it was made with.
    functions: RwLock<Arc<Names>>,
    /// Counts the changes of tables and of images, since the pairs depend on both.
    changes: AtomicU64,
}

impl Registry {
    /// A number that grows with each change. It is never 0, which stands for a new device.
    #[inline]
    pub(super) fn generation(&self) -> u64 {
        self.changes.load(Acquire) + 1
    }

    pub(super) fn advance(&self) -> u64 {
        self.changes.fetch_add(1, AcqRel)
    }

    #[inline]
    pub(super) fn functions(&self) -> Arc<Names> {
        Arc::clone(&self.functions.read())
    }

    pub(super) fn add(&self, tables: HostTables) -> TablesId {
        let id = TablesId(self.advance());
        self.change(|modules| drop(modules.insert(id, tables)));
        id
    }

    pub(super) fn remove(&self, id: TablesId) {
        self.change(|modules| drop(modules.remove(&id)));
    }

    fn change(&self, edit: impl FnOnce(&mut BTreeMap<TablesId, HostTables>)) {
        let mut modules = self.modules.lock();
        edit(&mut modules);
        let functions = modules.values().flat_map(|tables| &tables.functions);
        *self.functions.write() = Arc::new(functions.map(|(name, at)| (name, at.get())).collect());
        self.advance();
    }

    /// The host's statics that `device` has too, with their addresses there.
    fn shared_with<P: CoiPort>(
        &self,
        device: &Device<P>,
    ) -> Result<BTreeMap<Static, DeviceAddr>, Error> {
        let statics: Vec<Static> = {
            let modules = self.modules.lock();
            let all = modules.values().flat_map(|tables| &tables.statics);
            // Of two statics with one name, the sink finds only the first.
            let mut names = BTreeSet::new();
            all.filter(|it| names.insert(&it.name) && it.len != ByteLen::ZERO).cloned().collect()
        };
        if statics.is_empty() {
            return Ok(BTreeMap::new());
        }
        let names: Vec<_> = statics.iter().map(|variable| &*variable.name).collect();
        let addresses = device.find_statics(&names)?;
        let pairs = statics.into_iter().zip(addresses).filter(|&(_, address)| address != 0);
        Ok(pairs.map(|(variable, address)| (variable, DeviceAddr::new(address))).collect())
    }
}

/// The statics that one device has paired with the host's.
#[derive(Default)]
pub(super) struct Pairing {
    /// The registry's generation that the pairs are up to.
    generation: AtomicU64,
    pairs: Mutex<BTreeMap<Static, DeviceAddr>>,
}

impl Pairing {
    #[inline]
    pub(super) fn is_up_to(&self, generation: u64) -> bool {
        self.generation.load(Acquire) >= generation
    }

    /// Pairs the statics that both sides have now, and no others. A new device is first greeted.
    #[cold]
    pub(super) fn update<P: CoiPort>(
        &self,
        device: &Device<P>,
        registry: &Registry,
        generation: u64,
        greet: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        device.process().check()?;
        let mut pairs = self.pairs.lock();
        if self.is_up_to(generation) {
            return Ok(());
        }
        if !self.is_up_to(1) {
            greet()?;
        }
        let wanted = registry.shared_with(device)?;
        for (old, _) in pairs.extract_if(.., |old, address| wanted.get(old) != Some(address)) {
            // This fails only if the program has ended the association, or the device is gone.
            let _ = device.disassociate(old.address);
        }
        for (variable, address) in wanted {
            if pairs.contains_key(&variable) {
                continue;
            }
            match device.consult_table(|planning| intel::pair(planning, &variable, address)) {
                Ok(_) => drop(pairs.insert(variable, address)),
                // This is another name of a static that is paired, as Fortran's `equivalence` makes.
                Err(Error::Map { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        self.generation.store(generation, Release);
        Ok(())
    }
}
