//! The entry points that compilers emit for target constructs.

use std::ffi::{c_char, c_int, c_void};

use offsim_domain::HostAddr;
use offsim_runtime_host::openmp::Action;

use crate::abi::{FlaggedKernelArguments, Ident, KernelArguments, MapArrays, MapType, Mapper};
use crate::directive::{Directive, launch};
use crate::nowait::{self, Waiting};

/// Carries out a directive. A result other than 0 makes the program run a region's host version.
///
/// # Safety
/// `directive` is a [valid directive](Directive).
#[inline]
pub(super) unsafe fn run(directive: &Directive<'_>, waiting: Waiting) -> c_int {
    // SAFETY: the directive is valid.
    if unsafe { directive.run(waiting) } { 0 } else { -1 }
}

macro_rules! kernel_entry_points {
    ($($name:ident: $waiting:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            ident: Option<&Ident>,
            device: i64,
            teams: i32,
            thread_limit: i32,
            id: *const c_void,
            arguments: *const KernelArguments,
        ) -> c_int {
            // SAFETY: the compiler passes a whole record, and the version says which fields follow.
            let (KernelArguments { version, count, arrays }, flagged) = unsafe {
                let common = arguments.read();
                let has_flags = matches!(common.version, 2 | 3 | 5);
                (common, has_flags.then(|| &*arguments.cast::<FlaggedKernelArguments>()))
            };
            let mut launch = launch(HostAddr::of(id), version, teams, thread_limit);
            let loop_scale = flagged.map_or(0, FlaggedKernelArguments::loop_scale);
            // A region that asks for a shape keeps it.
            if (teams, thread_limit) == (0, 0) {
                launch.loop_scale = loop_scale;
            }
            let waiting = match Waiting::$waiting {
                Waiting::Wait if !flagged.is_some_and(FlaggedKernelArguments::is_nowait) => Waiting::Wait,
                _ if loop_scale == 0 => Waiting::Nowait,
                _ => Waiting::NowaitLoop,
            };
            let action = Action::Launch(launch);
            let directive = Directive { action, version, ident, device, count: count as usize, arrays };
            // SAFETY: the compiler has emitted this call, so the directive is valid.
            unsafe { run(&directive, waiting) }
        }
    )*};
}

kernel_entry_points!(__tgt_target_kernel: Wait, __tgt_target_kernel_nowait: Nowait);

/// A `_nowait` form has four more arguments, with dependences that libomp has waited for already.
/// The calling convention lets a function ignore its last arguments. Its task makes the copies itself.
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
            let directive = Directive::data(Action::$action, ident, device, count, arrays);
            // SAFETY: the compiler has emitted this call, so the directive is valid.
            unsafe { run(&directive, Waiting::Wait) };
        }
    )+)*};
}

data_entry_points! {
    Enter: __tgt_target_data_begin_mapper, __tgt_target_data_begin_nowait_mapper;
    Exit: __tgt_target_data_end_mapper, __tgt_target_data_end_nowait_mapper;
    Update: __tgt_target_data_update_mapper, __tgt_target_data_update_nowait_mapper;
}

/// libomp calls this in place of a task's body until the task's handle is null again.
#[unsafe(no_mangle)]
extern "C" fn __tgt_target_nowait_query(handle: Option<&mut nowait::Handle>) {
    nowait::query(handle);
}
