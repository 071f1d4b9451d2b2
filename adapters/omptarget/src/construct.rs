//! Carrying out one directive.

use offsim_domain::check::Location;
use offsim_domain::openmp::Kernel;
use offsim_domain::operation::Operation;
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_runtime_host::Error;
use offsim_runtime_sink::stdio;

use crate::abi::{Ident, MapArrays, MapType, c_text};
use crate::activity::Activity;
use crate::fatal::Problem;
use crate::items::Items;
use crate::runtime::{Device, Runtime};
use crate::source;

/// The device number that stands for the default device.
const DEFAULT_DEVICE: i64 = -1;
/// The number of teams of a region that has no `teams` construct.
pub(crate) const NO_TEAMS: i32 = -1;

/// A directive, as the program calls it.
#[derive(Clone, Copy)]
pub(crate) struct Directive<'a> {
    pub(crate) ident: Option<&'a Ident>,
    pub(crate) device: i64,
    pub(crate) count: usize,
    pub(crate) arrays: MapArrays,
}

/// What a directive does.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Enter,
    Exit,
    Update,
    Launch(Launch),
}

/// A target region.
#[derive(Clone, Copy)]
pub(crate) struct Launch {
    /// The address by which the host knows the kernel.
    pub(crate) id: HostAddr,
    /// The version of the arguments, which decides how the kernel is called.
    version: u32,
    /// The number that is asked for, or zero for any.
    pub(crate) teams: u32,
    /// The limit that the device must apply, or zero for none.
    pub(crate) thread_limit: u32,
}

/// A directive whose device is found and whose items are read.
pub(crate) struct Construct<'a> {
    directive: &'a Directive<'a>,
    pub(crate) action: Action,
    pub(crate) runtime: &'a Runtime,
    pub(crate) device: &'a Device,
    pub(crate) items: &'a Items,
}

impl Launch {
    /// Call this on the thread that meets the region.
    #[inline]
    pub(crate) fn new(id: HostAddr, version: u32, teams: i32, thread_limit: i32) -> Self {
        let thread_limit = match (teams, thread_limit) {
            (NO_TEAMS, limit) => Some(limit),
            // `target parallel` passes one team, and mixes its limit with its `num_threads`. The
            // compiler has also made the true limit that of the current task.
            (1, 1..) => Runtime::get().and_then(|runtime| runtime.settings.thread_limit()),
            // The clauses of a `teams` construct are compiled into the kernel.
            _ => None,
        };
        let thread_limit = thread_limit.and_then(|limit| limit.try_into().ok()).unwrap_or(0);
        Self { id, version, teams: teams.try_into().unwrap_or(1), thread_limit }
    }
}

impl Directive<'_> {
    /// Carries out the directive, and says whether a device did. A failure ends the program.
    ///
    /// # Safety
    /// The directive and the action are as the compiler emitted them.
    #[inline]
    pub(crate) unsafe fn run(&self, action: Action) -> bool {
        let Some(runtime) = Runtime::get() else { return false };
        let number = Self::resolve(runtime, self.device);
        let place = || self.place(runtime, action, number);
        let outcome = runtime.device_for_construct(number).and_then(|device| {
            // SAFETY: the conditions are the caller's.
            let run = |it| Items::with(|items| unsafe { self.run_on(runtime, it, action, items) });
            Activity { place: &place, construct: None }.during(|| device.map(run).transpose())
        });
        outcome.unwrap_or_else(|problem| problem.at(place()).abort()).is_some()
    }

    /// The number of the device that a directive means.
    #[inline]
    pub(crate) fn resolve(runtime: &Runtime, device: i64) -> i64 {
        if device == DEFAULT_DEVICE { runtime.settings.default_device() } else { device }
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline]
    unsafe fn run_on(
        &self,
        runtime: &Runtime,
        device: &Device,
        action: Action,
        items: &mut Items,
    ) -> Result<(), Problem> {
        if let Action::Launch(launch) = action
            && runtime.conventions.has_environment(launch.id, launch.version)?
        {
            items.push_literal(u64::MAX);
        }
        let memory = runtime.requirements.memory();
        // SAFETY: the arrays are the compiler's, and describe the program's memory and kernel.
        let outcome = unsafe {
            match action {
                Action::Update => items.read_motions(&self.arrays, self.count, memory)?,
                _ => items.read_maps(&self.arrays, self.count, memory)?,
            }
            let construct = Construct { directive: self, action, runtime, device, items };
            let operation = device.is_observed().then(|| construct.operation());
            runtime.watchers.around(&construct, || construct.carry_out(operation.as_ref()))
        };
        outcome.map_err(|error| {
            let variable = error.item().and_then(|position| items.expression(position));
            Problem::from(error).about(variable)
        })
    }

    /// Where the directive is in the source.
    #[cold]
    fn location(&self, runtime: &Runtime, action: Action) -> Option<Location> {
        let from_name = || match action {
            Action::Launch(it) => source::kernel_place(&runtime.engine.symbol_name(it.id)?),
            _ => None,
        };
        // SAFETY: the text is the compiler's constant.
        let from_ident =
            self.ident.and_then(|it| source::directive_place(unsafe { c_text(it.text) }));
        from_ident.or_else(from_name)
    }

    #[cold]
    fn source(&self, runtime: &Runtime, action: Action) -> String {
        self.location(runtime, action)
            .map_or_else(|| "an unknown place (build with -g)".into(), |it| it.to_string())
    }

    #[cold]
    fn place(&self, runtime: &Runtime, action: Action, device: i64) -> String {
        let what = match action {
            Action::Enter => "at the start of the data region",
            Action::Exit => "at the end of the data region",
            Action::Update => "in the target update",
            Action::Launch(_) => "in the target region",
        };
        format!("{what} at {}, on device {device}", self.source(runtime, action))
    }
}

