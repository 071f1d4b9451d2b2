//! What has been learnt about one loaded executable or library.

use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::debug_info::Entry;
use super::declarations::{self, Declaration};
use super::kernel::{self, KernelVariable};
use super::scope::{self, Scope};
use super::types::Types;

/// Addresses here are those of the process. Each part is read when it is first needed.
pub(super) struct Module {
    pub(super) binary: Binary,
    pub(super) types: Types,
    /// What the loader has added to each address in the file.
    pub(super) base: u64,
    /// The functions of each unit, by the offset of its first entry.
    functions: RefCell<FxHashMap<u64, Arc<Functions>>>,
    scopes: RefCell<FxHashMap<u64, Arc<Scope>>>,
    /// The offset of each unit's first entry, and its variables that are outside functions.
    globals: OnceCell<Vec<(u64, Vec<Declaration>)>>,
}

#[derive(Default)]
struct Functions {
    /// The addresses in the file of some code, and the offset of the function that has it.
    code: Vec<(std::ops::Range<u64>, u64)>,
    /// The offset of the function that another is written in.
    hosts: FxHashMap<u64, u64>,
}

impl Module {
    pub(super) fn read(path: &Path, base: u64) -> Option<Self> {
        let binary = Binary::read(path)?;
        Some(Self {
            types: Types::new(binary.info),
            binary,
            base,
            functions: RefCell::default(),
            scopes: RefCell::default(),
            globals: OnceCell::new(),
        })
    }

    pub(super) fn in_file(&self, address: u64) -> u64 {
        address.wrapping_sub(self.base)
    }

    /// The scope of the call that returns to `return_address`. It is empty if nothing describes it.
    pub(super) fn scope(&self, return_address: u64) -> Arc<Scope> {
        let read = || {
            let function = self.function_at(return_address.wrapping_sub(1))?;
            let (binary, types) = (&self.binary, &self.types);
            let reader =
                scope::Reader { binary, types, return_address: self.in_file(return_address) };
            Some(reader.read(&function, |it| self.host_of(it)))
        };
        let mut scopes = self.scopes.borrow_mut();
        Arc::clone(
            scopes.entry(return_address).or_insert_with(|| read().unwrap_or_default().into()),
        )
    }

    pub(super) fn variables_of_kernel(&self, kernel: u64) -> Vec<KernelVariable> {
        self.function_at(kernel).map(|it| kernel::variables(&it)).unwrap_or_default()
    }

    /// The variables outside functions: of the unit that has the code at `address`, or of the others.
    pub(super) fn globals(
        &self,
        address: u64,
        of_own_unit: bool,
    ) -> impl Iterator<Item = &Declaration> {
        let read =
            |unit: Entry| (unit.offset(), declarations::in_unit(&unit, &self.binary, &self.types));
        let units = self.globals.get_or_init(|| self.binary.info.roots().map(read).collect());
        let own = self.binary.unit_at(self.in_file(address)).map(|unit| unit.offset());
        units
            .iter()
            .filter(move |(unit, _)| (Some(*unit) == own) == of_own_unit)
            .flat_map(|it| &it.1)
    }

    fn function_at(&self, address: u64) -> Option<Entry> {
        let address = self.in_file(address);
        let functions = self.functions_of(&self.binary.unit_at(address)?);
        self.binary.info.at(functions.code.iter().find(|(code, _)| code.contains(&address))?.1)
    }

    fn host_of(&self, function: &Entry) -> Option<Entry> {
        let declared = function.origins().last()?;
        self.binary.info.at(*self.functions_of(&declared.root()?).hosts.get(&declared.offset())?)
    }

    fn functions_of(&self, unit: &Entry) -> Arc<Functions> {
        let read = || {
            let mut functions = Functions::default();
            for (function, host) in unit.functions_of_unit() {
                functions
                    .code
                    .extend(function.code().map(|it| (it.begin..it.end, function.offset())));
                functions.hosts.extend(host.map(|host| (function.offset(), host)));
            }
            Arc::new(functions)
        };
        Arc::clone(self.functions.borrow_mut().entry(unit.offset()).or_insert_with(read))
    }
}
