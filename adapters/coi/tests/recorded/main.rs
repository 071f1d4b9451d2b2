//! What only Intel's library can do, on a recording library that enforces the headers' rules.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;
mod recorder;

use std::collections::BTreeSet;

use offsim_coi::{Status, Unavailable};
use offsim_domain::plan::Layout;
use offsim_domain::{Address, ByteLen, CpuMask, Span};
use offsim_ports::conformance::{Subject, buffers, pipelines, processes};
use offsim_ports::{Blame, Cause, CoiError, CoiPort, Death, EngineInfo, PipelineOptions};

use self::common::device::{Device, pattern, section};
use self::recorder::{Recorder, program};

const OUT_OF_MEMORY: u32 = 13;
const RETRY: u32 = 15;
const PROCESS_DIED: u32 = 23;

/// The other rules need a device that is a process of its own.
#[test]
fn the_contract_holds_with_and_without_the_optional_functions() {
    let recorder = Recorder::take();
    for port in [recorder.port(), recorder.bare_port()] {
        let subject = Subject::new(port, program(), common::LIBRARY.clone());
        for rule in [
            processes::engines_are_counted_and_described,
            processes::a_missing_program_is_refused,
            processes::a_library_gives_its_symbols,
            processes::a_malformed_library_is_refused,
            buffers::a_kernel_sees_writes_and_reads_see_the_kernel,
            buffers::buffers_are_aligned_and_disjoint,
            buffers::zeroed_buffers_hold_zeros,
            buffers::a_full_device_refuses_and_recovers,
            buffers::a_copy_outside_its_buffer_is_refused,
            buffers::sections_move_their_bytes_and_no_others,
            buffers::wrapped_memory_is_shared_and_not_freed,
            pipelines::messages_of_every_size_arrive,
            pipelines::destroying_a_pipeline_drains_it,
            pipelines::many_threads_offload_at_once,
        ] {
            rule(&subject);
        }
    }
}

#[test]
fn an_engine_is_described_as_the_library_says() {
    let recorder = Recorder::take();
    let (port, card) = (recorder.port(), "Xeon Phi (Knights Corner)");
    assert_eq!(port.engine_info(&1), Ok(EngineInfo::new(card, ByteLen::new(64 << 20), 244)));
    assert!(port.capabilities().event_dependencies && port.capabilities().cpu_masks);

    recorder.fail("COIEngineGetCount", 0, 29);
    let port = recorder.port();
    let Some(Unavailable::Failed(error)) = port.unavailable() else { panic!("{port:?}") };
    assert_eq!((port.engine_count(), Status::of(error)), (0, Some(Status::NotConnected)));
}

#[test]
fn a_process_gets_its_arguments_its_environment_and_its_stacks() {
    let recorder = Recorder::take();
    let mut program = program();
    program.arguments = vec!["one".into(), "two words".into()];
    program.environment =
        Some([("A".into(), "b=c".into()), ("LD_LIBRARY_PATH".into(), "/libs".into())].into());
    program.shows_output = false;
    for (asked, given) in [(1, 16384), (20_000, 20_480), (u64::MAX, 0xFFFF_F000_u32)] {
        program.stack_size = Some(ByteLen::new(asked));
        let device = Device::start(recorder.port(), &program).unwrap();
        let expected = "[one,two words] [A=b=c,LD_LIBRARY_PATH=/libs,OFFSIM_COI_SINK=1/2/any] \
            inherits=0 proxies=0 path=/libs";
        assert_eq!(
            recorder.calls("COIProcessC"),
            [format!("COIProcessCreateFromMemory {expected}")]
        );
        device.pipeline().unwrap();
        assert_eq!(recorder.calls(""), [format!("COIPipelineCreate stack={given}")]);
    }
    program.arguments = vec!["a\0b".into()];
    let error = Device::start(recorder.port(), &program).err().unwrap();
    assert!(error.to_string().contains("nul byte"), "{error}");
}

#[test]
fn a_failure_at_any_step_of_the_start_leaves_nothing() {
    let recorder = Recorder::take();
    for function in [
        "COIEngineGetHandle",
        "COIEngineGetInfo",
        "COIProcessCreateFromMemory",
        "COIProcessGetFunctionHandles",
        "COIPipelineCreate",
    ] {
        recorder.fail(function, 0, RETRY);
        let error = Device::start(recorder.port(), &program()).err().unwrap();
        assert!(error.to_string().starts_with(function), "{error}");
        assert_eq!(recorder.objects(), 0);
    }
    recorder.fail("COIProcessGetFunctionHandles", 0, Status::DoesNotExist.code());
    let error = Device::start(recorder.port(), &program()).err().unwrap();
    assert!(error.to_string().contains("--export-dynamic-symbol=offsim_coi_run"), "{error}");
}

