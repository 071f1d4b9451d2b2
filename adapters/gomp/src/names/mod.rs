//! The line of a directive and the names of its items, which GCC does not pass.
//!
//! The line is that of the call. An item has only an address, so its name is found as a debugger
//! would find it: the variables in scope are read, their pointers are followed, and the object that
//! explains the address best is written as a clause would have it. That must happen while the
//! directive's call is under way, because the variables' places and bounds are gone afterwards.
//!
//! A name only decorates a finding, so anything that cannot be read just leaves an item without one.
//! The way to each item's object is remembered, and a directive that runs again follows only that.

mod binary;
mod debug_info;
mod declarations;
mod evaluate;
mod expression;
mod fit;
mod forest;
mod guarded;
mod kernel;
mod memory;
mod module;
mod objects;
mod pairing;
mod scope;
mod search;
mod site;
mod stack;
mod types;
mod wanted;

use std::path::PathBuf;

use offsim_domain::source::{Language, Location, Variable};
use offsim_linux::modules::with_module_at;
use offsim_linux::sync::Mutex;
use rustc_hash::FxHashMap;

use self::module::Module;
use self::site::Site;
use crate::abi::RawItem;

/// What debug information says of one run of a directive.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) location: Option<Location>,
    pub(crate) language: Language,
    /// There is one for each item.
    pub(crate) variables: Vec<Option<Variable>>,
}

/// A module that has made a call. Another may be loaded at the same address later.
struct Loaded {
    path: PathBuf,
    base: u64,
    module: Option<Module>,
    /// The directives, by their return addresses and kernels. The optimiser may merge two calls.
    sites: FxHashMap<(u64, Option<u64>), Site>,
}

static LOADED: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());

/// Describes the directive whose call returns to `caller`, and is under way on this thread.
pub(crate) fn describe(caller: u64, kernel: Option<u64>, items: &[RawItem]) -> Source {
    let source = with_site(caller, kernel, |site, module| Source {
        location: site.location.clone(),
        language: site.language,
        variables: site.variables(module, items),
    });
    let variables = || vec![None; items.len()];
    source.unwrap_or_else(|| Source {
        location: None,
        language: Language::C,
        variables: variables(),
    })
}

/// The place and the language of the call that returns to `caller`.
pub(crate) fn locate(caller: u64, kernel: Option<u64>) -> (Option<Location>, Language) {
    with_site(caller, kernel, |site, _| (site.location.clone(), site.language)).unwrap_or_default()
}

fn with_site<T>(
    caller: u64,
    kernel: Option<u64>,
    visit: impl FnOnce(&mut Site, &Module) -> T,
) -> Option<T> {
    let (path, base) = with_module_at(caller, |it| (it.path().to_owned(), it.base()))?;
    let mut loaded = LOADED.lock();
    let known = loaded.iter().position(|it| it.base == base && it.path == path);
    let position = known.unwrap_or_else(|| {
        let module = Module::read(offsim_linux::modules::path_of(&path), base);
        loaded.push(Loaded { path, base, module, sites: FxHashMap::default() });
        loaded.len() - 1
    });
    let Loaded { module, sites, .. } = &mut loaded[position];
    let module = module.as_ref()?;
    Some(visit(
        sites.entry((caller, kernel)).or_insert_with(|| Site::new(module, caller, kernel)),
        module,
    ))
}
