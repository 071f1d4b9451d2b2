//! Arrays that exist only on a device.

use offsim::{Device, Error, ErrorKind, ViewMut, scope};

use crate::harness::{builder, device, open_gate, two_devices, wait_at_gate};

fn traffic(device: &Device) -> (u64, u64) {
    (device.traffic().bytes_sent, device.traffic().bytes_received)
}

#[test]
fn a_new_buffer_has_zeros_and_moves_nothing() -> Result<(), Error> {
    let device = device();
    drop(device.buffer_from(&[7u32; 100])?);
    let buffer = device.buffer::<u32>(100)?;
    assert_eq!((buffer.len(), traffic(&device)), (100, (400, 0)));
    assert_eq!((buffer.to_vec()?, traffic(&device)), (vec![0; 100], (400, 400)));
    Ok(())
}

#[test]
fn a_view_of_a_view_counts_from_its_start() -> Result<(), Error> {
    let device = device();
    let mut buffer = device.buffer_from(&[0u16, 1, 2, 3, 4, 5])?;
    let mut inner = buffer.view_mut(1..5)?;
    inner.view_mut(..1)?.upload(&[10])?;
    device.offload((&mut inner,), <[u16]>::reverse)?;
    assert_eq!(device.offload((inner.view(1..)?.view(1..=2)?,), |it| [it[0], it[1]])?, [2, 10]);
    assert_eq!(buffer.to_vec()?, [0, 4, 3, 2, 10, 5]);
    Ok(())
}

#[test]
fn a_buffer_keeps_the_alignment_of_its_elements() -> Result<(), Error> {
    #[derive(Clone, Copy)]
    #[repr(C, align(1024))]
    struct Block([u8; 1024]);
    // SAFETY: the struct is only bytes, and they fill it.
    unsafe impl bytemuck::Zeroable for Block {}
    // SAFETY: as above, so it has no padding and no invalid value.
    unsafe impl offsim::Pod for Block {}
    let device = device();
    let (_small, blocks) = (device.buffer::<u8>(1)?, device.buffer::<Block>(2)?);
    let seen =
        device.offload((blocks.view(1..)?,), |it| (it.as_ptr().addr() % 1024, Some(it[0])))?;
    assert!(matches!(seen, (0, Some(Block(bytes))) if bytes == [0; 1024]));
    Ok(())
}

#[test]
fn mistakes_are_errors_that_name_their_cause() -> Result<(), Error> {
    use ErrorKind::{BadArgument, OutOfMemory, Unmapped};
    let [device, other] = two_devices(&builder());
    let (mut buffer, longer) = (device.buffer_from(&[1u64, 2])?, other.buffer::<u64>(3)?);
    let stream = device.stream()?;
    let mistakes = [
        (buffer.view(1..3).err(), BadArgument, "1..3 is no range of 2 elements"),
        (buffer.view_mut(..=usize::MAX).err(), BadArgument, "is no range"),
        (ViewMut::from(&mut buffer).split_at(3).err(), BadArgument, "0..3 is no range"),
        (
            buffer.upload(&[0]).err(),
            BadArgument,
            "source has 1 elements, and its destination has 2",
        ),
        (buffer.download(&mut []).err(), BadArgument, file!()),
        (buffer.copy_from(&longer).err(), BadArgument, file!()),
        (stream.copy(&longer, &mut buffer).err(), BadArgument, file!()),
        (device.offload((0, &longer), |_, _| ()).err(), Unmapped, "argument 1: the buffer is on"),
        (stream.offload((&longer,), |_| ()).err(), Unmapped, "another device"),
        (device.buffer::<u8>(17 << 20).err(), OutOfMemory, file!()),
        (device.buffer::<u8>(usize::MAX / 2).err(), OutOfMemory, file!()),
        (device.buffer::<u64>(usize::MAX).err(), OutOfMemory, "no memory can hold"),
    ];
    for (error, kind, words) in mistakes {
        let error = error.unwrap();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    }
    assert_eq!(buffer.to_vec()?, [1, 2]);
    Ok(())
}

#[test]
fn only_a_copy_that_involves_two_devices_passes_through_the_host() -> Result<(), Error> {
    // This is more than one piece of a blocking copy.
    const LEN: usize = (1 << 20) + 3;
    const BYTES: u64 = 4 * LEN as u64;
    let ([near, far], values) = (two_devices(&builder()), (0u32..).take(LEN).collect::<Vec<_>>());
    let (source, mut beside) = (near.buffer_from(&values)?, near.buffer(LEN)?);
    let (mut blocking, mut queued) = (far.buffer(LEN)?, far.buffer(LEN)?);
    let stream = near.stream()?;
    beside.copy_from(&source)?;
    stream.copy(&source, &mut beside)?.wait()?;
    assert_eq!(traffic(&near), (BYTES, 0));
    blocking.copy_from(&beside)?;
    stream.copy(&beside, &mut queued)?.wait()?;
    assert_eq!([traffic(&near), traffic(&far)], [(BYTES, 2 * BYTES), (2 * BYTES, 0)]);
    stream.copy(blocking.view(..1)?, queued.view_mut(..1)?)?.wait()?;
    assert_eq!(traffic(&far), (2 * BYTES + 4, 4));
    assert!(blocking.to_vec()? == values && queued.to_vec()? == values);
    Ok(())
}

#[test]
fn a_copy_from_a_lost_device_leaves_its_destination_alone() -> Result<(), Error> {
    let [lost, sound] = two_devices(&builder().backend("sim"));
    let (mut from, mut to) = (lost.buffer_from(&[1u8])?, sound.buffer_from(&[2u8])?);
    let stream = sound.stream()?;
    stream.offload((), wait_at_gate)?;
    let copy = stream.copy(&from, &mut to)?;
    lost.offload::<_, ()>((), || std::process::abort()).unwrap_err();
    open_gate(&sound)?;
    assert_eq!(copy.wait().unwrap_err().kind(), ErrorKind::DeviceLost);
    // This one is refused after its first half has been planned.
    assert_eq!(stream.copy(&to, &mut from).unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!(to.to_vec()?, [2]);
    drop(to);
    sound.buffer::<u8>(16 << 20).map(drop)
}

#[test]
fn a_dropped_buffer_keeps_its_memory_until_its_uses_are_over() -> Result<(), Error> {
    let device = device();
    let (stream, most) = (device.stream()?, 9 << 20);
    let sum = scope(|scope| {
        let mut buffer = device.buffer::<u8>(most)?;
        scope.offload(&stream, (), wait_at_gate)?;
        scope.upload(&stream, &[3, 4], buffer.view_mut(..2)?)?;
        let sum = scope.offload(&stream, (&buffer,), |bytes| bytes[0] + bytes[1])?;
        drop(buffer);
        let refused = device.buffer::<u8>(most).map(drop);
        open_gate(&device)?;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::OutOfMemory);
        sum.wait()
    })?;
    assert_eq!((sum, device.buffer::<u8>(most)?.len()), (7, most));
    Ok(())
}
