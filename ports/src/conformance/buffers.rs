//! Buffers and copies.

use offsim_domain::plan::Layout;
use offsim_domain::section::{Dim, Section, Shape};
use offsim_domain::{Address, ByteLen, HostAddr, Offset, Span};

use super::Subject;
use super::harness::{pattern, range};
use crate::{CoiError, CoiPort};

/// A buffer's address is where kernels find its bytes.
pub fn a_kernel_sees_writes_and_reads_see_the_kernel<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let mut pipeline = device.pipeline();
    for len in [1, 63, 4096, 4097, 3 << 20] {
        let sent = pattern(len);
        let buffer = device.buffer_of(&sent);
        device.increment(&mut pipeline, &buffer, len);
        let expected: Vec<u8> = sent.iter().map(|byte| byte + 1).collect();
        assert!(device.read(&buffer, 0, len).unwrap() == expected, "{len} bytes");
        assert_eq!(device.read(&buffer, len as u64 - 1, 1).unwrap(), expected[len - 1..]);
        device.port.destroy_buffer(&device.process, buffer);
    }
}

/// Each buffer has its layout's alignment and phase, and bytes of its own.
pub fn buffers_are_aligned_and_disjoint<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let span = |start, len| Span::new(HostAddr::new(start), ByteLen::new(len)).unwrap();
    let layouts = [
        Layout::new(ByteLen::new(1)),
        Layout::mirroring(span(0x1_0038, 24)),
        Layout::mirroring(span(0x1_0100, 256)),
        Layout::mirroring(span(0x2_0000, 0x1_0000)),
        Layout::mirroring_members(span(0x1_0f08, 500), HostAddr::new(0x1_0000)),
    ];
    let buffers: Vec<_> = (0..20u8)
        .zip(layouts.into_iter().cycle())
        .map(|(fill, layout)| {
            let buffer = device.port.create_buffer(&device.process, layout).unwrap();
            assert_eq!(device.port.buffer_address(&buffer).get() % layout.align(), layout.phase());
            let bytes = vec![fill; layout.size().as_usize()];
            device.write(&buffer, 0, &bytes).unwrap();
            (buffer, bytes)
        })
        .collect();
    for (buffer, bytes) in &buffers {
        assert!(device.read(buffer, 0, bytes.len()).unwrap() == *bytes);
    }
}

/// A zeroed buffer holds zeros, even if its memory was used before.
pub fn zeroed_buffers_hold_zeros<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    for len in [40, 100_000, 5 << 20] {
        device.port.destroy_buffer(&device.process, device.buffer_of(&vec![0xFF; len]));
        let layout = Layout::new(ByteLen::new(len as u64)).with_zeroed(true);
        let buffer = device.port.create_buffer(&device.process, layout).unwrap();
        assert!(device.read(&buffer, 0, len).unwrap() == vec![0; len], "{len} bytes");
    }
}

/// An allocation that does not fit is refused and harms no buffer. Destroying a buffer frees its
/// memory.
pub fn a_full_device_refuses_and_recovers<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let memory = device.port.engine_info(&device.port.engine(0).unwrap()).unwrap().memory.get();
    let kept = device.buffer_of(&[5; 16]);
    for len in [memory + 1, i64::MAX.cast_unsigned(), u64::MAX] {
        let error = device.allocate(len).err();
        assert!(matches!(error, Some(CoiError::OutOfMemory { .. })), "{error:?}");
    }
    for _ in 0..8 {
        device.port.destroy_buffer(&device.process, device.allocate(memory / 2).unwrap());
    }
    assert_eq!(device.read(&kept, 0, 16).unwrap(), [5; 16]);
}

/// A copy that leaves its buffer is refused, and none of its bytes move.
pub fn a_copy_outside_its_buffer_is_refused<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let buffer = device.buffer_of(&[1; 100]);
    let refusal = Some(CoiError::OutOfRange(ByteLen::new(100)));
    assert_eq!(device.write(&buffer, 98, &[2; 3]).err(), refusal);
    assert_eq!(device.read(&buffer, 100, 1).err(), refusal);
    assert_eq!(device.read(&buffer, 1 << 62, 1).err(), refusal);
    assert_eq!(device.read(&buffer, 0, 100).unwrap(), [1; 100]);
}

/// The two sides of a copy may have different shapes, and steps may be negative.
pub fn sections_move_their_bytes_and_no_others<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let (port, process) = (device.port, &device.process);
    let dims = [Dim { count: 3, step: -8 }, Dim { count: 2, step: 32 }];
    let shape = Shape::new(ByteLen::new(2), dims).unwrap();
    let on_device = Section::new(Offset::new(20), shape).unwrap();
    let positions = [20, 21, 12, 13, 4, 5, 52, 53, 44, 45, 36, 37];
    let parts: Vec<_> = if port.capabilities().strided_copies {
        vec![(on_device, 0..12)]
    } else {
        (0..6).map(|run| (range(positions[2 * run] as u64, 2), 2 * run..2 * run + 2)).collect()
    };

    let buffer = device.buffer_of(&[0xFF; 64]);
    let (sent, mut received) = (pattern(12), [0xEE; 12]);
    for (part, bytes) in parts {
        let from = Span::of(&sent[bytes.clone()]).into();
        let to = Span::of_mut(&mut received[bytes]).into();
        // SAFETY: `sent` and `received` hold these ranges, and nothing touches them or destroys the
        // buffer before each copy has been waited for.
        unsafe {
            device.wait(&port.write(process, &buffer, &part, &from, &[]).unwrap()).unwrap();
            device.wait(&port.read(process, &buffer, &part, &to, &[]).unwrap()).unwrap();
        }
    }
    let mut expected = [0xFF; 64];
    positions.iter().zip(&sent).for_each(|(&at, &byte)| expected[at] = byte);
    assert_eq!(device.read(&buffer, 0, 64).unwrap(), expected);
    assert_eq!(received[..], sent);
}

/// A wrapper over a part of a buffer reaches the same bytes, and destroying it does not free them.
pub fn wrapped_memory_is_shared_and_not_freed<P: CoiPort>(subject: &Subject<P>) {
    let device = subject.start(0);
    let buffer = device.buffer_of(&[1; 8]);
    let part = device.port.buffer_address(&buffer).wrapping_offset(2);
    let part = Span::new(part, ByteLen::new(4)).unwrap();
    let wrapper = device.port.wrap_memory(&device.process, part).unwrap();
    assert_eq!(device.port.buffer_address(&wrapper), part.start());
    device.write(&wrapper, 1, &[2, 3]).unwrap();
    device.port.destroy_buffer(&device.process, wrapper);
    let _would_reuse_freed_memory = device.buffer_of(&[9; 8]);
    assert_eq!(device.read(&buffer, 0, 8).unwrap(), [1, 1, 1, 2, 3, 1, 1, 1]);
}
