//! The ports that wrap another port forward every method, and both forms of an extension work.

#![allow(deprecated, reason = "the deprecated methods must keep working")]
#![allow(clippy::unwrap_used, reason = "these functions are tests")]

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{
    Capabilities, CoiError, CoiPort, DynPort, Either, EngineInfo, Extensions, FaultInjection,
    Inspection, Inspector, PipelineOptions, SinkProgram, UnifiedMemory, query,
};

/// The names of the methods that a port has been called by, in order.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<&'static str>>>);

impl Calls {
    fn take(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Defines methods that record their own name and return a fixed result.
macro_rules! record {
    ($($(@$unsafe:tt)? fn $name:ident($($type:ty),*) $(-> $result:ty = $value:expr)?;)*) => {$(
        $($unsafe)? fn $name(&self, $(_: $type),*) $(-> $result)? {
            self.0.0.lock().unwrap().push(stringify!($name));
            $($value)?
        }
    )*};
}

type Outcome<T = ()> = Result<T, CoiError>;

/// The methods that every backend must have.
macro_rules! required_items {
    () => {
        type Engine = ();
        type Process = ();
        type Library = ();
        type Function = ();
        type Buffer = ();
        type Pipeline = ();
        type Event = ();

        record! {
            fn capabilities() -> Capabilities = Capabilities::default();
            fn engine_count() -> u32 = 1;
            fn engine(u32) -> Outcome = Ok(());
            fn engine_info(&()) -> Outcome<EngineInfo> = Ok(EngineInfo::new("", ByteLen::new(1), 1));
            fn create_process(&(), &SinkProgram) -> Outcome = Ok(());
            fn check_process(&()) -> Outcome = Ok(());
            fn stop_process(&());
            fn load_library(&(), &[u8]) -> Outcome = Ok(());
            fn find_symbol(&(), &(), &[u8]) -> Outcome<DeviceAddr> = Ok(DeviceAddr::default());
            fn unload_library(&(), ()) -> Outcome = Ok(());
            fn find_function(&(), &str) -> Outcome = Ok(());
            fn create_buffer(&(), Layout) -> Outcome = Ok(());
            fn wrap_memory(&(), Span<DeviceAddr>) -> Outcome = Ok(());
            fn buffer_address(&()) -> DeviceAddr = DeviceAddr::default();
            fn destroy_buffer(&(), ());
            @unsafe fn write(&(), &(), &Section<Offset>, &Section<HostAddr>, &[()]) -> Outcome = Ok(());
            @unsafe fn read(&(), &(), &Section<Offset>, &Section<HostAddr>, &[()]) -> Outcome = Ok(());
            fn create_pipeline(&(), &PipelineOptions) -> Outcome = Ok(());
            fn destroy_pipeline(&(), ());
            @unsafe fn run(&(), &mut (), &(), &[u8], Span<HostAddr>, &[()]) -> Outcome = Ok(());
            fn wait(&(), &()) -> Outcome = Ok(());
            fn poll(&(), &()) -> Option<Outcome> = None;
        }
    };
}

/// A backend that overrides every provided method, and implements no optional trait.
struct Overriding(Calls);

impl CoiPort for Overriding {
    required_items!();
    record! {
        fn extensions() -> Extensions<'_, ()> = Extensions::none();
        fn create_shared_buffer(&(), ByteLen) -> Outcome = Ok(());
        fn wait_briefly(&(), &(), Duration) -> Option<Outcome> = None;
        fn was_immediate(&()) -> bool = true;
        fn reordering_seed() -> Option<u64> = Some(7);
        fn admit_launch(&()) -> Outcome = Err(CoiError::Forked);
        fn is_unified(&()) -> bool = true;
        fn inspector(&()) -> Option<Arc<dyn Inspector>> = None;
    }
}

/// A backend that implements every optional trait, and overrides no deprecated method.
struct Extended(Calls);

impl CoiPort for Extended {
    required_items!();

    fn extensions(&self) -> Extensions<'_, ()> {
        Extensions::none()
            .with_fault_injection(self)
            .with_unified_memory(self)
            .with_inspection(self)
    }
}

impl FaultInjection<()> for Extended {
    record! {
        fn reordering_seed() -> Option<u64> = Some(7);
        fn admit_launch(&()) -> Outcome = Err(CoiError::Forked);
    }
}

impl UnifiedMemory<()> for Extended {
    record! { fn is_unified(&()) -> bool = true; }
}

impl Inspection<()> for Extended {
    record! { fn inspector(&()) -> Option<Arc<dyn Inspector>> = None; }
}

/// A backend with only the required methods.
struct Minimal(Calls);

impl CoiPort for Minimal {
    required_items!();
}

/// The names of the methods in the trait's source, so that a new one fails these tests until they
/// call it.
fn declared_methods() -> BTreeSet<&'static str> {
    let (_, body) = include_str!("../src/host.rs").split_once("pub trait CoiPort").unwrap();
    let lines = body.lines().take_while(|&line| line != "}");
    let signatures =
        lines.filter_map(|line| line.trim().trim_start_matches("unsafe ").strip_prefix("fn "));
    signatures.map(|signature| signature.split(['(', '<']).next().unwrap()).collect()
}

