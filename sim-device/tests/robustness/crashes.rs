//! Every crash of a kernel reaches the checker's listener, and names its cause.

use std::sync::{LazyLock, mpsc};

use offsim_domain::check::shadow::Usage;
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_ports::{
    Access, Blame, Cause, CoiError, CoiPort, Death, Detection, SuspectAccess, query,
};

use crate::device::{Device, compile};

static IMAGE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    compile(
        "#define _GNU_SOURCE
        #include <pthread.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        #include <sys/wait.h>
        #include <unistd.h>
        void store(int *at) { *at = 1; }
        int load(int *at) { return *at; }
        void jump(void (*to)(void)) { to(); }
        int divide(int by) { return 7 / by; }
        void trap(void) { __builtin_trap(); }
        void give_up(void) { abort(); }
        int beyond_file(void) {
            return *(int *)mmap(0, 4096, PROT_READ, MAP_SHARED, memfd_create(\"\", 0), 0);
        }
        void *recurse(void *depth) { recurse((char *)depth + 1); }
        void recurse_on_a_new_thread(void) {
            pthread_t thread;
            pthread_create(&thread, 0, recurse, 0);
            pthread_join(thread, 0);
        }
        void store_on_many_threads(void) {
            pthread_t threads[8];
            for (int i = 0; i < 8; i++) pthread_create(threads + i, 0, (void *)store, 0);
            pthread_join(threads[0], 0);
        }
        void overwrite_return_address(int *at) {
            ((long *)__builtin_frame_address(0))[1] = 8;
            *at = 1;
        }
        void fork_children_that_end(void) {
            int status;
            if (!fork()) exit(3);
            if (wait(&status), status != 3 << 8) abort();
            if (!fork()) raise(SIGKILL);
            if (wait(&status), !WIFSIGNALED(status)) abort();
        }",
    )
});

/// Runs the function `name` on a new checked device. It returns the outcome and all reports.
fn run(
    name: &str,
    argument: impl FnOnce(&Device) -> u64,
) -> (Result<(), Death>, Vec<SuspectAccess>) {
    let (device, (report, reports)) = (Device::separate(true), mpsc::channel());
    let inspector = query::inspector(&device.port, &device.process).unwrap();
    inspector.listen(Box::new(move |access| report.send(access).is_ok()));
    let outcome = device.call(device.symbol(&IMAGE, name), argument(&device)).map_err(|error| {
        let CoiError::ProcessDied(death) = error else { panic!("{error}") };
        death
    });
    (outcome, reports.try_iter().collect())
}

/// The only report of a kernel that must die of `cause`.
fn crash(name: &str, argument: u64, cause: Cause) -> SuspectAccess {
    let (outcome, reports) = run(name, |_| argument);
    assert_eq!(outcome, Err(Death::new(cause, Blame::ThisCall)), "{name}");
    let [report] = reports.try_into().unwrap();
    report
}

fn is_in_image(report: &SuspectAccess, frame: usize) -> bool {
    report.frames[frame].module.contains("/fd/")
}

fn signal(signal: i32) -> Detection {
    Detection::Crash { signal, is_stack_overflow: false }
}

#[test]
fn a_wild_access_has_its_address_its_direction_and_its_stack() {
    for (name, access, usage) in
        [("store", Access::Write, Usage::Store), ("load", Access::Read, Usage::Load)]
    {
        let report = crash(name, 16, Cause::BadAccess(access, DeviceAddr::new(16)));
        assert_eq!((report.detection, report.usage), (signal(libc::SIGSEGV), usage));
        assert_eq!((report.bytes.start().get(), report.bytes.len().get()), (16, 1));
        assert!(is_in_image(&report, 0) && !is_in_image(&report, 1));
    }
}

#[test]
fn each_other_signal_is_reported_with_the_kernel_on_its_stack() {
    for (name, argument, number) in [
        ("divide", 0, libc::SIGFPE),
        ("trap", 0, libc::SIGILL),
        ("give_up", 0, libc::SIGABRT),
        ("beyond_file", 0, libc::SIGBUS),
        // The processor does not report an address that is not canonical.
        ("store", 0xA5A5_A5A5_A5A5_A5A5, libc::SIGSEGV),
    ] {
        let report = crash(name, argument, Cause::Signal(number));
        assert_eq!(report.detection, signal(number));
        assert!((0..report.frames.len()).any(|frame| is_in_image(&report, frame)), "{report:?}");
    }
}

#[test]
fn a_stack_overflow_is_named_on_any_thread() {
    for name in ["recurse", "recurse_on_a_new_thread"] {
        let report = crash(name, 0, Cause::StackOverflow);
        assert_eq!(
            report.detection,
            Detection::Crash { signal: libc::SIGSEGV, is_stack_overflow: true }
        );
        assert!((0..10).all(|frame| is_in_image(&report, frame)));
    }
}

#[test]
fn a_jump_to_missing_code_is_reported_at_its_call() {
    let host_code = HostAddr::of(is_in_image as *const ());
    for (target, cause, detection) in [
        (host_code.get(), Cause::HostAccess(Access::Read, host_code), Detection::HostCode),
        (0, Cause::BadAccess(Access::Read, DeviceAddr::new(0)), signal(libc::SIGSEGV)),
    ] {
        let report = crash("jump", target, cause);
        assert_eq!((report.detection, report.bytes.start().get()), (detection, target));
        assert!(is_in_image(&report, 0) && !is_in_image(&report, 1));
    }
}

#[test]
fn threads_that_crash_together_make_one_report() {
    crash("store_on_many_threads", 0, Cause::BadAccess(Access::Write, DeviceAddr::new(0)));
}

#[test]
fn a_crash_is_reported_even_if_its_stack_cannot_be_unwound() {
    let cause = Cause::BadAccess(Access::Write, DeviceAddr::new(16));
    assert!(is_in_image(&crash("overwrite_return_address", 16, cause), 0));
}

#[test]
fn a_kernel_goes_on_after_a_guard_page() {
    let past_a_buffer =
        |device: &Device| device.port.buffer_address(&device.allocate(4096).unwrap()).get() + 8192;
    let (outcome, reports) = run("store", past_a_buffer);
    assert_eq!(outcome, Ok(()));
    assert_eq!(reports.iter().map(|it| it.detection).collect::<Vec<_>>(), [Detection::GuardPage]);
}

#[test]
fn the_end_of_a_kernels_child_is_not_the_devices() {
    assert_eq!(run("fork_children_that_end", |_| 0), (Ok(()), Vec::new()));
}

#[test]
fn a_crash_ends_a_checked_device_that_has_no_listener() {
    let device = Device::separate(true);
    let death = Death::new(Cause::Signal(libc::SIGABRT), Blame::ThisCall);
    assert_eq!(device.call(device.symbol(&IMAGE, "give_up"), 0), Err(CoiError::ProcessDied(death)));
}
