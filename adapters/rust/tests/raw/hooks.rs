//! What an integrator supplies: reservations, the profiler's switch, and libraries.

use std::process::Command;
use std::sync::{Arc, Mutex};

use offsim::raw::{Flags, Kind, Offload, Tables};
use offsim::{ErrorKind, Reservation, Runtime};

use crate::harness::*;

/// Grants all but device 1, and keeps a log.
#[derive(Clone, Default)]
struct LoggingHook(Arc<Mutex<Vec<String>>>);

impl LoggingHook {
    fn note(&self, what: &str, device: u32) -> bool {
        self.0.lock().unwrap().push(format!("{what} {device}"));
        device != 1
    }

    fn take(&self) -> String {
        std::mem::take(&mut *self.0.lock().unwrap()).join(", ")
    }
}

impl Reservation for LoggingHook {
    fn reserve(&self, device: u32) -> bool {
        self.note("reserve", device)
    }

    fn try_reserve(&self, device: u32) -> bool {
        self.note("try", device)
    }

    fn release(&self, device: u32) {
        self.note("release", device);
    }
}

#[test]
fn a_device_is_reserved_for_as_long_as_an_offload_lasts() {
    let (hook, tables) =
        (LoggingHook::default(), || Tables::new().entry("wait", entry! { [] { pass_gate() } }));
    let runtime = Runtime::builder().tables(tables).reservation(hook.clone()).build().unwrap();
    runtime.try_run(Offload::kernel("wait").optional().signal(&hook), &[]).unwrap();
    assert_eq!(hook.take(), "try 0");
    open_gate(&runtime, 0);
    runtime.raw().wait(0, &hook).unwrap();
    assert_eq!(hook.take(), "reserve 0, release 0, release 0");
    assert_eq!(
        runtime.try_run(Offload::kernel("absent"), &[]).unwrap_err().kind(),
        ErrorKind::Mismatch
    );
    assert_eq!(hook.take(), "reserve 0, release 0");

    let refused = Offload::kernel("wait").device(1);
    assert_eq!(runtime.try_run(refused.optional(), &[]).unwrap().device, None);
    assert_eq!(runtime.try_run(refused, &[]).unwrap_err().kind(), ErrorKind::Unavailable);
    let safe = runtime.device(1).unwrap().offload((), || ());
    assert_eq!(safe.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(hook.take(), "try 1, reserve 1, reserve 1");
}

#[test]
fn sampling_is_on_while_any_kernel_runs() {
    static SWITCHES: Mutex<Vec<bool>> = Mutex::new(Vec::new());
    static HAS_STARTED: Mutex<bool> = Mutex::new(false);
    let runtime = runtime(|| {
        Tables::new()
            .sampling(|is_on| SWITCHES.lock().unwrap().push(is_on))
            .entry("wait", entry! { [] { *HAS_STARTED.lock().unwrap() = true; pass_gate() } })
            .entry("panic", entry! { [] { assert!(is_host()) } })
    });
    let device = runtime.device(0).unwrap();
    let switches = || {
        let count = || {
            let switches = SWITCHES.lock().unwrap();
            assert!(switches.iter().enumerate().all(|(at, &is_on)| is_on == (at % 2 == 0)));
            [switches.len(), (*HAS_STARTED.lock().unwrap()).into()]
        };
        device.offload((), count).unwrap()
    };
    runtime.try_run(Offload::kernel("panic"), &[]).unwrap_err();
    assert_eq!(switches(), [3, 0]);
    runtime.try_run(Offload::kernel("wait").signal(&device), &[]).unwrap();
    while switches()[1] == 0 {}
    let during = switches();
    assert_eq!(switches(), during);
    open_gate(&runtime, 0);
    runtime.raw().wait(0, &device).unwrap();
    assert_eq!(switches()[0], during[0] + 2);
}

#[test]
fn a_library_has_its_statics_for_as_long_as_it_is_loaded() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("library.c"), "int table[2] = {4, 5};").unwrap();
    let flags = ["-shared", "-fPIC", "library.c", "-o", "library.so"];
    assert!(Command::new("cc").args(flags).current_dir(&folder).status().unwrap().success());
    let image = std::fs::read(folder.path().join("library.so")).unwrap().leak();

    let (runtime, mut table) = (runtime(Tables::new), [1, 2]);
    let p = table.as_mut_ptr();
    let statics = [("table", std::ptr::slice_from_raw_parts_mut(p.cast(), 8))];
    for _ in 0..2 {
        let library = unsafe { runtime.raw().load_library(image, &statics) }.unwrap();
        assert_eq!(runtime.copy_of(p), [4, 5]);
        runtime.transfer(&[var(Kind::Data, p).moving(IN, 4, 1).flags(Flags::IS_STATIC)]);
        assert_eq!(runtime.copy_of(p), [1, 5]);
        drop(library);
        assert!(!runtime.has(p, 4));
    }

    let broken = unsafe { runtime.raw().load_library(&image[..40], &[]) }.unwrap();
    let error = runtime.try_run(Offload::transfer(None), &[]).unwrap_err();
    assert!(error.to_string().contains("cannot load the image"), "{error}");
    drop(broken);
    assert!(!runtime.has(p, 4));
}

#[test]
fn a_panic_in_a_release_reaches_the_scope_and_spares_the_stream() {
    struct PanicsOnce(std::sync::atomic::AtomicBool);
    impl Reservation for PanicsOnce {
        fn reserve(&self, _: u32) -> bool {
            true
        }

        fn try_reserve(&self, _: u32) -> bool {
            true
        }

        fn release(&self, _: u32) {
            if self.0.swap(false, std::sync::atomic::Ordering::SeqCst) {
                std::panic::resume_unwind(Box::new("release"));
            }
        }
    }
    let runtime = Runtime::builder().reservation(PanicsOnce(true.into())).build().unwrap();
    let stream = runtime.device(0).unwrap().stream().unwrap();
    let offload = || offsim::scope(|scope| scope.offload(&stream, (), || 7)?.wait());
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(offload)).unwrap_err();
    assert_eq!((panic.downcast_ref(), offload()), (Some(&"release"), Ok(7)));
}
