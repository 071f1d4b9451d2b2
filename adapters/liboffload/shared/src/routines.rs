//! The `omp_*_target` family: OpenMP's routines, called in another process.
//!
//! All share one entry, whose only variable is a [`Call`].

use std::ffi::{CStr, c_int, c_void};

use crate::libc_support::function;

/// The name of the sink's entry.
pub const ENTRY: &str = "offsim: an OpenMP routine";

/// The words of the largest lock, which is a nestable one.
type Lock = [u64; 2];

/// How a routine takes its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Signature {
    /// `void (int)` or `void (int, int)`, which changes a setting of the calling thread.
    Set,
    /// `int ()`.
    Get,
    /// `void (int *, int *)`.
    GetTwo,
    /// `void (lock *)` or `int (lock *)`.
    Lock,
}

macro_rules! routines {
    ($($variant:ident $name:literal $signature:ident,)*) => {
        /// One of OpenMP's routines.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs, reason = "each has the name of its routine")]
        pub enum Routine {
            $($variant,)*
        }

        const ROUTINES: &[(&CStr, Signature)] = &[$(($name, Signature::$signature),)*];
    };
}

routines! {
    SetNumThreads c"omp_set_num_threads" Set,
    SetDynamic c"omp_set_dynamic" Set,
    SetNested c"omp_set_nested" Set,
    SetSchedule c"omp_set_schedule" Set,
    GetMaxThreads c"omp_get_max_threads" Get,
    GetNumProcs c"omp_get_num_procs" Get,
    GetDynamic c"omp_get_dynamic" Get,
    GetNested c"omp_get_nested" Get,
    GetSchedule c"omp_get_schedule" GetTwo,
    InitLock c"omp_init_lock" Lock,
    DestroyLock c"omp_destroy_lock" Lock,
    SetLock c"omp_set_lock" Lock,
    UnsetLock c"omp_unset_lock" Lock,
    TestLock c"omp_test_lock" Lock,
    InitNestLock c"omp_init_nest_lock" Lock,
    DestroyNestLock c"omp_destroy_nest_lock" Lock,
    SetNestLock c"omp_set_nest_lock" Lock,
    UnsetNestLock c"omp_unset_nest_lock" Lock,
    TestNestLock c"omp_test_nest_lock" Lock,
}

/// A routine and its arguments, which its results replace.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Call {
    routine: u64,
    /// The integers that it takes or gives.
    pub values: [c_int; 2],
    /// The lock that it works on, by value.
    pub lock: Lock,
}

impl Call {
    /// A call with these integers.
    pub fn new(routine: Routine, values: [c_int; 2]) -> Self {
        Self { routine: routine as u64, values, lock: Lock::default() }
    }

    fn routine(self) -> Option<(&'static CStr, Signature)> {
        ROUTINES.get(self.routine as usize).copied()
    }

    /// The routine's name.
    pub fn name(self) -> &'static str {
        self.routine().and_then(|(name, _)| name.to_str().ok()).unwrap_or_default()
    }

    /// Whether it changes a setting of the thread that makes it.
    pub fn is_setting(self) -> bool {
        self.routine().is_some_and(|(_, signature)| signature == Signature::Set)
    }

    /// Makes the call in this process, on the OpenMP runtime that it has, or else on GCC's.
    ///
    /// # Safety
    /// A lock is in the state that its routine needs.
    pub unsafe fn perform(&mut self) -> Result<(), String> {
        let missing = || format!("no OpenMP runtime has `{}`; install libgomp", self.name());
        let (name, signature) = self.routine().ok_or_else(missing)?;
        // SAFETY: each routine is called as what it is. One with a single integer ignores the
        // second, and the value of one that returns nothing is ignored.
        unsafe {
            let in_libgomp = || {
                let library = libc::dlopen(c"libgomp.so.1".as_ptr(), libc::RTLD_LAZY);
                (!library.is_null()).then(|| function::<*mut c_void>(library, name)).flatten()
            };
            let routine =
                function(libc::RTLD_DEFAULT, name).or_else(in_libgomp).ok_or_else(missing)?;
            let routine: unsafe extern "C" fn(usize, usize) -> c_int = std::mem::transmute(routine);
            let ([first, second], lock) = (&mut self.values, &raw mut self.lock);
            let word = |value: c_int| value.cast_unsigned() as usize;
            let address = |value: &mut c_int| std::ptr::from_mut(value).expose_provenance();
            match signature {
                Signature::Set => _ = routine(word(*first), word(*second)),
                Signature::Get => *first = routine(0, 0),
                Signature::GetTwo => _ = routine(address(first), address(second)),
                Signature::Lock => *first = routine(lock.expose_provenance(), 0),
            }
        }
        Ok(())
    }
}

