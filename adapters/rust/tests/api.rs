//! The safe API, as a user's own tests would use it: in parallel, with no set-up.

#![allow(clippy::unwrap_used)]

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use offsim::{Axis, Device, ErrorKind, Runtime, inout, input, output};

fn device() -> Device {
    Runtime::builder().devices(1).memory(1 << 20).build().unwrap().device(0).unwrap()
}

#[test]
fn each_device_has_statics_of_its_own() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    CALLS.store(100, SeqCst);
    let runtime = Runtime::builder().devices(2).build().unwrap();
    let call =
        |index| runtime.device(index).unwrap().offload((), || CALLS.fetch_add(1, SeqCst)).unwrap();
    assert_eq!([0, 0, 1, 0].map(call), [0, 1, 0, 2]);
    assert_eq!(CALLS.load(SeqCst), 100);
}

#[test]
fn each_direction_moves_what_it_says() {
    let device = device();
    let (read, mut written, mut both) = ([1u16, 2], [7u16, 7], [10u16, 20]);
    let arguments = (3u16, input(&read), output(&mut written), inout(&mut both));
    let seen = device.offload(arguments, |factor, read, written, both| {
        let seen = [written[0], both[0]];
        (written[1], both[1]) = (factor * read[1], both[1] + read[0]);
        seen
    });
    assert_eq!((seen, written, both), (Ok([0, 10]), [0, 6], [10, 21]));
    assert_eq!((device.traffic().bytes_sent, device.traffic().bytes_received), (10, 12));
}

#[test]
fn a_generic_kernel_takes_overlapping_and_empty_slices() {
    fn differences<T: offsim::Pod + std::ops::Sub<Output = T>>(
        low: &[T],
        high: &[T],
        out: &mut [T],
    ) {
        out.iter_mut().zip(low.iter().zip(high)).for_each(|(out, (&low, &high))| *out = high - low);
    }
    let (device, squares, mut out) = (device(), [1, 4, 9, 16], [0; 3]);
    device
        .offload((input(&squares[..3]), input(&squares[1..]), output(&mut out)), differences)
        .unwrap();
    assert_eq!(out, [3, 5, 7]);
    assert_eq!(device.offload((input::<u64>(&[]),), <[u64]>::len), Ok(0));
}

#[test]
fn a_section_leaves_its_gaps_alone() {
    let mut matrix: Vec<i32> = (1..=12).collect();
    let section = [Axis::new(3).step_by(2), Axis::new(4).range(1..3)];
    let sum = device().offload((inout(&mut matrix).section(&section),), |matrix| {
        let sum: i32 = matrix.iter().sum();
        matrix.fill(-1);
        sum
    });
    assert_eq!(sum, Ok(2 + 3 + 10 + 11));
    assert_eq!(matrix, [1, -1, -1, 4, 5, 6, 7, 8, 9, -1, -1, 12]);
}

#[test]
#[allow(clippy::large_stack_arrays, reason = "their size is the point")]
fn values_too_large_for_a_message_travel_too() {
    let reversed =
        device().offload(([[3u64; 4096], [5; 4096]],), |[first, second]| [second, first]);
    assert!(reversed == Ok([[5; 4096], [3; 4096]]));
}

#[test]
fn a_bad_section_names_its_argument_and_moves_nothing() {
    let (device, mut values) = (device(), [1u8; 6]);
    let sections = [
        (vec![Axis::new(2), Axis::new(4)], "the shape [2, 4] does not describe 6 elements"),
        (vec![Axis::new(2), Axis::new(3).index(3)], "3..4 is no range in dimension 1, of length 3"),
        (vec![Axis::new(6).step_by(0)], "a stride of zero"),
        (vec![Axis::new(usize::MAX), Axis::new(2)], "does not describe"),
    ];
    for (section, cause) in sections {
        let error = device
            .offload((0, inout(&mut values).section(&section)), |_, values| values.fill(9))
            .unwrap_err();
        assert_eq!((error.kind(), error.argument()), (ErrorKind::BadArgument, Some(1)));
        assert!(
            error.to_string().contains(cause) && error.to_string().contains(file!()),
            "{error}"
        );
    }
    assert_eq!((values, device.traffic().bytes_sent), ([1; 6], 0));
}

#[test]
fn a_full_device_refuses_until_a_resident_is_dropped() {
    let (device, mut half) = (device(), vec![1u8; 1 << 19]);
    let resident = device.resident(&half).unwrap();
    let fill =
        |half: &mut [u8]| device.offload((input(&[0u8]), inout(half)), |_, half| half.fill(2));
    let error = fill(&mut half).unwrap_err();
    assert_eq!((error.kind(), error.argument(), half[0]), (ErrorKind::OutOfMemory, Some(1), 1));
    drop(resident);
    assert_eq!((fill(&mut half), half[0]), (Ok(()), 2));
}

#[test]
fn a_resident_belongs_to_its_device() {
    let resident = device().resident(&[1u8]).unwrap();
    let error = device().offload((&resident,), |bytes| bytes[0]).unwrap_err();
    assert_eq!((error.kind(), error.argument()), (ErrorKind::Unmapped, Some(0)));
}

#[test]
fn a_panic_comes_back_and_the_device_goes_on() {
    let (device, mut values) = (device(), [1u8; 3]);
    let outcome = device.offload((inout(&mut values), 7usize), |values, at| {
        values[0] = 9;
        values[at]
    });
    let error = outcome.unwrap_err();
    assert_eq!((error.kind(), values), (ErrorKind::KernelPanicked, [1; 3]));
    assert!(error.to_string().contains("the len is 3 but the index is 7"), "{error}");
    assert_eq!(device.offload((2,), |two| two + 2), Ok(4));
}

#[test]
fn a_kernel_that_touches_the_host_loses_the_device() {
    let (device, secret) = (device(), Box::new(5u32));
    let address = (&raw const *secret).expose_provenance();
    // SAFETY: none, which is the point. The fault is confined to the device's process.
    let read =
        |address| unsafe { std::ptr::with_exposed_provenance::<u32>(address).read_volatile() };
    let error = device.offload((address,), read).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KernelCrashed);
    assert!(
        error.to_string().starts_with(&format!("the kernel read host address {address:#x}")),
        "{error}"
    );
    assert_eq!(device.offload((), || ()).unwrap_err().kind(), ErrorKind::DeviceLost);
}

#[test]
fn the_device_ends_with_its_last_handle() {
    let device = device();
    let process = format!("/proc/{}", device.offload((), std::process::id).unwrap());
    let resident = device.resident(&[0u8]).unwrap();
    drop(device);
    assert!(std::fs::exists(&process).unwrap());
    drop(resident);
    assert!(!std::fs::exists(&process).unwrap());
}

#[test]
fn threads_share_a_resident() {
    let device = device();
    let table = device.resident(&[10u64, 20, 30, 40]).unwrap();
    std::thread::scope(|scope| {
        for at in (0..4usize).cycle().take(8) {
            let (device, table) = (&device, &table);
            scope.spawn(move || {
                for _ in 0..200 {
                    assert_eq!(
                        device.offload((table, at), |table, at| table[at]),
                        Ok(table.host()[at])
                    );
                }
            });
        }
    });
}

#[test]
fn bad_settings_and_unknown_devices_are_refused() {
    assert_eq!(Runtime::builder().memory(0).build().unwrap_err().kind(), ErrorKind::Setting);
    let error = Runtime::builder().devices(2).build().unwrap().device(2).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoSuchDevice);
    assert_eq!(error.to_string(), "there is no device 2: the number of devices is 2");
}
