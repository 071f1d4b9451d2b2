//! Whichever call of the port fails, the executor leaks nothing and leaves the table as it was.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use offsim_domain::intel::{CeanDim, Direction, Parameter, Storage};
use offsim_domain::openmp::{Base, Kernel, MapItem, Mapping, Modifiers, Role};
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::wire::Reply;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_linux::sync::Mutex;
use offsim_ports::{Capabilities, CoiError, EngineInfo, MAX_MESSAGE, MockCoiPort, SinkProgram};
use offsim_runtime_host::{Code, Device, Error, Image, Platform, Stream, Symbol, SymbolKind};

/// What the mock has handed out, and when it will fail.
#[derive(Default)]
struct Ledger {
    calls_until_failure: Option<u32>,
    last_handle: u32,
    buffers: BTreeMap<u32, DeviceAddr>,
    unawaited_events: BTreeSet<u32>,
    libraries: BTreeSet<u32>,
    pipelines: BTreeSet<u32>,
    /// Each copy's direction, its offset in its buffer, and its bytes on the host.
    copies: Vec<(Way, u64, Span<HostAddr>)>,
}

fn injected() -> CoiError {
    CoiError::BadImage("injected".into())
}

impl Ledger {
    fn call(&mut self) -> Result<u32, CoiError> {
        let fails = self.calls_until_failure == Some(0);
        self.calls_until_failure = self.calls_until_failure.and_then(|left| left.checked_sub(1));
        self.last_handle += 1;
        if fails { Err(injected()) } else { Ok(self.last_handle) }
    }

    fn buffer(&mut self, address: DeviceAddr) -> Result<u32, CoiError> {
        self.call().inspect(|&buffer| _ = self.buffers.insert(buffer, address))
    }

    fn event(&mut self) -> Result<u32, CoiError> {
        self.call().inspect(|&event| _ = self.unawaited_events.insert(event))
    }

    fn copy(
        &mut self,
        buffer: u32,
        way: Way,
        device: &Section<Offset>,
        host: &Section<HostAddr>,
    ) -> Result<u32, CoiError> {
        assert!(self.buffers.contains_key(&buffer), "a copy uses a destroyed buffer");
        assert!(device.shape().is_contiguous() && host.shape().is_contiguous());
        assert_eq!(device.extent().len(), host.extent().len());
        self.copies.push((way, device.start().get(), host.extent()));
        self.event()
    }
}

/// Writes the sink's reply to a call with no results.
fn reply_with_success(room: Span<HostAddr>) {
    // SAFETY: the port's caller lends out this room.
    let room =
        unsafe { std::slice::from_raw_parts_mut(room.start().as_ptr(), room.len().as_usize()) };
    Reply::new(room).finish(Ok(()));
}

