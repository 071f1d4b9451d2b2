//! The entry points that compilers emit for target constructs.

use std::ffi::{c_char, c_int, c_void};

use offsim_domain::HostAddr;

use crate::abi::{FlaggedKernelArguments, Ident, KernelArguments, MapArrays, MapType, Mapper};
use crate::construct::{Action, Directive, Launch};
use crate::nowait;

/// Whether a directive has the clause `nowait`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waiting {
    Wait,
    Nowait,
}

/// Carries out a directive. A result other than 0 makes the program run a region's host version.
///
/// # Safety
/// As for [`Directive::run`].
#[inline]
pub(super) unsafe fn run(directive: &Directive<'_>, action: Action, waiting: Waiting) -> c_int {
    // SAFETY: the conditions are the caller's.
    let is_offloaded = unsafe {
        (waiting == Waiting::Nowait && nowait::defer(directive, action)) || directive.run(action)
    };
    if is_offloaded { 0 } else { -1 }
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
            // SAFETY: the caller is the compiler's code, and the version says which fields follow.
            unsafe {
                let KernelArguments { version, count, arrays } = *arguments;
                let is_flagged = matches!(version, 2 | 3)
                    && (*arguments.cast::<FlaggedKernelArguments>()).flags & 1 != 0;
                run(
                    &Directive { ident, device, count: count as usize, arrays },
                    Action::Launch(Launch::new(HostAddr::of(id), version, teams, thread_limit)),
                    if is_flagged { Waiting::Nowait } else { Waiting::$waiting },
                )
            }
        }
    )*};
}

kernel_entry_points!(__tgt_target_kernel: Wait, __tgt_target_kernel_nowait: Nowait);

/// A `_nowait` form has four more arguments, with dependences that libomp has waited for already.
/// In this calling convention they can be ignored.
macro_rules! data_entry_points {
    ($($action:ident: $($name:ident $waiting:ident),+;)*) => {$($(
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
            unsafe { run(&directive, Action::$action, Waiting::$waiting) };
        }
    )+)*};
}

data_entry_points! {
    Enter: __tgt_target_data_begin_mapper Wait, __tgt_target_data_begin_nowait_mapper Nowait;
    Exit: __tgt_target_data_end_mapper Wait, __tgt_target_data_end_nowait_mapper Nowait;
    Update: __tgt_target_data_update_mapper Wait, __tgt_target_data_update_nowait_mapper Nowait;
}

/// libomp calls this in place of a task's body until the task's handle is null again.
#[unsafe(no_mangle)]
extern "C" fn __tgt_target_nowait_query(handle: Option<&mut nowait::Handle>) {
    nowait::query(handle);
}