#[test]
fn a_buffer_stays_on_the_sink_until_it_is_destroyed() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.port());
    let buffer = device.allocate(5000).unwrap();
    let made =
        ["Create 8192", "SetState sink valid", "SetState host invalid", "GetSinkAddress", "AddRef"];
    assert_eq!(recorder.calls("COIBuffer"), made.map(|call| format!("COIBuffer{call}")));
    device.port.destroy_buffer(&device.process, buffer);
    assert_eq!(recorder.calls("COIBuffer"), ["COIBufferReleaseRef", "COIBufferDestroy"]);

    device.port.destroy_buffer(&device.process, buffer);
    let error = device.read(&buffer, &section(0, 1, &[])).unwrap_err();
    assert_eq!(Status::of(&error), Some(Status::InvalidHandle));
    assert_eq!(recorder.calls(""), [""; 0]);
}

#[test]
fn a_failure_at_any_step_of_an_allocation_leaves_nothing() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.port());
    let (before, all) = (recorder.objects(), 64 << 20);
    for function in [
        "COIBufferCreate",
        "COIBufferSetState",
        "COIBufferGetSinkAddress",
        "COIPipelineRunFunction",
        "COIBufferAddRef",
    ] {
        recorder.fail(function, 0, RETRY);
        let error = device.allocate(all / 2 + 1).unwrap_err();
        assert!(error.to_string().contains(function), "{error}");
        assert_eq!(recorder.objects(), before);
    }
    recorder.fail("COIBufferCreate", 0, OUT_OF_MEMORY);
    let [requested, free, total] = [7, all, all].map(ByteLen::new);
    assert_eq!(device.allocate(7).err(), Some(CoiError::OutOfMemory { requested, free, total }));
}

#[test]
fn alignments_above_a_page_are_kept() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.port());
    let layout = Layout::aligned(ByteLen::new(9000), 2 << 20).with_zeroed(true);
    let buffer = device.port.create_buffer(&device.process, layout).unwrap();
    assert_eq!(device.port.buffer_address(&buffer).get() % (2 << 20), 0);
    device.check_copies(&buffer, 9000, &section(8990, 10, &[]));
}

#[test]
fn memory_of_either_side_is_wrapped() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.port());
    let (len, sent) = (3 << 20, pattern(3 << 20));
    let buffer = device.allocate(len).unwrap();
    recorder.calls("");
    let wrapper = device.wrap(&buffer, len);
    device.write(&wrapper, &section(0, len, &[]), &sent).unwrap();
    assert!(device.read(&buffer, &section(5, len - 5, &[])).unwrap() == sent[5..]);
    let calls =
        ["CreateFromMemory sink", "Write after=0", "CreateFromMemory host", "Copy", "Destroy"];
    assert_eq!(recorder.calls("COIBuffer"), calls.map(|call| format!("COIBuffer{call}")));

    // COI refuses a size of 0, for a wrapper and for a copy.
    device.write(&device.wrap(&buffer, 0), &section(0, 0, &[]), &[]).unwrap();
    assert_eq!(recorder.calls(""), [""; 0]);
}

#[test]
fn a_section_is_one_transfer_where_coi_can_describe_it() {
    let recorder = Recorder::take();
    let cases: [(_, Option<u8>); 5] = [
        (section(3, 4, &[(10_000, 12)]), Some(2)),
        (section(1, 3, &[(5, 7), (4, 100)]), Some(3)),
        (section(0, 2, &[(2, 4), (2, 16), (2, 64)]), None),
        (section(90, 2, &[(5, -9)]), None),
        (section(0, 1, &[(3, 10), (3, 2)]), None),
    ];
    for is_bare in [false, true] {
        let device = recorder.start(if is_bare { recorder.bare_port() } else { recorder.port() });
        for (part, rank) in &cases {
            device.check_copies(&device.allocate(300_000).unwrap(), 300_000, part);
            let expected = match rank.filter(|_| !is_bare) {
                Some(rank) => vec![format!("COIBufferWriteMultiD rank={rank}")],
                None => vec!["COIBufferWrite after=0".to_owned(); part.runs().count()],
            };
            assert!(recorder.calls("COIBufferWrite") == expected, "{part:?}");
        }
    }
}