/// A backend with no capabilities, whose copies are over only when they are waited for.
fn platform() -> (Platform<MockCoiPort>, Arc<Mutex<Ledger>>) {
    let (mut port, ledger) = (MockCoiPort::new(), Arc::<Mutex<Ledger>>::default());
    macro_rules! expect {
        ($method:ident, |$book:ident $(, $argument:pat_param)*| $body:expr) => {{
            let ledger = Arc::clone(&ledger);
            port.$method().returning(move |$($argument),*| {
                let $book = &mut *ledger.lock();
                $body
            });
        }};
    }
    port.expect_was_immediate().return_const(false);
    port.expect_capabilities().return_const(Capabilities::default());
    port.expect_engine_count().return_const(1u32);
    expect!(expect_buffer_address, |book, buffer| book.buffers[buffer]);
    expect!(expect_engine, |book, _| book.call());
    expect!(expect_create_process, |book, _, _| book.call());
    expect!(expect_check_process, |book, _| book.call().map(drop));
    expect!(expect_find_function, |book, _, _| book.call());
    expect!(expect_create_pipeline, |book, _, options| {
        assert_eq!(options.cpus, None);
        book.call().inspect(|&id| _ = book.pipelines.insert(id))
    });
    expect!(expect_destroy_pipeline, |book, _, id| assert!(book.pipelines.remove(&id)));
    expect!(expect_engine_info, |book, _| book.call().map(|_| EngineInfo::new(
        "mock",
        ByteLen::new(1),
        4
    )));
    expect!(expect_load_library, |book, _, _| book
        .call()
        .inspect(|&id| _ = book.libraries.insert(id)));
    expect!(expect_unload_library, |book, _, id| {
        assert!(book.libraries.remove(&id));
        Ok(())
    });
    expect!(expect_find_symbol, |book, _, _, _| book
        .call()
        .map(|at| DeviceAddr::new(u64::from(at) << 16)));
    expect!(expect_create_buffer, |book, _, _| book.buffer(DeviceAddr::new(1 << 32)));
    expect!(expect_wrap_memory, |book, _, memory| book.buffer(memory.start()));
    expect!(expect_destroy_buffer, |book, _, buffer| {
        assert!(book.unawaited_events.is_empty(), "work is pending");
        assert!(book.buffers.remove(&buffer).is_some(), "a buffer is destroyed twice");
    });
    expect!(expect_write, |book, _, buffer, to, from, after| {
        assert!(after.is_empty());
        book.copy(*buffer, Way::ToDevice, to, from)
    });
    expect!(expect_read, |book, _, buffer, from, to, _| {
        // The only read that is looked at is a forwarded reply.
        reply_with_success(to.extent());
        book.copy(*buffer, Way::ToHost, from, to)
    });
    expect!(expect_run, |book, _, _, _, input, output, _| {
        assert!(book.unawaited_events.is_empty() && input.len() <= MAX_MESSAGE);
        reply_with_success(output);
        book.event()
    });
    expect!(expect_wait, |book, _, event| {
        book.unawaited_events.remove(event);
        book.call().map(drop)
    });
    (Platform::new(port, |_| SinkProgram::in_this_executable("mock")), ledger)
}

/// Runs `operation` with its first call of the port failing, then its second, and so on until it
/// succeeds. Returns the number of failures.
fn fail_each_call(
    set_up: impl Fn(&Device<MockCoiPort>),
    operation: impl Fn(&Platform<MockCoiPort>) -> Result<(), Error>,
) -> u32 {
    for failures in 0.. {
        let (platform, ledger) = platform();
        let device = platform.device(0).unwrap();
        set_up(device);
        let state = || (device.mapping_count(), ledger.lock().buffers.clone());
        let before = state();
        ledger.lock().calls_until_failure = Some(failures);
        let outcome = operation(&platform);
        assert!(ledger.lock().unawaited_events.is_empty(), "failure {failures}");
        let Err(error) = outcome else {
            assert!(
                ledger.lock().calls_until_failure.is_some(),
                "failure {failures} was swallowed"
            );
            return failures;
        };
        assert!(matches!(&error, Error::Port { cause, .. } if *cause == injected()), "{error}");
        assert_eq!(state(), before, "failure {failures}");
        operation(&platform).unwrap();
    }
    unreachable!()
}

fn array(len: usize) -> Span<HostAddr> {
    Span::of_mut(vec![0u8; len].leak())
}

fn map(span: Span<HostAddr>, modifiers: Modifiers) -> MapItem {
    MapItem::Map(Mapping {
        base: Base::Direct(span.start()),
        span,
        modifiers,
        role: Role::Argument,
    })
}

fn enter(device: &Device<MockCoiPort>, items: &[MapItem]) -> Result<(), Error> {
    // SAFETY: the items are leaked arrays.
    unsafe { device.enter_data(None, items, |_, _| {}) }
}

const BOTH_WAYS: Modifiers = Modifiers::TO.union(Modifiers::FROM);

/// A mapping that is present, a new one, a private one, and a pointer with its target.
fn varied_items(present: Span<HostAddr>) -> Vec<MapItem> {
    let (private, target) = (array(16), array(32));
    let pointer = HostAddr::of(Box::leak(Box::new(target.start().get())));
    vec![
        map(present, BOTH_WAYS | Modifiers::ALWAYS),
        map(array(64), BOTH_WAYS),
        MapItem::Private { base: private.start(), span: private, initialized: true },
        MapItem::Map(Mapping {
            base: Base::Pointer(pointer),
            span: target,
            modifiers: BOTH_WAYS,
            role: Role::None,
        }),
    ]
}

