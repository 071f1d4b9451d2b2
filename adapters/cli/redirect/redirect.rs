//! An `LD_AUDIT` module that answers every request for an offload runtime with ours.
//!
//! `LD_LIBRARY_PATH` loses to a program's `DT_RPATH`, and scripts overwrite it. `LD_PRELOAD` would
//! put our `omp_*` symbols into every child. This module changes only those searches. It is loaded
//! into every process of a run, so it uses no C library, which the loader would load twice.

#![no_std]
#![no_builtins]

use core::ffi::{c_int, c_uint, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// For each library: the start of its file name, and the start of the environment entry that has
/// the path of our replacement.
const LIBRARIES: [(&[u8], &[u8]); 3] = [
    (b"libomptarget.so", b"OFFSIM_LIBOMPTARGET="),
    (b"liboffloadmic_host.so", b"OFFSIM_LIBOFFLOADMIC_HOST="),
    (b"liboffloadmic_target.so", b"OFFSIM_LIBOFFLOADMIC_TARGET="),
];

/// The path of each of [`LIBRARIES`], which points into the initial environment.
static PATHS: [AtomicPtr<u8>; 3] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const c_void, *const *const u8) = find_libraries;

/// # Safety
/// `environment` is a list of C strings that ends with a null pointer, as glibc passes it.
unsafe extern "C" fn find_libraries(_: c_int, _: *const c_void, mut environment: *const *const u8) {
    // SAFETY: `environment` advances only past non-null entries, so it stays inside the list. Each
    // such entry is a C string, and no prefix in `LIBRARIES` has a zero byte.
    unsafe {
        while !(*environment).is_null() {
            for (at, ours) in PATHS.iter().enumerate() {
                if let Some(path) = LIBRARIES.get(at).and_then(|it| after(*environment, it.1)) {
                    ours.store(path.cast_mut(), Relaxed);
                }
            }
            environment = environment.add(1);
        }
    }
}

/// Returns the rest of `text`, if it starts with `prefix`.
///
/// # Safety
/// `text` is a C string, and `prefix` has no zero byte.
unsafe fn after(text: *const u8, prefix: &[u8]) -> Option<*const u8> {
    // SAFETY: `at` advances only past a byte that equals one of `prefix`, and so never past the
    // string's terminating zero.
    prefix.iter().try_fold(text, |at, &byte| unsafe { (*at == byte).then(|| at.add(1)) })
}

/// The version of the auditing interface that this module uses.
#[unsafe(no_mangle)]
extern "C" fn la_version(_: c_uint) -> c_uint {
    1
}

/// The name by which the loader should look for the library `name`.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const u8, _: *mut usize, _: c_uint) -> *const u8 {
    let (mut file, mut at) = (name, name);
    // SAFETY: `at` stops at the terminating zero of `name`. `file` is a tail of `name`, and so a C
    // string too, and no prefix in `LIBRARIES` has a zero byte.
    let wanted = unsafe {
        while *at != 0 {
            at = at.add(1);
            if *at.sub(1) == b'/' {
                file = at;
            }
        }
        LIBRARIES.iter().position(|library| after(file, library.0).is_some())
    };
    match wanted.and_then(|at| PATHS.get(at)).map(|ours| ours.load(Relaxed)) {
        Some(ours) if !ours.is_null() => ours,
        _ => name,
    }
}

#[panic_handler]
fn never_reached(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: `ud2` touches no memory and never returns, as `noreturn` promises.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