impl Construct<'_> {
    /// # Safety
    /// The items describe the program's memory, and suit the kernel.
    #[inline]
    unsafe fn carry_out(&self, operation: Option<&std::sync::Arc<Operation>>) -> Result<(), Error> {
        let Self { device, items, .. } = *self;
        // SAFETY: the conditions are the caller's.
        unsafe {
            match self.action {
                Action::Enter => {
                    device.enter_data(operation, &items.maps, |at, address| {
                        self.answer(at, address);
                    })?;
                    if !self.directive.arrays.names.is_null() {
                        device.label(items.labels());
                    }
                    Ok(())
                }
                Action::Exit => device.exit_data(operation, &items.maps),
                Action::Update => device.update(operation, &items.motions),
                Action::Launch(Launch { id, thread_limit, .. }) => {
                    stdio::flush_pending();
                    let kernel = Kernel { function: device.kernel(id)?, thread_limit };
                    device.target(operation, kernel, &items.maps)
                }
            }
        }
    }

    /// Gives a `use_device_ptr` or `use_device_addr` item its address, which is 0 if it has none.
    ///
    /// # Safety
    /// The directive's arrays are the compiler's.
    unsafe fn answer(&self, position: usize, address: DeviceAddr) {
        let (arrays, index) = (&self.directive.arrays, self.items.origin(position).index);
        let is_unmapped = address.get() == 0;
        if is_unmapped {
            self.runtime.watchers.info.no_counterpart(self, position);
        }
        // SAFETY: the item is in the arrays, and the planner has read any pointer that it names.
        unsafe {
            let base = arrays.bases.add(index);
            if !(is_unmapped && self.runtime.requirements.keeps_unmapped_pointers()) {
                *base = address.get() as _;
            } else if (*arrays.types.add(index)).contains(MapType::PTR_AND_OBJ) {
                *base = *(*base).cast();
            }
        }
    }

    /// The directive's name.
    pub(crate) fn kind(&self) -> &'static str {
        match self.action {
            Action::Enter => "target enter data",
            Action::Exit => "target exit data",
            Action::Update => "target update",
            Action::Launch(_) => "target",
        }
    }

    /// Where it is in the source.
    pub(crate) fn source(&self) -> String {
        self.directive.source(self.runtime, self.action)
    }

    pub(crate) fn location(&self) -> Option<Location> {
        self.directive.location(self.runtime, self.action)
    }

    /// An address in the executable or the library that has it.
    pub(crate) fn module(&self) -> HostAddr {
        self.directive
            .ident
            .map_or(HostAddr::of(self.directive.arrays.types), |it| HostAddr::of(it.text))
    }

    /// The symbol of its kernel, if it has one.
    pub(crate) fn kernel_name(&self) -> Option<String> {
        let Action::Launch(launch) = self.action else { return None };
        self.runtime.engine.symbol_name(launch.id)
    }
}
