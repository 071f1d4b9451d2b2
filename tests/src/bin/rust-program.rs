//! A Rust program for the tests that need an environment of their own. Its argument says what to do.

use offsim::{Axis, Error, Runtime, inout, input};

/// Counts the devices that have started. The host has one watcher thread for each.
fn started_devices() -> usize {
    std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count) - 1
}

/// Uses 4 KiB of stack for each level of `depth`.
fn descend(depth: u32) -> u8 {
    let frame = std::hint::black_box([1u8; 4096]);
    if depth == 0 { 0 } else { descend(depth - 1) ^ std::hint::black_box(frame)[0] }
}

fn main() -> Result<(), Error> {
    let runtime = Runtime::new()?;
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "start" => {
            let before = started_devices();
            let index = runtime.default_device()?.index();
            println!(
                "{before}, then {} of {}; default {index}",
                started_devices(),
                runtime.device_count()
            );
        }
        "environment" => {
            for index in 0..2 {
                runtime.device(index)?.offload((), || {
                    println!("{:?}", ["A", "HOME"].map(|name| std::env::var(name).ok()));
                })?;
            }
        }
        "deep" => _ = runtime.device(0)?.offload((64,), descend)?,
        "wasteful" => {
            let (device, data) = (runtime.device(0)?, vec![7u8; 4096]);
            for _ in 0..3 {
                device.offload((input(&data),), |data| data[0])?;
            }
            std::process::exit(0);
        }
        "warm" => {
            let rounds = std::env::args().nth(2).and_then(|it| it.parse().ok()).unwrap_or(0u32);
            let device = runtime.device(0)?;
            let mut buffer = device.buffer::<u32>(2)?;
            for round in 0..rounds {
                let last = device
                    .offload((Some(round), buffer.view_mut(1..)?), |round, last| {
                        round.map(|round| std::mem::replace(&mut last[0], round))
                    })?;
                assert_eq!(last, Some(round.saturating_sub(1)));
            }
        }
        "read-device-memory" => {
            let address =
                runtime.device(0)?.offload((inout(&mut [1u8]),), |bytes| bytes.as_ptr().addr())?;
            // SAFETY: the read is invalid on purpose. The address lies in the device's range, which
            // the host maps without access, so the read faults before it can yield a value.
            unsafe { std::ptr::with_exposed_provenance::<u8>(address).read_volatile() };
        }
        _ => {
            let (device, mut matrix) = (runtime.device(1)?, [0u32; 40]);
            let (stream, column) = (device.stream()?, [Axis::new(10), Axis::new(4).index(1)]);
            let pause = |_: &mut [u32]| std::thread::sleep(std::time::Duration::from_millis(2));
            for _ in 0..2 {
                offsim::scope(|scope| {
                    scope.offload(&stream, (inout(&mut matrix).section(&column),), pause)?.wait()
                })?;
            }
        }
    }
    Ok(())
}
