//! The entry points that compilers emit for target constructs.
//!
//! All of them block. For `nowait`, the compiler wraps the call in a task, which one of libomp's
//! helper threads runs.

use std::ffi::{c_char, c_int, c_void};

use offsim_domain::openmp::Kernel;
use offsim_domain::{Address, HostAddr};
use offsim_runtime_host::Error;
use offsim_runtime_sink::stdio;

use crate::abi::{Ident, KernelArguments, MapArrays, MapType, Mapper, c_text};
use crate::fatal::Problem;
use crate::items::Items;
use crate::runtime::{Device, Runtime};
use crate::{activity, source};

/// The device number that stands for the default device.
const DEFAULT_DEVICE: i64 = -1;
/// The number of teams of a region that has no `teams` construct.
pub(super) const NO_TEAMS: i32 = -1;

/// A directive, as the program calls it.
#[derive(Clone, Copy)]
pub(super) struct Directive<'a> {
    pub(super) ident: Option<&'a Ident>,
    pub(super) device: i64,
    pub(super) count: usize,
    pub(super) arrays: MapArrays,
}

/// What a directive does.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Enter,
    Exit,
    Update,
    Launch {
        /// The address by which the host knows the kernel.
        id: HostAddr,
        /// The version of the arguments, which decides how the kernel is called.
        version: u32,
        thread_limit: u32,
    },
}

impl Directive<'_> {
    /// Carries out the directive, and says whether a device did. A failure ends the program.
    ///
    /// # Safety
    /// The directive and the action are as the compiler emitted them.
    #[inline]
    pub(super) unsafe fn run(&self, action: Action) -> bool {
        let Some(runtime) = Runtime::get() else { return false };
        let number = if self.device == DEFAULT_DEVICE {
            runtime.settings.default_device()
        } else {
            self.device
        };
        let place = || self.place(runtime, action, number);
        let outcome = runtime.device_for_construct(number).and_then(|device| {
            // SAFETY: the conditions are the caller's.
            let run = |device| Items::with(|items| unsafe { self.run_on(device, action, items) });
            activity::during(&place, || device.map(run).transpose())
        });
        outcome.unwrap_or_else(|problem| problem.at(place()).abort()).is_some()
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline]
    unsafe fn run_on(
        &self,
        device: &Device,
        action: Action,
        items: &mut Items,
    ) -> Result<(), Problem> {
        let Self { arrays, count, .. } = self;
        // SAFETY: the arrays are the compiler's, and describe the program's memory and kernel.
        let outcome: Result<(), Error> = unsafe {
            match action {
                Action::Enter => {
                    items.read_maps(arrays, *count)?;
                    device.enter_data(&items.maps, |position, address| {
                        *arrays.bases.add(items.origin(position).index) = address.get() as _;
                    })
                }
                Action::Exit => {
                    items.read_maps(arrays, *count)?;
                    device.exit_data(&items.maps)
                }
                Action::Update => {
                    items.read_motions(arrays, *count)?;
                    device.update(&items.motions)
                }
                Action::Launch { id, version, thread_limit } => {
                    if has_environment_argument(version)? {
                        items.push_literal(u64::MAX);
                    }
                    items.read_maps(arrays, *count)?;
                    stdio::flush_pending();
                    device
                        .target(Kernel { function: device.kernel(id)?, thread_limit }, &items.maps)
                }
            }
        };
        outcome.map_err(|error| {
            let variable = error.item().and_then(|position| items.expression(position));
            Problem::from(error).about(variable)
        })
    }

    #[cold]
    fn place(&self, runtime: &Runtime, action: Action, device: i64) -> String {
        // SAFETY: the text is the compiler's constant.
        let from_ident =
            self.ident.and_then(|ident| source::directive_place(unsafe { c_text(ident.text) }));
        let (what, place) = match action {
            Action::Enter => ("at the start of the data region", from_ident),
            Action::Exit => ("at the end of the data region", from_ident),
            Action::Update => ("in the target update", from_ident),
            Action::Launch { id, .. } => {
                let from_name = || source::kernel_place(&runtime.engine.kernel_name(id)?);
                ("in the target region", from_ident.or_else(from_name))
            }
        };
        let place = place.unwrap_or_else(|| "an unknown place (build with -g)".into());
        format!("{what} at {place}, on device {device}")
    }
}

/// Whether the kernel's first argument is a launch environment, which only GPU kernels use.
#[inline]
fn has_environment_argument(version: u32) -> Result<bool, Problem> {
    match version {
        1 | 2 => Ok(false),
        3 => Ok(true),
        _ => {
            Err(Problem::new(format!("the kernel's arguments have the unknown version {version}"))
                .help("versions 1 to 3 are known; build the program with clang 19"))
        }
    }
}

/// Runs a target region. A result other than 0 makes the program run its host version.
///
/// # Safety
/// As for [`Directive::run`].
#[inline]
pub(super) unsafe fn launch(
    directive: &Directive<'_>,
    id: *const c_void,
    version: u32,
    teams: i32,
    thread_limit: i32,
) -> c_int {
    let thread_limit = match (teams, thread_limit) {
        (NO_TEAMS, limit) => Some(limit),
        // `target parallel` passes one team, and mixes its limit with its `num_threads`. The
        // compiler has also made the true limit that of the current task.
        (1, 1..) => Runtime::get().and_then(|runtime| runtime.settings.thread_limit()),
        // The clauses of a `teams` construct are compiled into the kernel.
        _ => None,
    };
    let thread_limit = thread_limit.and_then(|limit| limit.try_into().ok()).unwrap_or(0);
    // SAFETY: the conditions are the caller's.
    if unsafe { directive.run(Action::Launch { id: HostAddr::of(id), version, thread_limit }) } {
        0
    } else {
        -1
    }
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn __tgt_target_kernel(
    ident: Option<&Ident>,
    device: i64,
    teams: i32,
    thread_limit: i32,
    id: *const c_void,
    arguments: &KernelArguments,
) -> c_int {
    let directive =
        Directive { ident, device, count: arguments.count as usize, arrays: arguments.arrays };
    // SAFETY: the caller is the compiler's code.
    unsafe { launch(&directive, id, arguments.version, teams, thread_limit) }
}

/// Defines the entry points of data directives. A `_nowait` form has four more arguments, with
/// dependences that libomp has waited for already. In this calling convention they can be ignored.
macro_rules! data_entry_points {
    ($($action:ident: $($name:ident),+;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            ident: Option<&Ident>,
            device: i64,
            count: u32,
            bases: *mut *mut c_void,
            begins: *const *mut c_void,
            sizes: *const i64,
            types: *const MapType,
            names: *const *const c_char,
            mappers: *const Option<Mapper>,
        ) {
            let arrays = MapArrays { bases, begins, sizes, types, names, mappers };
            let directive = Directive { ident, device, count: count as usize, arrays };
            // SAFETY: the caller is the compiler's code.
            unsafe { directive.run(Action::$action) };
        }
    )+)*};
}

data_entry_points! {
    Enter: __tgt_target_data_begin_mapper, __tgt_target_data_begin_nowait_mapper;
    Exit: __tgt_target_data_end_mapper, __tgt_target_data_end_nowait_mapper;
    Update: __tgt_target_data_update_mapper, __tgt_target_data_update_nowait_mapper;
}
