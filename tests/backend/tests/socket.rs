//! The socket backend under the Rust API.

#![allow(clippy::unwrap_used, reason = "a failure here fails a test")]

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use offsim::{Axis, Builder, ErrorKind, Runtime, inout, input, output};
use offsim_socket as _;

fn on_socket() -> Builder {
    Runtime::builder().backend("socket")
}

#[test]
fn a_kernel_runs_in_a_child_that_shares_no_memory() {
    static HOSTS_VALUE: AtomicU32 = AtomicU32::new(0);
    HOSTS_VALUE.store(1, Relaxed);
    let device = on_socket().build().unwrap().device(1).unwrap();
    let seen = device.offload((), || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let shared = maps.lines().filter(|line| line.split(' ').nth(1).unwrap().ends_with("w-s"));
        [std::os::unix::process::parent_id(), shared.count() as u32, HOSTS_VALUE.load(Relaxed)]
    });
    assert_eq!(seen, Ok([std::process::id(), 0, 0]));
}

#[test]
fn slices_sections_and_residents_move() {
    let device = on_socket().build().unwrap().device(0).unwrap();
    let (x, mut y) = (vec![2u64; 100_000], vec![0; 100_000]);
    let mut sums = device.resident(&[0u64]).unwrap();
    let arguments = (3u64, input(&x), output(&mut y), &mut sums);
    device
        .offload(arguments, |a, x, y, sums| {
            y.iter_mut().zip(x).for_each(|(y, x)| *y = a * x);
            sums[0] = y.iter().sum();
        })
        .unwrap();
    assert_eq!((y, sums.download().unwrap()), (vec![6; 100_000], &[600_000][..]));

    let mut matrix = [1, 2, 3, 4, 5, 6];
    let column = inout(&mut matrix).section(&[Axis::new(3), Axis::new(2).index(1)]);
    device.offload((column,), |matrix| matrix.iter_mut().for_each(|x| *x *= 10)).unwrap();
    assert_eq!(matrix, [1, 20, 3, 40, 5, 60]);
}

#[test]
fn streams_queue_offloads() {
    let device = on_socket().build().unwrap().device(0).unwrap();
    let (streams, mut values) =
        ([device.stream().unwrap(), device.stream().unwrap()], [1, 2, 3, 4]);
    offsim::scope(|scope| {
        for (stream, half) in streams.iter().zip(values.chunks_mut(2)) {
            scope.offload(stream, (inout(half),), <[i32]>::reverse)?;
        }
        Ok(())
    })
    .unwrap();
    assert_eq!(values, [2, 1, 4, 3]);
}

#[test]
fn failures_have_their_usual_kinds() {
    let runtime = on_socket().devices(3).memory(1 << 20).build().unwrap();
    assert_eq!(runtime.device(3).unwrap_err().kind(), ErrorKind::NoSuchDevice);
    let device = runtime.device(2).unwrap();
    let kinds = [
        device.resident(&vec![0u8; 2 << 20]).map(drop),
        device.offload::<_, ()>((), || std::panic::resume_unwind(Box::new("on purpose"))),
        device.offload::<_, ()>((), || std::process::exit(3)),
        device.offload((), || ()),
    ];
    let expected = [
        ErrorKind::OutOfMemory,
        ErrorKind::KernelPanicked,
        ErrorKind::KernelCrashed,
        ErrorKind::DeviceLost,
    ];
    assert_eq!(kinds.map(|outcome| outcome.unwrap_err().kind()), expected);
}

#[test]
fn a_setting_that_cannot_be_honoured_is_refused() {
    let refusals = [
        (on_socket().lose_device(1), "only the simulator can inject faults"),
        (on_socket().devices(u32::MAX), "it has at most 64 devices"),
        (on_socket().memory(0), "`socket` cannot be opened: a device needs some memory"),
        (Runtime::builder().backend("gpu"), "`gpu` is not a backend of this build, which has: sim"),
    ];
    for (builder, words) in refusals {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::Setting && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn what_the_backend_cannot_do_is_known_and_refused() {
    let abilities = |runtime: &Runtime| {
        let capabilities = runtime.capabilities();
        (runtime.backend(), capabilities.checking, capabilities.confined_streams)
    };
    assert_eq!(abilities(&Runtime::builder().backend("SIM").build().unwrap()), ("sim", true, true));
    let runtime = on_socket().build().unwrap();
    assert_eq!(abilities(&runtime), ("socket", false, false));
    let stream = runtime.device(0).unwrap().stream_on_threads(1);
    assert_eq!(stream.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(on_socket().check(true).build().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_kernel_finds_its_standard_input_empty() {
    let device = on_socket().build().unwrap().device(0).unwrap();
    assert_eq!(device.offload((), || std::io::stdin().lines().count() as u32), Ok(0));
}
