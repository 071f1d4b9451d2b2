//! One directive, from the compiler's arguments to the runtime's construct.

use std::sync::Arc;

use offsim_domain::operation::{Clause, Operation};
use offsim_domain::plan::Passing;
use offsim_domain::source::Location;
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_openmp_shared::tasking;
use offsim_runtime_host::openmp::{Action, Construct, HostSettings, Launch, Memory};
use offsim_runtime_sink::stdio;

use crate::abi::{Ident, MapArrays, MapType};
use crate::convention::BY_ADDRESS;
use crate::items::Items;
use crate::library::Library;
use crate::nowait::{self, Waiting};
use crate::problem::Problem;
use crate::runtime::{Device, RunningRegion, Runtime};
use crate::{activity, fatal, flang_source, source, start};

/// The device number that stands for the default device.
const DEFAULT_DEVICE: i64 = -1;
/// The number of teams of a region that has no `teams` construct.
pub(crate) const NO_TEAMS: i32 = -1;

/// A directive, as the program calls it.
///
/// The `unsafe` methods ask for a *valid directive*: one that is as the compiler emits it. Its
/// arrays then have `count` items, and those describe the program's memory and suit the kernel.
#[derive(Clone, Copy)]
pub(crate) struct Directive<'a> {
    pub(crate) action: Action,
    /// The version of a kernel's arguments, which decides how the kernel is called.
    pub(crate) version: u32,
    pub(crate) ident: Option<&'a Ident>,
    pub(crate) device: i64,
    pub(crate) count: usize,
    pub(crate) arrays: MapArrays,
}

/// The kernel of a region with these arguments. Call this on the thread that meets the region.
#[inline]
pub(crate) fn launch(id: HostAddr, version: u32, teams: i32, thread_limit: i32) -> Launch {
    let thread_limit = match (teams, thread_limit) {
        (NO_TEAMS, limit) => Some(limit),
        // `target parallel` passes one team, and mixes its limit with its `num_threads`. The
        // compiler has also made the true limit that of the current task.
        (1, 1..) => start::library().and_then(|it| it.runtime.settings().thread_limit()),
        // The clauses of a `teams` construct are compiled into the kernel.
        _ => None,
    };
    let thread_limit = thread_limit.and_then(|limit| limit.try_into().ok()).unwrap_or(0);
    let passing = if version == BY_ADDRESS { Passing::ByAddress } else { Passing::ByValue };
    Launch { id, teams: teams.try_into().unwrap_or(1), thread_limit, passing, loop_scale: 0 }
}

/// The number of the device that a directive means by `device`.
#[inline]
fn device_number(runtime: &Runtime, device: i64) -> i64 {
    if device == DEFAULT_DEVICE { runtime.settings().default_device() } else { device }
}

/// The device that a directive means by `device`, or none if the directive runs on the host.
#[inline]
pub(crate) fn find_device(library: &Library, device: i64) -> Result<Option<&Device>, Problem> {
    library.watch_for_exit();
    if library.checker.is_some() {
        // A handler that the program has installed meanwhile would hide a use of a device address.
        offsim_backend::simulator::handle_host_faults(crate::fatal::report_fault);
    }
    let device = library.runtime.device_for_construct(device_number(&library.runtime, device))?;
    Ok(device.map(Arc::as_ref))
}

/// Whether a region may end on another thread than its task's, on which a tool or a monitor must hear of it.
#[inline]
pub(crate) fn is_unwatched(library: &Library) -> bool {
    !library.runtime.platform().is_observed() && tasking::monitor().is_none()
}

/// Makes the end of the `region` at `place` the last part of this thread's task.
#[cold]
fn finish_later(region: RunningRegion, place: String) {
    nowait::finish_later(move || {
        let outcome = activity::during(&|| place.clone(), || region.finish());
        outcome.unwrap_or_else(|error| fatal::abort(&Problem::from(error).at(place)));
    });
}

impl<'a> Directive<'a> {
    /// A directive that runs no kernel.
    #[inline]
    pub(crate) fn data(
        action: Action,
        ident: Option<&'a Ident>,
        device: i64,
        count: u32,
        arrays: MapArrays,
    ) -> Self {
        Self { action, version: 0, ident, device, count: count as usize, arrays }
    }

    /// Carries out the directive, and says whether a device did. A failure ends the program.
    ///
    /// # Safety
    /// This is a [valid directive](Directive). Unless the program is `waiting`, its data lasts until this thread's task
    /// is over.
    #[inline]
    pub(crate) unsafe fn run(&self, waiting: Waiting) -> bool {
        let Some(library) = start::library() else { return false };
        // Ask libomp now. If the program exits meanwhile, libomp is gone when the directive fails.
        let number = device_number(&library.runtime, self.device);
        let place = || self.place(&library.runtime, number);
        let outcome = find_device(library, number).and_then(|device| {
            let run = |device| {
                // SAFETY: this directive is valid, and `items` is an empty list to read it into.
                Items::with(|items| unsafe { self.run_on(library, device, items, waiting) })
            };
            activity::during(&place, || device.map(run).transpose())
        });
        outcome.unwrap_or_else(|problem| fatal::abort(&problem.at(place()))).is_some()
    }