#[test]
fn a_target_region() {
    let present = array(64);
    let (items, kernel) = (varied_items(present), Kernel::new(DeviceAddr::new(1)));
    let failures = fail_each_call(
        |device| enter(device, &[map(present, Modifiers::TO)]).unwrap(),
        |platform| {
            let device = platform.device(0)?;
            // SAFETY: the items are leaked arrays, and the mock runs nothing.
            unsafe { device.target(None, kernel, &items) }?;
            assert_eq!(device.mapping_count(), 1);
            Ok(())
        },
    );
    // A check, 4 buffers and a pipeline; 5 writes, a call and 3 reads, each with its wait.
    assert_eq!(failures, 6 + 2 * 9);
}

#[test]
fn entering_and_leaving_a_data_region() {
    let items = varied_items(array(64));
    assert!(fail_each_call(|_| {}, |platform| enter(platform.device(0)?, &items)) > 10);
    let exit = |platform: &Platform<MockCoiPort>| {
        // SAFETY: the items are leaked arrays.
        unsafe { platform.device(0)?.exit_data(None, &items) }?;
        assert_eq!(platform.device(0)?.mapping_count(), 0);
        Ok(())
    };
    assert!(fail_each_call(|device| enter(device, &items).unwrap(), exit) > 5);
}

#[test]
fn an_intel_offload_with_a_long_message() {
    let (resident, dims) = (array(64), [CeanDim { size: 4, start: 1, length: 3, stride: 2 }]);
    let storage = |alloc_if, free_if| Storage::Associated { alloc_if, free_if };
    let pointer = |span, storage| Parameter::Pointer { span, direction: Direction::InOut, storage };
    let vars = [
        Parameter::Data { span: array(2 * MAX_MESSAGE), direction: Direction::In },
        pointer(resident, storage(false, true)),
        pointer(array(8), storage(true, false)),
        Parameter::Cean {
            array: array(64),
            dims: &dims,
            direction: Direction::InOut,
            storage: Storage::Automatic,
        },
    ];
    let failures = fail_each_call(
        |device| {
            // SAFETY: the variables are leaked arrays, and the mock runs nothing.
            _ = unsafe { device.offload(None, None, &[pointer(resident, storage(true, false))]) }
                .unwrap();
        },
        // SAFETY: `vars` describes leaked arrays too, and the mock runs nothing.
        |platform| unsafe { platform.device(0)?.offload(None, Some(0), &vars) }.map(drop),
    );
    assert!(failures > 25);
}

#[test]
fn a_queued_offload() {
    let storage = Storage::Associated { alloc_if: true, free_if: true };
    let vars = [storage, Storage::Automatic].map(|storage| Parameter::Pointer {
        span: array(8),
        direction: Direction::InOut,
        storage,
    });
    let works_after = |calls| {
        let (platform, ledger) = platform();
        let device = platform.device(0).unwrap();
        ledger.lock().calls_until_failure = Some(calls);
        // SAFETY: the variables are leaked arrays, and the mock runs nothing.
        let outcome = Stream::new(device, Some(2))
            .and_then(|stream| unsafe { stream.offload(None, Some(0), &vars) }?.wait());
        let ledger = ledger.lock();
        assert!(
            ledger.buffers.is_empty()
                && ledger.pipelines.is_empty()
                && ledger.unawaited_events.is_empty()
        );
        assert_eq!(device.mapping_count(), 0);
        outcome.is_ok()
    };
    // Two checks, a pipeline and 2 buffers; 2 writes, a call and 2 reads, each with its wait.
    assert_eq!((0..100).position(works_after), Some(5 + 2 * 5));
}