#[test]
fn a_column_may_end_at_the_end_of_its_buffer() {
    const LEN: u64 = 4096;
    let recorder = Recorder::take();
    let device = recorder.start(recorder.port());
    for (part, rank) in [
        // The last column of a matrix, and a middle one.
        (section(56, 8, &[(64, 64)]), Some(2)),
        (section(24, 8, &[(64, 64)]), Some(2)),
        // The last corner of a box of 4 planes, 16 rows and 64 bytes.
        (section(2 * 1024 + 13 * 64 + 60, 4, &[(3, 64), (2, 1024)]), Some(3)),
        // Whole rows of this step cannot lie in the buffer.
        (section(0, 8, &[(2, 4088)]), None),
    ] {
        device.check_copies(&device.allocate(LEN).unwrap(), LEN, &part);
        let expected = match rank {
            Some(rank) => vec![format!("COIBufferWriteMultiD rank={rank}")],
            None => vec!["COIBufferWrite after=0".to_owned(); part.runs().count()],
        };
        assert_eq!(recorder.calls("COIBufferWrite"), expected, "{part:?}");
    }
}

#[test]
fn a_copy_that_fails_half_way_holds_its_memory_until_the_rest_is_done() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.bare_port());
    let (port, process, buffer) = (&device.port, &device.process, device.allocate(8).unwrap());
    recorder.hold(true);
    recorder.fail("COIBufferWrite", 2, RETRY);
    let from = Span::of(b"abcd").into();
    // SAFETY: the source is a constant.
    let event =
        unsafe { port.write(process, &buffer, &section(0, 1, &[(4, 2)]), &from, &[]) }.unwrap();
    assert_eq!(port.poll(process, &event), None);
    recorder.hold(false);
    assert_eq!(Status::of(&device.wait(&event).unwrap_err()), Some(Status::Retry));
    assert_eq!(device.read(&buffer, &section(0, 8, &[])).unwrap(), b"a\0b\0\0\0\0\0");
}

#[test]
fn dependencies_are_left_to_coi() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.bare_port());
    let (port, process, buffer) = (&device.port, &device.process, device.allocate(6).unwrap());
    let (mut pipeline, mut received) = (device.pipeline().unwrap(), [0u8; 6]);
    let increment = port.find_function(process, "increment").unwrap();
    let input = [port.buffer_address(&buffer).get(), 6].map(u64::to_ne_bytes).concat();
    recorder.calls("");
    recorder.hold(true);
    let (from, to, none) = (Span::of(b"abc").into(), Span::of_mut(&mut received), Span::of(&()));
    // SAFETY: `received` is left alone until the last wait is over, and the input names the buffer.
    let read = unsafe {
        let write = port.write(process, &buffer, &section(0, 1, &[(3, 2)]), &from, &[]).unwrap();
        let call = port.run(process, &mut pipeline, &increment, &input, none, &[write]).unwrap();
        let empty =
            port.write(process, &buffer, &section(0, 0, &[]), &none.into(), &[call]).unwrap();
        port.read(process, &buffer, &section(0, 6, &[]), &to.into(), &[empty]).unwrap()
    };
    let calls = ["COIPipelineRunFunction buffers=0 after=3", "COIBufferRead after=1"];
    assert_eq!(recorder.calls("")[3..], calls);
    assert_eq!(port.poll(process, &read), None);
    recorder.hold(false);
    device.wait(&read).unwrap();
    assert_eq!(&received, b"b\x01c\x01d\x01");
}

#[test]
fn a_call_is_awaited_by_a_callback_if_there_is_one() {
    let recorder = Recorder::take();
    let cases = [
        (recorder.port(), 0, &["COIEventRegisterCallback"][..]),
        (recorder.port(), RETRY, &["COIEventRegisterCallback", "COIEventWait"]),
        (recorder.bare_port(), 0, &["COIEventWait"]),
    ];
    for (port, failure, calls) in cases {
        let device = recorder.start(port);
        let (port, process, mut pipeline) =
            (&device.port, &device.process, device.pipeline().unwrap());
        let (echo, mut output) = (port.find_function(process, "echo").unwrap(), *b"....");
        recorder.hold(true);
        recorder.fail(if failure == 0 { "" } else { "COIEventRegisterCallback" }, 0, failure);
        recorder.calls("");
        // SAFETY: `output` is left alone until the wait is over.
        let event = unsafe {
            port.run(process, &mut pipeline, &echo, b"ab", Span::of_mut(&mut output), &[])
        };
        let event = event.unwrap();
        assert_eq!(port.poll(process, &event), None);
        assert_eq!(recorder.calls("COIEvent"), calls);
        recorder.hold(false);
        device.wait(&event).unwrap();
        assert_eq!(&output, b"ab..");
        assert_eq!(recorder.calls("COIProcess"), ["COIProcessProxyFlush"]);
    }
}