    /// # Safety
    /// The conditions of [`Self::run`] hold, and `items` is empty.
    #[inline]
    unsafe fn run_on(
        &self,
        library: &Library,
        device: &'static Device,
        items: &mut Items,
        waiting: Waiting,
    ) -> Result<(), Problem> {
        if let Action::Launch(launch) = self.action {
            if library.binaries.conventions.needs_environment(launch.id, self.version)? {
                items.push_hidden_argument(u64::MAX);
            }
            stdio::flush_pending();
        }
        let memory = library.runtime.requirements().memory();
        // SAFETY: a valid directive's arrays are the compiler's, and have `count` items.
        unsafe {
            match self.action {
                Action::Update => {
                    let release = || library.binaries.release_at(self.constant());
                    items.read_motions(&self.arrays, self.count, memory, release)?;
                }
                _ => items.read_maps(&self.arrays, self.count, memory)?,
            }
        }
        if let (Action::Launch(launch), Waiting::Nowait | Waiting::NowaitLoop) =
            (self.action, waiting)
            && is_unwatched(library)
        {
            let running = nowait::with_patience(waiting == Waiting::NowaitLoop, |patience| {
                // SAFETY: the items are those of a valid directive. The program keeps their data until it has waited for
                // this task, and so for the one that finishes the region in its place.
                unsafe { device.start_target(launch, &items.maps, patience) }
            });
            if let Some(region) = running.map_err(|error| items.explain(error))? {
                finish_later(region, self.place(&library.runtime, device.index().into()));
            }
            return Ok(());
        }
        let construct =
            Construct { action: self.action, maps: &items.maps, motions: &items.motions };
        // SAFETY: the construct has the items of a valid directive, so it is valid too. The runtime
        // answers only for the positions of those items.
        let outcome = unsafe {
            let describe = || self.describe(&library.runtime, device, &construct, items);
            let operation = device.is_observed().then(describe);
            construct.run(device, operation.as_ref(), |position, address| {
                if let Some(operation) = operation.as_ref().filter(|_| address.get() == 0) {
                    library.observers.info.no_counterpart(device.index(), operation, position);
                }
                self.answer(library, items.index_in_arrays(position), address);
            })
        };
        outcome.map_err(|error| items.explain(error))?;
        if matches!(self.action, Action::Enter) && !self.arrays.names.is_null() {
            device.label(items.labels());
        }
        Ok(())
    }

    /// # Safety
    /// `construct` is a valid construct.
    #[cold]
    unsafe fn describe(
        &self,
        runtime: &Runtime,
        device: &Device,
        construct: &Construct<'_>,
        items: &Items,
    ) -> Arc<Operation> {
        // SAFETY: the construct is passed on unchanged, so it is valid.
        let mut operation =
            unsafe { construct.describe(device, self.location(runtime), |at| items.variable(at)) };
        flang_source::complete(&mut operation, &items.flang_names().collect::<Vec<_>>());
        operation.module = Some(self.constant());
        let environment = match self.version {
            BY_ADDRESS => operation.items.last_mut(),
            _ => operation.items.first_mut().filter(|_| items.has_hidden_argument()),
        };
        if let Some(environment) = environment {
            environment.clause = Some(Clause::Hidden);
        }
        Arc::new(operation)
    }

    /// The address of a constant in the executable or library that has the directive.
    fn constant(&self) -> HostAddr {
        self.ident.map_or(HostAddr::of(self.arrays.types), Ident::address_of_text)
    }

    /// Gives an item of `use_device_ptr` or `use_device_addr` its address, which is 0 if the data
    /// is not mapped.
    ///
    /// # Safety
    /// This is a [valid directive](Directive), and `index` is that of such an item.
    unsafe fn answer(&self, library: &Library, index: usize, address: DeviceAddr) {
        let keeps_unmapped = || {
            library.runtime.requirements().memory() == Memory::Shared
                || library.binaries.release_at(self.constant()).keeps_unmapped_pointers()
        };
        // SAFETY: the item is in the arrays, whose bases the compiler reads back after the call.
        // If the item goes through a pointer, the planner has just read that pointer.
        unsafe {
            let (base, map_type) = (self.arrays.bases.add(index), *self.arrays.types.add(index));
            if address.get() != 0
                || map_type.contains(MapType::NULL_IF_UNMAPPED)
                || !keeps_unmapped()
            {
                *base = address.get() as _;
            } else if map_type.contains(MapType::PTR_AND_OBJ) {
                *base = *(*base).cast();
            }
        }
    }

    /// Where the directive is in the source. Without `-g`, only a kernel's name says anything.
    #[cold]
    pub(crate) fn location(&self, runtime: &Runtime) -> Option<Location> {
        let from_kernel = || match self.action {
            Action::Launch(it) => source::kernel_place(&runtime.platform().symbol_name(it.id)?),
            _ => None,
        };
        self.ident.and_then(|it| source::directive_place(it.text())).or_else(from_kernel)
    }

    #[cold]
    fn place(&self, runtime: &Runtime, device: i64) -> String {
        let what = match self.action {
            Action::Enter => "at the start of the data region",
            Action::Exit => "at the end of the data region",
            Action::Update => "in the target update",
            Action::Launch(_) => "in the target region",
        };
        let place = Location::or_unknown(self.location(runtime).as_ref());
        format!("{what} at {place}, on device {device}")
    }
}
