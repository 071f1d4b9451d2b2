//! Devices in a sandbox that denies `process_vm_readv` and `process_vm_writev`.

use std::sync::LazyLock;

use offsim_domain::{Address, DeviceAddr};
use offsim_linux::memory::{is_denied, read_process};
use offsim_ports::{CoiError, query};

use crate::device::{Device, compile};

/// More than one message holds.
const LEN: usize = 100_000;

static IMAGE: LazyLock<Vec<u8>> =
    LazyLock::new(|| compile(&format!("char global[{LEN}]; const char constant[] = \"fixed\";")));

/// Runs `test` on a thread that a seccomp filter confines, along with all that it starts.
fn in_sandbox(test: impl FnOnce() + Send) {
    let step = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let (if_equal, answer) = (libc::BPF_JMP | libc::BPF_JEQ, libc::BPF_RET);
    let mut steps = [
        // The first word of the filter's input is the system call's number.
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(if_equal, libc::SYS_process_vm_readv.try_into().unwrap(), 2, 0),
        step(if_equal, libc::SYS_process_vm_writev.try_into().unwrap(), 1, 0),
        step(answer, libc::SECCOMP_RET_ALLOW, 0, 0),
        step(answer, libc::SECCOMP_RET_ERRNO | libc::EPERM.cast_unsigned(), 0, 0),
    ];
    let confined = move || {
        let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        // SAFETY: the calls only read the filter, and only restrict this new thread.
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64), 0);
            let mode = u64::from(libc::SECCOMP_MODE_FILTER);
            assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter), 0);
        }
        assert!(is_denied(&read_process(std::process::id(), 0, &mut [0]).unwrap_err()));
        test();
    };
    std::thread::scope(|scope| scope.spawn(confined).join()).unwrap();
}

fn pattern() -> Vec<u8> {
    (0..251).cycle().take(LEN).collect()
}

#[test]
fn globals_are_copied_and_bad_addresses_are_refused() {
    in_sandbox(|| {
        for device in [Device::separate(false), Device::separate(true), Device::unified()] {
            let global = device.wrap(device.symbol(&IMAGE, "global"), LEN as u64);
            device.write(&global, &pattern()).unwrap();
            assert!(device.read(&global, LEN).unwrap() == pattern());

            let constant = device.wrap(device.symbol(&IMAGE, "constant"), 5);
            assert!(matches!(device.write(&constant, b"other"), Err(CoiError::BadAddress(_))));
            assert_eq!(device.read(&constant, 5).unwrap(), b"fixed");
            let nothing = device.wrap(DeviceAddr::new(8), 8);
            assert!(matches!(device.read(&nothing, 8), Err(CoiError::BadAddress(_))));
        }
    });
}

#[test]
fn the_checker_sees_the_devices_globals() {
    in_sandbox(|| {
        let device = Device::separate(true);
        let inspector = query::inspector(&device.port, &device.process).unwrap();
        let (global, mut bytes) = (device.symbol(&IMAGE, "global"), vec![0; LEN]);
        assert!(inspector.write(global, &pattern()) && inspector.read(global, &mut bytes));
        assert!(bytes == pattern());
        assert!(!inspector.read(DeviceAddr::new(8), &mut bytes));
    });
}