#[test]
fn a_mask_names_the_devices_threads() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.port());
    let confine = |threads: &[u32]| {
        let mut options = PipelineOptions::default();
        options.cpus = Some(threads.iter().copied().collect::<CpuMask>());
        device.port.create_pipeline(&device.process, &options).err().map(|error| Status::of(&error))
    };
    assert_eq!(confine(&[0, 63, 64, 243]), None);
    assert_eq!([confine(&[]), confine(&[3, 244])], [Some(Some(Status::OutOfRange)); 2]);
    assert_eq!(recorder.calls(""), ["COIPipelineCreate stack=0 0 63 64 243"]);
}

#[test]
fn pipelines_stop_at_the_limit() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.port());
    let mut pipelines: Vec<_> = (0..511).map(|_| device.pipeline().unwrap()).collect();
    assert_eq!(device.pipeline().err(), Some(CoiError::Limit { what: "pipelines", limit: 511 }));
    device.port.destroy_pipeline(&device.process, pipelines.remove(7));
    assert_eq!(device.call("echo", "room again").unwrap(), "room again");
}

#[test]
fn each_result_is_an_error_of_its_own() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.port());
    let mut names = BTreeSet::new();
    for code in (1..=31).filter(|&code| code != PROCESS_DIED) {
        recorder.fail("COIPipelineCreate", 0, code);
        let error = device.pipeline().unwrap_err();
        let status = Status::of(&error).unwrap();
        assert_eq!((status.code(), status == Status::Unknown(code)), (code, code == 31));
        assert!(error.to_string().starts_with("COIPipelineCreate failed: "), "{error}");
        assert!(names.insert(format!("{status:?}")));
    }
    assert_eq!(device.port.check_process(&device.process), Ok(()));
    recorder.fail("COIPipelineCreate", 0, PROCESS_DIED);
    let death = CoiError::ProcessDied(Death::new(Cause::Unknown, Blame::Nobody));
    assert_eq!(device.pipeline().err(), Some(death.clone()));
    assert_eq!(device.port.check_process(&device.process), Err(death));
}

#[test]
fn pending_work_ends_when_the_process_dies_or_is_stopped() {
    let recorder = Recorder::take();
    for (is_bare, is_stopped) in [(false, false), (false, true), (true, false), (true, true)] {
        let device = recorder.start(if is_bare { recorder.bare_port() } else { recorder.port() });
        let (port, process, buffer) = (&device.port, &device.process, device.allocate(1).unwrap());
        let (echo, none) = (port.find_function(process, "echo").unwrap(), Span::of(&()));
        let mut pipeline = device.pipeline().unwrap();
        recorder.hold(true);
        // SAFETY: the source is a constant, and there is no output.
        let (call, copy) = unsafe {
            let call = port.run(process, &mut pipeline, &echo, &[], none, &[]).unwrap();
            let from = Span::of(&7u8).into();
            (call, port.write(process, &buffer, &section(0, 1, &[]), &from, &[]).unwrap())
        };
        let death = |cause, blame| Err(CoiError::ProcessDied(Death::new(cause, blame)));
        let expected = if is_stopped {
            port.stop_process(process);
            assert_eq!(recorder.calls("COIProcess"), ["COIProcessDestroy timeout=0 forces=1"]);
            [Blame::Nobody; 2].map(|blame| death(Cause::Stopped, blame))
        } else {
            recorder.kill();
            [Blame::ThisCall, Blame::AnotherCall].map(|blame| death(Cause::Unknown, blame))
        };
        assert_eq!([device.wait(&call), device.wait(&copy)], expected);
    }
}

#[test]
fn an_idle_process_has_time_to_exit() {
    let recorder = Recorder::take();
    let device = recorder.start(recorder.port());
    device.allocate(1).unwrap();
    recorder.calls("");
    drop(device);
    assert_eq!(recorder.calls(""), ["COIProcessDestroy timeout=5000 forces=1", "COIBufferDestroy"]);
}
