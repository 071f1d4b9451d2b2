//! A `Buffer` is `Copy`, so safe code can keep one after it is destroyed, or mix up two devices'.

use offsim_domain::{Address, ByteLen};
use offsim_ports::{CoiError, CoiPort};

use crate::device::{Device, MEMORY};

fn each_kind_of_device() -> [Device; 3] {
    [Device::separate(false), Device::separate(true), Device::unified()]
}

#[test]
fn a_second_destroy_leaves_the_next_owner_of_the_memory_alone() {
    for device in each_kind_of_device() {
        for len in [8, 5000, MEMORY / 2] {
            let stale = device.allocate(len).unwrap();
            device.destroy(stale);
            let live = device.allocate(len).unwrap();
            device.destroy(stale);
            let next = device.allocate(len).unwrap();
            assert_ne!(device.port.buffer_address(&live), device.port.buffer_address(&next));
            assert!(device.allocate(MEMORY - 2 * len + 1).is_err());
            device.destroy(live);
            device.destroy(next);
        }
    }
}

#[test]
fn a_second_destroy_does_not_unmap_a_shared_buffer_from_the_host() {
    let device = Device::separate(false);
    let share = || device.port.create_shared_buffer(&device.process, ByteLen::new(8)).unwrap();
    let stale = share();
    device.destroy(stale);
    let live = device.port.buffer_address(&share());
    assert_eq!(live, device.port.buffer_address(&stale));
    device.destroy(stale);
    assert!(offsim_linux::memory::read_own(live.get(), &mut [0; 8]).is_ok());
}

#[test]
fn a_destroyed_buffer_cannot_be_copied_to_or_from() {
    for device in each_kind_of_device() {
        let stale = device.allocate(4).unwrap();
        device.destroy(stale);
        let live = device.allocate(4).unwrap();
        device.write(&live, b"live").unwrap();
        assert!(matches!(device.write(&stale, b"gone"), Err(CoiError::BadAddress(_))));
        assert!(matches!(device.read(&stale, 4), Err(CoiError::BadAddress(_))));
        assert_eq!(device.read(&live, 4).unwrap(), b"live");
    }
}

#[test]
fn another_processs_buffer_is_refused_even_at_the_same_address() {
    // Only a process that has ended leaves its addresses to another.
    let (foreign, device) = std::iter::repeat_with(|| {
        let foreign = Device::separate(false).allocate(4).unwrap();
        (foreign, Device::separate(false))
    })
    .take(100)
    .find(|(foreign, device)| {
        device.port.buffer_address(&device.allocate(4).unwrap())
            == device.port.buffer_address(foreign)
    })
    .unwrap();
    assert!(matches!(device.write(&foreign, b"mine"), Err(CoiError::BadAddress(_))));
    device.destroy(foreign);
    assert!(device.allocate(MEMORY).is_err());
}