/// Calls each method of `port`, and checks that exactly that method of the inner port ran.
fn assert_forwards_every_method<P: CoiPort>(wrap: impl FnOnce(Overriding) -> P) {
    let calls = Calls::default();
    let port = wrap(Overriding(calls.clone()));
    let mut called = BTreeSet::new();
    macro_rules! call {
        ($name:ident($($argument:expr),*)) => {{
            let result = port.$name($($argument),*);
            assert_eq!(calls.take(), [stringify!($name)], "the call did not reach the inner port");
            called.insert(stringify!($name));
            result
        }};
    }

    call!(capabilities());
    call!(extensions());
    call!(engine_count());
    call!(reordering_seed());
    let engine = call!(engine(0)).unwrap();
    call!(engine_info(&engine)).unwrap();
    let process = &call!(create_process(&engine, &SinkProgram::in_this_executable(""))).unwrap();
    call!(check_process(process)).unwrap();
    call!(admit_launch(process)).unwrap_err();
    call!(is_unified(process));
    call!(inspector(process));
    let library = call!(load_library(process, &[])).unwrap();
    call!(find_symbol(process, &library, b"")).unwrap();
    call!(unload_library(process, library)).unwrap();
    let function = call!(find_function(process, "")).unwrap();
    let buffer = call!(create_buffer(process, Layout::new(ByteLen::new(1)))).unwrap();
    call!(create_shared_buffer(process, ByteLen::new(1))).unwrap();
    call!(wrap_memory(process, Span::empty(DeviceAddr::default()))).unwrap();
    call!(buffer_address(&buffer));
    let mut pipeline = call!(create_pipeline(process, &PipelineOptions::default())).unwrap();
    let (host, device) = (Span::empty(HostAddr::default()), Span::empty(Offset::default()));
    // SAFETY: every range is empty, and the inner port touches no memory.
    let event = unsafe {
        let written = call!(write(process, &buffer, &device.into(), &host.into(), &[])).unwrap();
        let read = call!(read(process, &buffer, &device.into(), &host.into(), &[written])).unwrap();
        call!(run(process, &mut pipeline, &function, &[], host, &[read])).unwrap()
    };
    assert!(call!(was_immediate(&event)));
    call!(poll(process, &event));
    call!(wait_briefly(process, &event, Duration::ZERO));
    call!(wait(process, &event)).unwrap();
    call!(destroy_pipeline(process, pipeline));
    call!(destroy_buffer(process, buffer));
    call!(stop_process(process));
    assert_eq!(called, declared_methods());
}

#[test]
fn either_forwards_every_method() {
    assert_forwards_every_method(Either::<_, Minimal>::Left);
    assert_forwards_every_method(Either::<Minimal, _>::Right);
}

#[test]
fn a_dynamic_port_forwards_every_method() {
    assert_forwards_every_method(DynPort::new);
}

fn start<P: CoiPort>(port: &P) -> P::Process {
    port.create_process(&port.engine(0).unwrap(), &SinkProgram::in_this_executable("")).unwrap()
}

/// Checks that the runtime's queries reach the backend, alone and inside each wrapper.
fn assert_is_obeyed<P: CoiPort>(backend: fn(Calls) -> P) {
    fn check<P: CoiPort>(port: &P, calls: &Calls) {
        let process = start(port);
        calls.take();
        assert_eq!(query::reordering_seed(port), Some(7));
        assert_eq!(query::admit_launch(port, &process), Err(CoiError::Forked));
        assert!(query::is_unified(port, &process));
        assert!(query::inspector(port, &process).is_none());
        assert_eq!(calls.take(), ["reordering_seed", "admit_launch", "is_unified", "inspector"]);
    }
    let calls = Calls::default();
    check(&backend(calls.clone()), &calls);
    check(&Either::<_, Minimal>::Left(backend(calls.clone())), &calls);
    check(&DynPort::new(backend(calls.clone())), &calls);
}

#[test]
fn a_backend_that_overrides_the_deprecated_methods_is_obeyed() {
    assert_is_obeyed(Overriding);
}

#[test]
fn a_backend_with_the_optional_traits_is_obeyed() {
    assert_is_obeyed(Extended);
}

#[test]
fn the_deprecated_methods_answer_from_the_optional_traits() {
    let port = Extended(Calls::default());
    assert_eq!(CoiPort::reordering_seed(&port), Some(7));
    assert_eq!(CoiPort::admit_launch(&port, &()), Err(CoiError::Forked));
    assert!(CoiPort::is_unified(&port, &()));
    assert!(CoiPort::inspector(&port, &()).is_none());
    assert_eq!(port.0.take().last(), Some(&"inspector"));
}

#[test]
fn a_backend_without_extensions_gets_the_defaults() {
    let port = Minimal(Calls::default());
    assert_eq!(query::reordering_seed(&port), None);
    assert_eq!(query::admit_launch(&port, &()), Ok(()));
    assert!(!query::is_unified(&port, &()));
    assert!(query::inspector(&port, &()).is_none());
}

#[test]
fn a_wrapper_has_exactly_the_extensions_of_its_backend() {
    fn answers<P: CoiPort>(port: &P) -> (Option<Outcome>, Option<bool>, bool) {
        let (process, extensions) = (start(port), port.extensions());
        (
            extensions.fault_injection.map(|backend| backend.admit_launch(&process)),
            extensions.unified_memory.map(|backend| backend.is_unified(&process)),
            extensions.inspection.is_some(),
        )
    }
    let (all, none) = ((Some(Err(CoiError::Forked)), Some(true), true), (None, None, false));
    assert_eq!(answers(&Either::<_, Minimal>::Left(Extended(Calls::default()))), all);
    assert_eq!(answers(&Either::<Extended, _>::Right(Minimal(Calls::default()))), none);
    assert_eq!(answers(&DynPort::new(Extended(Calls::default()))), all);
    assert_eq!(answers(&DynPort::new(Minimal(Calls::default()))), none);
}
