//! Asserting on mapping bugs in a test.

#![allow(
    clippy::unwrap_used,
    clippy::undocumented_unsafe_blocks,
    reason = "the bugs are the point"
)]

use offsim::raw::{Host, Kind, Offload, VarDesc};
use offsim::{Axis, ErrorKind, FindingKind, Runtime, inout, input};

fn checked() -> Runtime {
    Runtime::builder().check(true).build().unwrap()
}

fn summary(findings: &[offsim::Finding]) -> Vec<(FindingKind, &str)> {
    findings.iter().map(|it| (it.kind(), it.variable().unwrap())).collect()
}

#[test]
fn correct_offloads_have_no_findings() {
    let (runtime, mut values) = (checked(), [1u16; 1001]);
    let device = runtime.device(0).unwrap();
    let resident = device.resident(&[5u16]).unwrap();
    let add = |values: &mut [u16], more: &[u16]| values.iter_mut().for_each(|it| *it += more[0]);
    device.offload((inout(&mut values), &resident), add).unwrap();
    assert_eq!((values, runtime.findings()), ([6; 1001], vec![]));
    assert_eq!(summary(&runtime.leaks()), [(FindingKind::Leak, "a resident")]);
    drop(resident);
    assert_eq!(runtime.leaks(), []);
}

#[test]
fn reading_the_older_copy_of_a_resident_is_a_finding_at_that_line() {
    let runtime = checked();
    let device = runtime.device(0).unwrap();
    let (stream, mut counts) = (device.stream().unwrap(), device.resident(&[1u32, 2]).unwrap());
    stream.offload((&mut counts,), |counts| counts[1] = 3).unwrap();
    let (stale_on_host, host_line) = (counts.host()[1], line!());
    counts.download().unwrap();
    counts.host_mut()[0] = 4;
    let (stale_on_device, line) = (device.offload((0, &counts), |_, counts| counts[0]), line!());

    let findings = runtime.findings();
    let expected =
        [(FindingKind::StaleHost, "a resident"), (FindingKind::StaleDevice, "argument 1")];
    assert_eq!((stale_on_host, stale_on_device, summary(&findings)), (2, Ok(1), expected.into()));
    assert_eq!(
        [findings[0].offload(), findings[1].offload()],
        [host_line, line].map(|it| Some((file!(), it)))
    );
    let words = format!("but a kernel has given it a newer value, at {}:{host_line}", file!());
    assert!(findings[0].to_string().ends_with(&words), "{}", findings[0]);
}

#[test]
fn a_resident_that_is_unchanged_or_partly_copied_is_not_stale() {
    let runtime = checked();
    let device = runtime.device(0).unwrap();
    let (mut values, first) = (device.resident(&[1u8, 2]).unwrap(), [Axis::new(2).index(0)]);
    let read = |values: &offsim::Resident<u8>| device.offload((values,), |it| it[0]).unwrap();
    device.offload((&mut values,), |values| values[0] = 1).unwrap();
    assert_eq!(values.host()[0], 1);
    values.host_mut()[0] = 1;
    assert_eq!(read(&values), 1);

    device.offload((&mut values,), |values| values.fill(3)).unwrap();
    assert_eq!(values.len(), 2);
    values.download_section(&first).unwrap();
    assert_eq!(values.host()[0], 3);
    values.host_mut().fill(4);
    values.upload_section(&first).unwrap();
    assert_eq!(read(&values), 4);

    device.offload((&mut values,), |values| values.fill(5)).unwrap();
    values.host_mut().fill(6);
    assert_eq!((values.host()[0], runtime.findings()), (6, vec![]));
}

#[test]
fn a_kernel_may_overwrite_a_resident_that_the_host_has_changed() {
    let runtime = checked();
    let device = runtime.device(0).unwrap();
    let mut values = device.resident(&[1u8, 2]).unwrap();
    values.host_mut().fill(3);
    device.offload((&mut values,), |values| values.fill(4)).unwrap();
    assert_eq!((values.download().unwrap(), runtime.findings()), (&[4, 4][..], vec![]));
}

#[test]
fn a_change_that_both_sides_make_is_not_stale() {
    let runtime = checked();
    let device = runtime.device(0).unwrap();
    let mut values = device.resident(&[1u8, 2]).unwrap();
    device.offload((&mut values,), <[u8]>::reverse).unwrap();
    values.host_mut().reverse();
    let first = device.offload((&values,), |values| values[0]);
    assert_eq!((first, runtime.findings()), (Ok(2), vec![]));
}

#[test]
fn what_the_host_has_not_uploaded_is_not_taken_for_a_kernels_change() {
    let runtime = checked();
    let device = runtime.device(0).unwrap();
    let mut values = device.resident(&[1u8, 2]).unwrap();
    values.host_mut().fill(3);
    values.upload_section(&[Axis::new(2).index(0)]).unwrap();
    device.offload((&mut values,), |values| values[0] = 3).unwrap();
    assert_eq!((values.host(), runtime.findings()), (&[3, 3][..], vec![]));

    device.offload((&mut values,), |values| values[0] = 4).unwrap();
    assert_eq!(values.host(), [3, 3]);
    assert_eq!(summary(&runtime.findings()), [(FindingKind::StaleHost, "a resident")]);
}

