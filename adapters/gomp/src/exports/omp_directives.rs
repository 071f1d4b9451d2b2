//! The entry points of OpenMP's device constructs.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{LazyLock, Once};

use offsim_domain::check::Remark;
use offsim_domain::shape::Extent;
use offsim_domain::source::Model;
use offsim_linux::modules::has_library;
use offsim_openmp_shared::problem::Problem;
use offsim_openmp_shared::{identity, shape, tasking};
use offsim_ports::CoiError;
use offsim_runtime_host::Error;
use offsim_runtime_host::openmp::{Action, HostSettings, Policy};

use crate::abi::{DEFAULT_DEVICE, Kernel, MapArrays, NOWAIT, ON_HOST, teams_and_thread_limit};
use crate::depend::Depend;
use crate::directive::{Directive, launch};
use crate::items::Lifetime;
use crate::library::{Device, Library, abort, fail, libgomp, library};
use crate::regions;
use crate::target_tasks::Clause;

/// A flag of `GOMP_target_enter_exit_data`.
const EXIT: u32 = 2;

/// The device that a directive means by `number`, or none if the directive runs on the host.
#[inline]
fn find_device(number: c_int) -> Option<(&'static Library, &'static Device)> {
    let library = (number != ON_HOST).then(library)??;
    let default = || library.runtime.settings().default_device();
    let number = if number == DEFAULT_DEVICE { default() } else { number.into() };
    library.prepare();
    match library.runtime.device_for_construct(number) {
        Ok(device) => Some((library, device?)),
        // GCC's library uses the host then. Under a check, that would let a region pass unchecked.
        Err(error @ Error::Port { cause: CoiError::NoSuchEngine { .. }, .. })
            if library.checker.is_none()
                && library.runtime.settings().policy() != Policy::Mandatory =>
        {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| tracing::warn!("{error}; the directive runs on the host"));
            None
        }
        Err(error) => fail(error, |problem| problem),
    }
}

/// Runs a directive once its dependences allow. With `is_deferred`, the caller goes on meanwhile.
///
/// # Safety
/// The arrays and `depend` are those that the compiler has passed for a directive with this action.
#[inline]
unsafe fn run(
    device: (&'static Library, &'static Device),
    (action, lifetime): (Action, Lifetime),
    arrays: MapArrays,
    (is_deferred, depend): (bool, Depend),
) {
    // SAFETY: the directive is the compiler's. OpenMP requires its mapped data to last until it has
    // run, and the snapshot has all else that it reads.
    unsafe {
        let mut directive =
            Directive::read(device, (Model::OpenMp, action, lifetime), arrays.items());
        let checker = device.0.checker.as_ref();
        let may_be_lost = depend.is_null() && checker.is_some() && may_lose_depend(action);
        let clause = Clause { list: depend, may_be_lost };
        // Under a check, a task runs at once wherever it can.
        let is_deferred = is_deferred && (checker.is_some() || !is_fortran());
        if !is_deferred && clause.is_empty() {
            return directive.run();
        }
        let snapshot = directive.take_snapshot();
        if !is_deferred {
            clause.wait();
            return directive.run();
        }
        checker.filter(|_| may_be_lost).inspect(|it| it.remark(Remark::AssumedDependence));
        clause.spawn(move || {
            directive.run();
            drop(snapshot);
        });
    }
}

/// In a Fortran program `nowait` defers nothing, which OpenMP allows. gfortran drops the `depend` clauses
/// of a combined construct. It also has a `simd` loop's variables copied back, to a subroutine that has
/// often returned by then.
fn is_fortran() -> bool {
    has_library("libgfortran")
}

/// Whether a directive may be a `target teams` construct from which gfortran has dropped `depend`.
fn may_lose_depend(action: Action) -> bool {
    matches!(action, Action::Launch(launch) if launch.teams != 1) && is_fortran()
}