#[test]
fn the_memory_routines() {
    let (host, memory) = (array(8), Span::new(DeviceAddr::new(1 << 40), ByteLen::new(8)).unwrap());
    assert_eq!(
        fail_each_call(|_| {}, |platform| platform.device(0)?.allocate(memory.len()).map(drop)),
        1
    );
    assert_eq!(
        fail_each_call(|_| {}, |platform| platform.device(0)?.associate(host, memory.start())),
        2
    );
    // SAFETY: the array is leaked.
    let copy = |platform: &Platform<_>| unsafe {
        platform.device(0)?.copy(None, Way::ToHost, &host.into(), &memory.into())
    };
    assert_eq!(fail_each_call(|_| {}, copy), 5);
}

#[test]
fn starting_a_device_and_loading_an_image() {
    let (global, kernel) = (array(8), HostAddr::new(1));
    let kinds = [SymbolKind::Variable(global), SymbolKind::Kernel(kernel), SymbolKind::Constructor];
    let works_after = |calls| {
        let (platform, ledger) = platform();
        // SAFETY: the mock loads nothing.
        let image = platform.register(unsafe {
            Image::new(Ok(b"code"), kinds.map(|kind| Symbol::new("name", kind)).into())
        });
        ledger.lock().calls_until_failure = Some(calls);
        let works = platform.device(0).is_ok();
        assert_eq!(ledger.lock().buffers.len(), usize::from(works), "failure {calls}");
        ledger.lock().calls_until_failure = None;
        assert!(platform.device(0).unwrap().kernel(kernel).is_ok());
        platform.unregister(image, Code::Unload);
        let ledger = ledger.lock();
        assert_eq!((ledger.buffers.len(), ledger.libraries.len()), (0, 0));
        works
    };
    assert!((0..100).position(works_after).unwrap() > 10);
}

#[test]
fn an_image_that_was_kept_gives_way_to_a_new_one_at_its_address() {
    let ((platform, ledger), id) = (platform(), HostAddr::new(1));
    let symbols = vec![Symbol::new("kernel", SymbolKind::Kernel(id))];
    // SAFETY: the mock loads nothing.
    let register = || platform.register(unsafe { Image::new(Ok(b"code"), symbols.clone()) });
    let kernel = || platform.device(0).unwrap().kernel(id).unwrap();
    let (first, old) = (register(), kernel());
    platform.unregister(first, Code::Keep);
    assert_eq!(kernel(), old);
    register();
    assert_ne!(kernel(), old);
    assert_eq!(ledger.lock().libraries.len(), 1);
}

#[test]
fn a_backend_without_strided_copies_gets_one_copy_for_each_run() {
    let (platform, ledger) = platform();
    let dims = [CeanDim { size: 4, start: 0, length: 1000, stride: 2 }];
    let var = Parameter::Cean {
        array: array(8000),
        dims: &dims,
        direction: Direction::In,
        storage: Storage::Automatic,
    };
    // SAFETY: the array is leaked.
    let traffic = unsafe { platform.device(0).unwrap().offload(None, None, &[var]) }.unwrap();
    assert_eq!((ledger.lock().copies.len(), traffic.sent.get()), (1000, 4000));
}

#[test]
fn each_run_of_a_strided_section_goes_to_its_own_place_and_back() {
    let (platform, ledger) = platform();
    // Columns 1 and 2 of rows 1 and 3, in an array of 4 by 4 elements of 16 bytes.
    let dims = [
        CeanDim { size: 64, start: 1, length: 2, stride: 2 },
        CeanDim { size: 16, start: 1, length: 2, stride: 1 },
    ];
    let (array, direction, storage) = (array(256), Direction::InOut, Storage::Automatic);
    let var = Parameter::Cean { array, dims: &dims, direction, storage };
    // SAFETY: the array is leaked.
    unsafe { platform.device(0).unwrap().offload(None, None, &[var]) }.unwrap();
    let on_host = |at| Span::new(array.start().wrapping_offset(at), ByteLen::new(32)).unwrap();
    let runs = |way| [(way, 80, on_host(80)), (way, 208, on_host(208))];
    assert_eq!(ledger.lock().copies, [runs(Way::ToDevice), runs(Way::ToHost)].concat());
}
