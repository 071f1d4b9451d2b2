//! The `omp_*_target` family: OpenMP's routines, called in another process.
//!
//! All of them share one entry on the sink, whose only variable is a [`Call`].

use std::ffi::{CStr, c_int};

use offsim_linux::library::{Binding, Library, Symbol};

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
    /// The integers that the routine takes or returns.
    pub values: [c_int; 2],
    /// A copy of the lock that the routine works on.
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
    /// If the routine takes a lock, `self.lock` must be in the state that OpenMP requires for it.
    pub unsafe fn perform(&mut self) -> Result<(), String> {
        let missing = || format!("no OpenMP runtime has `{}`; install libgomp", self.name());
        let (name, signature) = self.routine().ok_or_else(missing)?;
        let in_libgomp = || {
            // SAFETY: a library of this name is GCC's OpenMP runtime, which any process may load.
            unsafe { Library::open("libgomp.so.1", Binding::LocalLazy) }.ok()?.leak().symbol(name)
        };
        let routine = Symbol::global(name).or_else(in_libgomp).ok_or_else(missing)?;
        let ([first, second], lock) = (&mut self.values, &raw mut self.lock);
        let word = |value: c_int| value.cast_unsigned() as usize;
        let address = |value: &mut c_int| std::ptr::from_mut(value).expose_provenance();
        // SAFETY: every routine in `ROUTINES` takes at most two integers or pointers, so on x86-64
        // it can be called through this type: it ignores a spare argument, and we ignore a missing
        // result. Its signature selects the arguments, and our caller has prepared any lock.
        unsafe {
            let routine: unsafe extern "C" fn(usize, usize) -> c_int = routine.function();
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
            /// `lock` must be null, or point at a lock of `len` bytes, at most 16, in the state
            /// that the routine needs.
            unsafe fn on_lock(kind: c_int, device: c_int, routine: Routine, lock: *mut u8, len: usize) -> c_int {
                let mut call = Call::new(routine, [0; 2]);
                if lock.is_null() {
                    $crate::libc_support::say("warning", format_args!("{}_target: the lock is null", call.name()));
                    return 0;
                }
                // SAFETY: `lock` is not null, so it has `len` bytes, which fit the 16 of
                // `call.lock`. The copy is in the state that the routine needs, since our caller's
                // lock is.
                unsafe {
                    lock.copy_to((&raw mut call.lock).cast(), len);
                    $perform(kind, device, &mut call);
                    lock.copy_from((&raw const call.lock).cast(), len);
                }
                call.values[0]
            }

            fn on_values(kind: c_int, device: c_int, routine: Routine, values: [c_int; 2]) -> [c_int; 2] {
                let mut call = Call::new(routine, values);
                // SAFETY: only routines that take no lock come here, so there is no state to
                // prepare.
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
    // Only the `omp_test_*` routines have a result. Callers of the others ignore it.
    (@lock $len:literal $($name:ident $routine:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(kind: c_int, device: c_int, lock: *mut u8) -> c_int {
            // SAFETY: the routine's C signature takes a lock of `$len` bytes, and OpenMP requires
            // the program to pass it in the right state.
            unsafe { on_lock(kind, device, Routine::$routine, lock, $len) }
        }
    )*};
}
