//! The host's tables, and pairing their statics with each sink's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use offsim_domain::intel::{self, Names, Static};
use offsim_domain::wire::{Greeting, StaticNames};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr};
use offsim_ports::CoiPort;
use parking_lot::{Mutex, RwLock};

use super::Host;
use crate::{Device, Error};

/// What one of the host's modules shares with the sink by name.
#[derive(Debug, Default)]
pub struct HostTables {
    /// The functions whose pointers may move.
    pub functions: Vec<(Box<[u8]>, HostAddr)>,
    /// The variables that the sink may have too.
    pub statics: Vec<Static>,
}

/// The identity of registered [`HostTables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TablesId(u64);

#[derive(Default)]
pub(super) struct Registry {
    modules: Mutex<BTreeMap<TablesId, HostTables>>,
    /// Those of all modules. A plan keeps the ones that it was made with.
    functions: RwLock<Arc<Names>>,
    /// Counts the changes of tables and images, on either of which the pairs depend.
    changes: AtomicU64,
}

impl Registry {
    /// It is never 0, which is the generation of a device that has not been greeted.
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

    fn change(&self, edit: impl FnOnce(&mut BTreeMap<TablesId, HostTables>)) {
        let mut modules = self.modules.lock();
        edit(&mut modules);
        let functions = modules.values().flat_map(|tables| &tables.functions);
        *self.functions.write() = Arc::new(functions.map(|(name, at)| (name, at.get())).collect());
        self.advance();
    }
}

/// The statics that one device has paired.
#[derive(Default)]
pub(super) struct Pairing {
    generation: AtomicU64,
    pairs: Mutex<BTreeMap<Static, DeviceAddr>>,
}

impl Pairing {
    #[inline]
    pub(super) fn is_up_to(&self, generation: u64) -> bool {
        self.generation.load(Acquire) >= generation
    }
}

impl<P: CoiPort> Host<P> {
    /// Adds a module's tables. Each device pairs the statics before its next operation.
    ///
    /// # Safety
    /// Until they are unregistered, each static has the size of the sink's of that name.
    pub unsafe fn register_tables(&self, tables: HostTables) -> TablesId {
        let id = TablesId(self.registry.advance());
        self.registry.change(|modules| drop(modules.insert(id, tables)));
        id
    }

    /// Removes a module's tables.
    pub fn unregister_tables(&self, id: TablesId) {
        self.registry.change(|modules| drop(modules.remove(&id)));
    }

    /// Greets a new device, and makes its pairs those of the tables that both sides have now.
    #[cold]
    pub(super) fn pair(
        &self,
        device: &Device<P>,
        pairing: &Pairing,
        generation: u64,
    ) -> Result<(), Error> {
        device.check()?;
        let mut pairs = pairing.pairs.lock();
        if pairing.is_up_to(generation) {
            return Ok(());
        }
        if !pairing.is_up_to(1) {
            self.greet(device)?;
        }
        let wanted = self.shared_statics(device)?;
        for (old, _) in pairs.extract_if(.., |old, address| wanted.get(old) != Some(address)) {
            // It fails only if the user has ended the association already, or the device is gone.
            let _ = device.disassociate(old.address);
        }
        for (variable, address) in wanted {
            if pairs.contains_key(&variable) {
                continue;
            }
            match device.ask(|planning| intel::pair(planning, &variable, address)) {
                Ok(_) => drop(pairs.insert(variable, address)),
                // It is another name of a static that is paired, as Fortran's `equivalence` makes.
                Err(Error::Map { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        pairing.generation.store(generation, Release);
        Ok(())
    }

    fn greet(&self, device: &Device<P>) -> Result<(), Error> {
        let (index, count) = (device.index(), self.device_count());
        let greeting = Greeting { index, count, context: self.options.context };
        let process = device.query(1, |message| greeting.write(message))?[0];
        self.options.on_start.inspect(|tell| tell(device.engine, process as u32));
        Ok(())
    }

    /// The host's statics that the sink has too, with their addresses there.
    fn shared_statics(&self, device: &Device<P>) -> Result<BTreeMap<Static, DeviceAddr>, Error> {
        let statics: Vec<Static> = {
            let modules = self.registry.modules.lock();
            let all = modules.values().flat_map(|tables| &tables.statics);
            // Of two with one name, the sink finds only the first.
            let mut names = BTreeSet::new();
            all.filter(|it| names.insert(&it.name) && it.len != ByteLen::ZERO).cloned().collect()
        };
        if statics.is_empty() {
            return Ok(BTreeMap::new());
        }
        let names = statics.iter().map(|variable| &*variable.name);
        let addresses =
            device.query(statics.len(), |message| StaticNames::write(names, message))?;
        let pairs = statics.into_iter().zip(addresses).filter(|&(_, address)| address != 0);
        Ok(pairs.map(|(variable, address)| (variable, DeviceAddr::new(address))).collect())
    }
}