/// Exports the family. `$perform` is an `unsafe fn(target_type, device, &mut Call)`.
#[macro_export]
macro_rules! export_target_routines {
    ($perform:path) => {
        const _: () = {
            use ::std::ffi::c_int;

            use $crate::routines::{Call, Routine};

            /// # Safety
            /// `lock` is null, or has `len` bytes in the state that the routine needs.
            unsafe fn on_lock(kind: c_int, device: c_int, routine: Routine, lock: *mut u8, len: usize) -> c_int {
                let mut call = Call::new(routine, [0; 2]);
                if lock.is_null() {
                    $crate::libc_support::say("warning", format_args!("{}_target: the lock is null", call.name()));
                    return 0;
                }
                // SAFETY: the conditions are the caller's, and the call has room for any lock.
                unsafe {
                    lock.copy_to((&raw mut call.lock).cast(), len);
                    $perform(kind, device, &mut call);
                    lock.copy_from((&raw const call.lock).cast(), len);
                }
                call.values[0]
            }

            fn on_values(kind: c_int, device: c_int, routine: Routine, values: [c_int; 2]) -> [c_int; 2] {
                let mut call = Call::new(routine, values);
                // SAFETY: the call has no lock.
                unsafe { $perform(kind, device, &mut call) };
                call.values
            }

            $crate::export_target_routines! { @set
                omp_set_num_threads_target SetNumThreads,
                omp_set_dynamic_target SetDynamic,
                omp_set_nested_target SetNested,
            }
            $crate::export_target_routines! { @get
                omp_get_max_threads_target GetMaxThreads,
                omp_get_num_procs_target GetNumProcs,
                omp_get_dynamic_target GetDynamic,
                omp_get_nested_target GetNested,
            }
            $crate::export_target_routines! { @lock 4
                omp_init_lock_target InitLock,
                omp_destroy_lock_target DestroyLock,
                omp_set_lock_target SetLock,
                omp_unset_lock_target UnsetLock,
                omp_test_lock_target TestLock,
            }
            $crate::export_target_routines! { @lock 16
                omp_init_nest_lock_target InitNestLock,
                omp_destroy_nest_lock_target DestroyNestLock,
                omp_set_nest_lock_target SetNestLock,
                omp_unset_nest_lock_target UnsetNestLock,
                omp_test_nest_lock_target TestNestLock,
            }

            #[unsafe(no_mangle)]
            extern "C" fn omp_set_schedule_target(kind: c_int, device: c_int, schedule: c_int, chunk: c_int) {
                on_values(kind, device, Routine::SetSchedule, [schedule, chunk]);
            }

            #[unsafe(no_mangle)]
            extern "C" fn omp_get_schedule_target(
                kind: c_int,
                device: c_int,
                schedule: Option<&mut ::std::mem::MaybeUninit<c_int>>,
                chunk: Option<&mut ::std::mem::MaybeUninit<c_int>>,
            ) {
                let values = on_values(kind, device, Routine::GetSchedule, [0; 2]);
                for (place, value) in [schedule, chunk].into_iter().zip(values) {
                    place.map(|place| place.write(value));
                }
            }
        };
    };
    (@set $($name:ident $routine:ident,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(kind: c_int, device: c_int, value: c_int) {
            on_values(kind, device, Routine::$routine, [value, 0]);
        }
    )*};
    (@get $($name:ident $routine:ident,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(kind: c_int, device: c_int) -> c_int {
            on_values(kind, device, Routine::$routine, [0; 2])[0]
        }
    )*};
    // Only the tests have a result. The callers of the others ignore it.
    (@lock $len:literal $($name:ident $routine:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(kind: c_int, device: c_int, lock: *mut u8) -> c_int {
            // SAFETY: the caller passes a lock of this type.
            unsafe { on_lock(kind, device, Routine::$routine, lock, $len) }
        }
    )*};
}
