//! The entry points of OpenMP's device constructs.

use std::ffi::c_int;
use std::sync::Once;

use offsim_domain::Address;
use offsim_domain::source::Model;
use offsim_linux::modules::has_library;
use offsim_openmp_shared::problem::Problem;
use offsim_ports::CoiError;
use offsim_runtime_host::Error;
use offsim_runtime_host::openmp::{Action, HostSettings, Policy};

use crate::abi::{DEFAULT_DEVICE, Kernel, MapArrays, NOWAIT, ON_HOST, teams_and_thread_limit};
use crate::directive::{Directive, launch};
use crate::items::Lifetime;
use crate::libgomp::Depend;
use crate::library::{Device, Library, abort, fail, libgomp, library};
use crate::regions;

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
        let is_deferred = is_deferred && may_defer();
        if !is_deferred && depend.is_null() {
            return directive.run();
        }
        let snapshot = directive.take_snapshot();
        if !is_deferred {
            libgomp().wait_for(depend);
            return directive.run();
        }
        // A kernel's place in its page, and the items' sizes, are the same in every run.
        let kernel = if let Action::Launch(launch) = action { launch.id.get() % 4096 } else { 0 };
        let identity: Vec<_> = arrays.items().map(|item| item.size).chain([kernel]).collect();
        libgomp().defer(depend, move || {
            device.0.runtime.run_task(identity, || directive.run());
            drop(snapshot);
        });
    }
}

/// Whether `nowait` may defer a directive, which OpenMP allows but does not demand.
///
/// In a Fortran program it may not. gfortran 12 drops the `depend` clauses of a combined construct. It
/// also has a `simd` loop's variables copied back, to a subroutine that has often returned by then.
fn may_defer() -> bool {
    !has_library("libgfortran")
}

/// Runs a directive that only moves or maps data.
///
/// # Safety
/// The arguments are those that the compiler has passed for a directive with this action.
unsafe fn run_data(device: c_int, action: Action, arrays: MapArrays, flags: u32, depend: Depend) {
    // With no dependences, nothing could tell such a task from one that has run at once.
    let is_deferred = flags & NOWAIT != 0 && !depend.is_null();
    // SAFETY: the arguments are passed on unchanged. On the host only the dependences have an effect.
    unsafe {
        match find_device(device) {
            Some(device) => run(device, (action, Lifetime::Dynamic), arrays, (is_deferred, depend)),
            None if is_deferred => libgomp().defer(depend, || {}),
            None if !depend.is_null() => libgomp().wait_for(depend),
            None => {}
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