#[test]
fn a_buffer_is_checked_as_a_resident_is() {
    let runtime = checked();
    let device = runtime.device(0).unwrap();
    let mut buffer = device.buffer::<u8>(3).unwrap();
    device
        .offload((&mut buffer,), |bytes| unsafe { bytes.as_mut_ptr().write_bytes(7, 4) })
        .unwrap();
    assert_eq!(summary(&runtime.findings()), [(FindingKind::OutOfBounds, "a buffer")]);
    assert_eq!(summary(&runtime.leaks()), [(FindingKind::Leak, "a buffer")]);
}

#[test]
fn a_queued_kernel_that_overruns_its_argument_goes_on() {
    let (runtime, mut values) = (checked(), [0u8; 3]);
    let stream = runtime.device(1).unwrap().stream().unwrap();
    let overrun = |_: u8, values: &mut [u8]| unsafe { values.as_mut_ptr().write_bytes(7, 1 << 16) };
    let line = line!() + 1;
    offsim::scope(|scope| scope.offload(&stream, (0, inout(&mut values)), overrun)?.wait())
        .unwrap();
    let findings = runtime.findings();
    assert_eq!((values, summary(&findings)[0]), ([7; 3], (FindingKind::OutOfBounds, "argument 1")));
    assert_eq!(findings[0].offload(), Some((file!(), line)));
}

#[test]
fn an_address_is_good_only_on_its_side_and_while_it_is_mapped() {
    let (runtime, values) = (checked(), vec![1u64; 8]);
    let device = runtime.device(0).unwrap();
    let follow = |address: usize| unsafe { (address as *const u64).read_volatile() };
    let kept = device.offload((input(&values),), |values| values.as_ptr() as usize).unwrap();
    device.offload((kept,), follow).unwrap();
    let error = device.offload((values.as_ptr() as usize,), follow).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KernelCrashed);
    let expected =
        [(FindingKind::UseAfterUnmap, "argument 0"), (FindingKind::HostAccess, "argument 0")];
    assert_eq!(summary(&runtime.findings()), expected);
}

#[test]
fn a_refused_transfer_is_a_finding_too() {
    let (runtime, values) = (checked(), [0u8; 16]);
    let (pointer, transfer) = (values.as_ptr(), Offload::transfer(None).names(&["values"]));
    let send = |count, alloc_if| {
        let var = VarDesc::new(Kind::DataPtr, &raw const pointer);
        let var = VarDesc { direction: VarDesc::IN, size: 1, count, alloc_if, ..var };
        unsafe { runtime.raw().offload(&transfer, &[var]) }.is_ok()
    };
    assert_eq!([send(8, 0), send(8, 1), send(16, 1)], [false, true, false]);
    let expected = [(FindingKind::NotPresent, "values"), (FindingKind::PartialOverlap, "values")];
    assert_eq!(summary(&runtime.findings()), expected);
}

/// Sends an array by `first`, lets `between` happen, and fetches the array by `second`.
fn findings_of_two_transfers(
    both: impl Fn(Host<'_>) -> [Offload<'static>; 2],
    between: impl Fn(Host<'_>),
) -> Vec<offsim::Finding> {
    let (runtime, mut values) = (checked(), [0u8; 16]);
    let (raw, pointer) = (runtime.raw(), values.as_mut_ptr());
    let transfer = |offload: Offload<'_>, direction, alloc_if| {
        let var = VarDesc::new(Kind::DataPtr, &raw const pointer);
        let var = VarDesc { direction, size: 1, count: 16, alloc_if, ..var };
        unsafe { raw.offload(&offload.names(&["values"]), &[var]) }.unwrap();
    };
    transfer(Offload::transfer(None).device(0), VarDesc::IN, 1);
    let [first, second] = both(raw);
    transfer(first, VarDesc::IN, 0);
    between(raw);
    transfer(second, VarDesc::OUT, 0);
    raw.wait_for_streams(None).unwrap();
    _ = raw.wait(0, &raw const TAG);
    runtime.findings()
}

static TAG: u8 = 0;

#[test]
fn signals_and_streams_order_transfers_only_if_they_are_waited_for() {
    let plain = || Offload::transfer(None).device(0);
    let signalled = |_: Host<'_>| [plain().signal(&raw const TAG), plain()];
    let stream = |raw: Host<'_>| plain().stream(raw.create_stream(0, None).unwrap());
    let on_two_streams = |raw: Host<'_>| [stream(raw), stream(raw)];
    for findings in [
        findings_of_two_transfers(signalled, |_| {}),
        findings_of_two_transfers(on_two_streams, |_| {}),
    ] {
        assert_eq!(summary(&findings), [(FindingKind::MissingWait, "values")]);
    }
    let ordered = [
        findings_of_two_transfers(signalled, |raw| raw.wait(0, &raw const TAG).unwrap()),
        findings_of_two_transfers(
            signalled,
            |raw| while !raw.is_signaled(0, &raw const TAG).unwrap() {},
        ),
        findings_of_two_transfers(on_two_streams, |raw| raw.wait_for_streams(Some(0)).unwrap()),
        findings_of_two_transfers(|raw| [stream(raw); 2], |_| {}),
    ];
    assert_eq!(ordered, [[], [], [], []]);
}
