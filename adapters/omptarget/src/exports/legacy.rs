//! The entry points of older compilers, and of hand-written code.
//!
//! They pass a kernel's items as separate arguments, and those without `_mapper` have no location,
//! names or mappers. The further arguments of a `_nowait` form are ignored, as in the current ones.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null;

use offsim_domain::HostAddr;

use offsim_runtime_host::openmp::Action;

use super::constructs::run;
use crate::abi::{Ident, MapArrays, MapType, Mapper};
use crate::directive::{Directive, NO_TEAMS, launch};
use crate::nowait::Waiting;

/// The version of these kernels' arguments, which are their items and nothing else.
const VERSION: u32 = 1;

macro_rules! short_data_entry_points {
    ($($action:ident: $($name:ident),+;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            device: i64,
            count: u32,
            bases: *mut *mut c_void,
            begins: *const *mut c_void,
            sizes: *const i64,
            types: *const MapType,
        ) {
            let arrays = MapArrays { bases, begins, sizes, types, names: null(), mappers: null() };
            let directive = Directive::data(Action::$action, None, device, count, arrays);
            // SAFETY: LLVM's interface requires the arrays to be as a compiler would emit them.
            unsafe { run(&directive, Waiting::Wait) };
        }
    )+)*};
}

short_data_entry_points! {
    Enter: __tgt_target_data_begin, __tgt_target_data_begin_nowait;
    Exit: __tgt_target_data_end, __tgt_target_data_end_nowait;
    Update: __tgt_target_data_update, __tgt_target_data_update_nowait;
}

/// Each form is given by its parameters before the device and after the types, and by the values
/// of the location, the names, the mappers, the number of teams and the thread limit.
macro_rules! kernel_entry_points {
    ($([$wait:ident, $nowait:ident] $parameters:tt => $values:tt;)*) => {$(
        kernel_entry_points!(@one $wait Wait $parameters $values);
        kernel_entry_points!(@one $nowait Nowait $parameters $values);
    )*};
    (
        @one $name:ident $waiting:ident
        ($($first:ident: $first_type:ty)?; $($last:ident: $last_type:ty),*)
        $values:tt
    ) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($first: $first_type,)?
            device: i64,
            id: *const c_void,
            count: u32,
            bases: *mut *mut c_void,
            begins: *const *mut c_void,
            sizes: *const i64,
            types: *const MapType,
            $($last: $last_type),*
        ) -> c_int {
            let (ident, names, mappers, teams, thread_limit) = $values;
            let arrays = MapArrays { bases, begins, sizes, types, names, mappers };
            let action = Action::Launch(launch(HostAddr::of(id), VERSION, teams, thread_limit));
            let (version, count) = (VERSION, count as usize);
            let directive = Directive { action, version, ident, device, count, arrays };
            // SAFETY: LLVM's interface requires the arrays to be as a compiler would emit them.
            unsafe { run(&directive, Waiting::$waiting) }
        }
    };
}

type Names = *const *const c_char;
type Mappers = *const Option<Mapper>;

kernel_entry_points! {
    [__tgt_target, __tgt_target_nowait] (;) => (None, null(), null(), NO_TEAMS, 0);
    [__tgt_target_teams, __tgt_target_teams_nowait]
        (; teams: i32, limit: i32) => (None, null(), null(), teams, limit);
    [__tgt_target_mapper, __tgt_target_nowait_mapper]
        (ident: Option<&Ident>; names: Names, mappers: Mappers)
        => (ident, names, mappers, NO_TEAMS, 0);
    [__tgt_target_teams_mapper, __tgt_target_teams_nowait_mapper]
        (ident: Option<&Ident>; names: Names, mappers: Mappers, teams: i32, limit: i32)
        => (ident, names, mappers, teams, limit);
}

/// A trip count sizes a GPU's grid. It means nothing here, nor to LLVM's runtime.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount(_device: i64, _trip_count: u64) {}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount_mapper(
    _: Option<&Ident>,
    _device: i64,
    _trip_count: u64,
) {
}
