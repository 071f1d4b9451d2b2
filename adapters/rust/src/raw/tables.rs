//! The entries, functions and statics that the host and the device find by name.

use std::fmt;

use offsim_domain::intel::Static;
use offsim_domain::wire::Failure;
use offsim_domain::{Address, ByteLen, HostAddr};
use offsim_runtime_host::intel::HostTables;
use offsim_runtime_sink::Sampling;

use super::VarDesc;

pub(crate) type Entry = unsafe fn(&mut Region<'_, '_>) -> Result<(), Refusal>;

/// A program's entries, functions and statics. Give [`Builder::tables`](crate::Builder::tables) a
/// function that makes them: it runs on the host and on each device, and so gives each its own
/// addresses.
#[derive(Debug, Default)]
#[must_use]
pub struct Tables {
    entries: Vec<(Box<[u8]>, u64)>,
    shared: HostTables,
    sampling: Option<fn(bool)>,
}

impl Tables {
    /// Tables with nothing in them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an entry. It [enters](Region::enter) its region, runs its kernel, and leaves.
    pub fn entry(
        mut self,
        name: &str,
        entry: unsafe fn(&mut Region<'_, '_>) -> Result<(), Refusal>,
    ) -> Self {
        self.entries.push((name.as_bytes().into(), HostAddr::of(entry as *const ()).get()));
        self
    }

    /// Adds a function whose pointer may move.
    pub fn function(mut self, name: &str, function: *const ()) -> Self {
        self.shared.functions.push((name.as_bytes().into(), HostAddr::of(function)));
        self
    }

    /// Adds a static, whose copy on a device is the static of that name there. Under OpenMP's
    /// rules, only updates move it.
    ///
    /// # Safety
    /// `variable` must point at a mutable static, and the static of this name on each device must
    /// have the same size.
    pub unsafe fn variable<T>(self, name: &str, variable: *mut T) -> Self {
        self.with_static(name, variable, false)
    }

    /// Adds a static that OpenMP's rules also move with its first and last reference, as `link`.
    ///
    /// # Safety
    /// `variable` must point at a mutable static, and the static of this name on each device must
    /// have the same size.
    pub unsafe fn linked_variable<T>(self, name: &str, variable: *mut T) -> Self {
        self.with_static(name, variable, true)
    }

    fn with_static<T>(mut self, name: &str, variable: *mut T, is_counted: bool) -> Self {
        let (address, len) = (HostAddr::of(variable), ByteLen::new(size_of::<T>() as u64));
        self.shared.statics.push(Static { name: name.as_bytes().into(), address, len, is_counted });
        self
    }

    /// Makes each device call `switch` with `true` as it starts to run kernels, and with `false`
    /// once none is running, to resume and pause a profiler. It replaces what `SEP_MONITOR` asks
    /// for.
    pub fn sampling(self, switch: fn(bool)) -> Self {
        Self { sampling: Some(switch), ..self }
    }

    pub(crate) fn for_host(self) -> HostTables {
        self.shared
    }

    pub(crate) fn for_sink(self) -> (offsim_runtime_sink::Tables, Option<Sampling>) {
        let (functions, statics) = (self.shared.functions, self.shared.statics);
        let tables = offsim_runtime_sink::Tables {
            entries: self.entries.into_iter().collect(),
            functions: functions.into_iter().map(|(name, at)| (name, at.get())).collect(),
            statics: statics.into_iter().map(|it| (it.name, it.address.get())).collect(),
        };
        (tables, self.sampling.map(Sampling::new).or_else(Sampling::from_env))
    }
}

/// One run of an entry.
#[derive(Debug)]
pub struct Region<'run, 'call>(pub(crate) &'run mut offsim_runtime_sink::Region<'call>);

impl Region<'_, '_> {
    /// Fills the variables that `vars` list, whose kinds must be the host's. The host may list more
    /// variables, unless it expects their values back. After a failure, return without running the
    /// kernel.
    ///
    /// # Safety
    /// Each variable must be what its kind says, and be large enough for what the host's descriptor
    /// names. It must stay valid until [`leave`](Self::leave).
    #[inline]
    pub unsafe fn enter(&mut self, vars: &[VarDesc]) -> Result<(), Refusal> {
        // SAFETY: our caller keeps each variable valid, of its kind and large enough, until it
        // leaves the region.
        unsafe { offsim_liboffload_shared::descriptors::enter(self.0, vars) }.map_err(Refusal)
    }

    /// Reads the variables whose values go back to the host.
    ///
    /// # Safety
    /// The variables that [`enter`](Self::enter) was given must still be valid.
    #[inline]
    pub unsafe fn leave(&mut self) -> Result<(), Refusal> {
        // SAFETY: the variables that filled this region are still valid, as our caller has promised.
        unsafe { self.0.leave() }.map_err(Refusal)
    }
}

/// Why an entry cannot take what the host has sent. Return it, and the host's offload fails.
#[derive(Debug)]
pub struct Refusal(pub(crate) Failure);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Refusal {}