/// Runs a directive that only moves or maps data.
///
/// # Safety
/// The arguments are those that the compiler has passed for a directive with this action.
unsafe fn run_data(device: c_int, action: Action, arrays: MapArrays, flags: u32, depend: Depend) {
    // With no dependences, only a monitor could tell such a task from one that has run at once.
    let is_deferred = flags & NOWAIT != 0 && (!depend.is_null() || tasking::monitor().is_some());
    // SAFETY: the arguments are passed on unchanged. On the host only the dependences have an effect.
    unsafe {
        match find_device(device) {
            Some(device) => run(device, (action, Lifetime::Dynamic), arrays, (is_deferred, depend)),
            None if is_deferred => Clause::new(depend).spawn(|| {}),
            None => Clause::new(depend).wait(),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_target_ext(
    device: c_int,
    kernel: Kernel,
    count: usize,
    addresses: *mut u64,
    sizes: *const u64,
    kinds: *const u16,
    flags: u32,
    depend: Depend,
    arguments: *const i64,
) {
    let arrays = MapArrays { count, addresses, sizes, kinds };
    // SAFETY: all of these are the compiler's arguments for one region.
    unsafe {
        let Some(device) = find_device(device) else {
            // A monitor would not hear of the library's own task, so the region runs at once.
            if tasking::monitor().is_some_and(|it| !it.has_pending_events()) {
                Clause::new(depend).wait();
                return libgomp().run_on_host(
                    kernel,
                    arrays,
                    (flags & !NOWAIT, null_mut(), arguments),
                );
            }
            return libgomp().run_on_host(kernel, arrays, (flags, depend, arguments));
        };
        let action = launch(kernel, teams_and_thread_limit(arguments));
        run(device, (action, Lifetime::Structured), arrays, (flags & NOWAIT != 0, depend));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_target_data_ext(
    device: c_int,
    count: usize,
    addresses: *mut u64,
    sizes: *const u64,
    kinds: *const u16,
) {
    let arrays = MapArrays { count, addresses, sizes, kinds };
    // SAFETY: the arrays are the compiler's.
    unsafe { regions::start(find_device(device), Model::OpenMp, arrays) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_target_end_data() {
    // SAFETY: the compiler calls this at the end of the region's block.
    unsafe { regions::end() };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_target_update_ext(
    device: c_int,
    count: usize,
    addresses: *mut u64,
    sizes: *const u64,
    kinds: *const u16,
    flags: u32,
    depend: Depend,
) {
    let arrays = MapArrays { count, addresses, sizes, kinds };
    // SAFETY: these are the compiler's arguments for an update.
    unsafe { run_data(device, Action::Update, arrays, flags, depend) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_target_enter_exit_data(
    device: c_int,
    count: usize,
    addresses: *mut u64,
    sizes: *const u64,
    kinds: *const u16,
    flags: u32,
    depend: Depend,
) {
    let action = if flags & EXIT == 0 { Action::Enter } else { Action::Exit };
    // SAFETY: these are the compiler's arguments for a directive with that action.
    unsafe {
        run_data(device, action, MapArrays { count, addresses, sizes, kinds }, flags, depend);
    };
}

/// A `teams` construct in a region calls this before each team, until it returns false. GCC's library runs
/// the teams one after another, and only one unless a clause asks for more.
#[unsafe(no_mangle)]
extern "C" fn GOMP_teams4(least: u32, most: u32, thread_limit: u32, is_first: bool) -> bool {
    static TEAMS: LazyLock<Option<u32>> = LazyLock::new(|| shape::extent(Extent::Teams).ok()?);
    let chosen = TEAMS.filter(|_| identity::get().is_some());
    let count =
        chosen.map_or(least, |it| if most == 0 { it } else { it.clamp(least.min(most), most) });
    let has_team = (libgomp().teams)(count, most.max(count), thread_limit, is_first);
    if is_first {
        tasking::begin_serial(true, most == 1);
    } else {
        tasking::end_serial(has_team);
    }
    has_team
}

/// Defines entry points that only GCC 5 and earlier call. GCC's library would run them on the host.
macro_rules! refused {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            let problem = Problem::new(concat!("`", stringify!($name), "` is from GCC 5 or earlier"));
            abort(&problem.help("build the program with GCC 12 or later"))
        }
    )*};
}

refused!(GOMP_target GOMP_target_data GOMP_target_update GOACC_parallel);
