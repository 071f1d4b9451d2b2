//! An `LD_AUDIT` module that answers every request for an offload runtime with ours.
//!
//! `LD_LIBRARY_PATH` loses to a program's `DT_RPATH`, and scripts overwrite it. `LD_PRELOAD` would
//! put our `omp_*` symbols into every child. This module changes only those searches. It is loaded
//! into every process of a run, so it uses no C library, which the loader would load twice.
//!
//! GCC's libgomp also runs the host's threads, so ours is put in front of it and not in its place.
//! The loader searches for it as usual. When it comes to a file that exists, it gets ours instead.
//! Ours needs a library by a name that no file has, and that request gets the file that was found.

#![no_std]
#![no_builtins]

use core::ffi::{c_int, c_uint, c_void};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, Ordering::Relaxed};

/// For each library: the start of its file name, and the start of the environment entry that has
/// the path of our replacement.
const LIBRARIES: [(&[u8], &[u8]); 4] = [
    (b"libgomp.so", b"OFFSIM_LIBGOMP="),
    (b"libomptarget.so", b"OFFSIM_LIBOMPTARGET="),
    (b"liboffloadmic_host.so", b"OFFSIM_LIBOFFLOADMIC_HOST="),
    (b"liboffloadmic_target.so", b"OFFSIM_LIBOFFLOADMIC_TARGET="),
];

/// The path of each of [`LIBRARIES`], which points into the initial environment.
static PATHS: [AtomicPtr<u8>; 4] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 4];

/// The position of libgomp in [`LIBRARIES`].
const GOMP: usize = 0;
/// The name by which our libgomp asks for GCC's.
const BEHIND_GOMP: &[u8] = b"liboffsim-behind-gomp.so";
/// The path of the libgomp that the loader has found, as a C string. The last byte stays zero.
static FOUND_GOMP: [AtomicU8; 4096] = [const { AtomicU8::new(0) }; 4096];

/// The start of glibc's `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const u8,
}

/// Whether our libgomp has asked for GCC's, and so is loaded.
static HAS_GOMP: AtomicBool = AtomicBool::new(false);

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

/// The part of `path` after its last slash.
///
/// # Safety
/// `path` is a C string.
unsafe fn file_name(path: *const u8) -> *const u8 {
    let (mut file, mut at) = (path, path);
    // SAFETY: `at` stops at the terminating zero of `path`.
    unsafe {
        while *at != 0 {
            at = at.add(1);
            if *at.sub(1) == b'/' {
                file = at;
            }
        }
    }
    file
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
    // SAFETY: `name` is a C string, and so is its tail `file`. No prefix here has a zero byte.
    let (file, wanted) = unsafe {
        let file = file_name(name);
        if after(file, BEHIND_GOMP).is_some() {
            HAS_GOMP.store(true, Relaxed);
            return FOUND_GOMP.as_ptr().cast();
        }
        (file, LIBRARIES.iter().position(|library| after(file, library.0).is_some()))
    };
    match wanted.and_then(|at| PATHS.get(at)).map(|ours| ours.load(Relaxed)) {
        Some(ours) if ours.is_null() => name,
        Some(ours) if wanted != Some(GOMP) => ours,
        // SAFETY: `name` is a C string.
        Some(ours) if file != name && unsafe { note_gomp(name) } => ours,
        _ => name,
    }
}

/// Says whether `path` is a 64-bit library, and notes it as GCC's libgomp unless that is loaded.
///
/// # Safety
/// `path` is a C string.
unsafe fn note_gomp(path: *const u8) -> bool {
    const READ: usize = 0;
    const OPEN: usize = 2;
    const CLOSE: usize = 3;
    let mut start = [0u8; 5];
    // SAFETY: `open` reads a C string, and `read` fills no more than `start`. If `open` fails, the
    // other two calls get no valid descriptor, and fail too.
    unsafe {
        let file = system_call(OPEN, [path as usize, 0, 0]);
        system_call(READ, [file, start.as_mut_ptr() as usize, start.len()]);
        system_call(CLOSE, [file, 0, 0]);
    }
    let is_library = matches!(start, [0x7F, b'E', b'L', b'F', 2]);
    if is_library && !HAS_GOMP.load(Relaxed) {
        for (at, place) in FOUND_GOMP.iter().enumerate().take(FOUND_GOMP.len() - 1) {
            // SAFETY: the loop ends at the string's terminating zero.
            let byte = unsafe { *path.add(at) };
            place.store(byte, Relaxed);
            if byte == 0 {
                break;
            }
        }
    }
    is_library
}

/// # Safety
/// The call is sound with these arguments.
unsafe fn system_call(number: usize, [first, second, third]: [usize; 3]) -> usize {
    let result;
    // SAFETY: this is Linux's convention, which changes only these registers.
    unsafe {
        core::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") first, in("rsi") second, in("rdx") third,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// Gives our libgomp its own path. The loader names it after the file that it had searched for, and
/// would then take it for that one too.
///
/// # Safety
/// The map's name is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(map: &mut LinkMap, _: isize, _: *mut usize) -> c_uint {
    // SAFETY: the name is a C string, and so is its tail. The prefix has no zero byte.
    let is_gomp = unsafe { after(file_name(map.name), LIBRARIES[GOMP].0) }.is_some();
    if is_gomp && !HAS_GOMP.load(Relaxed) && FOUND_GOMP[0].load(Relaxed) != 0 {
        // The loader frees a name only when it unloads the library, and ours is never unloaded.
        map.name = PATHS[GOMP].load(Relaxed);
    }
    0
}

#[panic_handler]
fn never_reached(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: `ud2` touches no memory and never returns, as `noreturn` promises.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
