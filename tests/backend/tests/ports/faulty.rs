//! Backends that break one of the later rules. The second macro of the conformance suite fails
//! each of them, and the first passes one that breaks them all.

use offsim_backend::transport::TransportPort;
use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::conformance::{Subject, extended};
use offsim_ports::{
    Blame, Capabilities, CoiError, CoiPort, Death, EngineInfo, PipelineOptions, SinkProgram,
};

use crate::subject::{port, subject};

/// A correct port, which changes each program before it starts it, and the blame in each outcome.
struct Faulty {
    port: TransportPort,
    program: fn(&mut SinkProgram),
    blame: fn(Blame) -> Blame,
}

fn changing_program(program: fn(&mut SinkProgram)) -> Subject<Faulty> {
    subject(Faulty { port: port(), program, blame: |blame| blame })
}

fn changing_blame(blame: fn(Blame) -> Blame) -> Subject<Faulty> {
    subject(Faulty { port: port(), program: |_| {}, blame })
}

/// Runs the program in a shell, which names it `$0`.
fn in_shell(program: &mut SinkProgram, script: &str) {
    program.arguments = vec!["-c".into(), script.into(), std::env::current_exe().unwrap().into()];
    program.executable = "/bin/sh".into();
}

/// Each method is passed on unchanged.
macro_rules! forward {
    ($($(#[$unsafe:ident])? fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $($unsafe)? fn $name(&self, $($argument: $type),*) -> $result {
            // SAFETY: the method that is called has the same conditions as this one.
            $($unsafe)? { self.port.$name($($argument),*) }
        }
    )*};
}

type Fallible<T> = Result<T, CoiError>;

impl CoiPort for Faulty {
    type Engine = <TransportPort as CoiPort>::Engine;
    type Process = <TransportPort as CoiPort>::Process;
    type Library = <TransportPort as CoiPort>::Library;
    type Function = <TransportPort as CoiPort>::Function;
    type Buffer = <TransportPort as CoiPort>::Buffer;
    type Pipeline = <TransportPort as CoiPort>::Pipeline;
    type Event = <TransportPort as CoiPort>::Event;

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn create_process(&self, on: &Self::Engine, program: &SinkProgram) -> Fallible<Self::Process> {
        let mut program = program.clone();
        (self.program)(&mut program);
        self.port.create_process(on, &program)
    }

    fn wait(&self, process: &Self::Process, event: &Self::Event) -> Fallible<()> {
        self.port.wait(process, event).map_err(|error| match error {
            CoiError::ProcessDied(death) => {
                CoiError::ProcessDied(Death::new(death.cause, (self.blame)(death.blame)))
            }
            error => error,
        })
    }

    forward! {
        fn engine_count() -> u32;
        fn engine(index: u32) -> Fallible<Self::Engine>;
        fn engine_info(engine: &Self::Engine) -> Fallible<EngineInfo>;
        fn check_process(p: &Self::Process) -> Fallible<()>;
        fn stop_process(p: &Self::Process) -> ();
        fn load_library(p: &Self::Process, image: &[u8]) -> Fallible<Self::Library>;
        fn find_symbol(p: &Self::Process, of: &Self::Library, name: &[u8]) -> Fallible<DeviceAddr>;
        fn unload_library(p: &Self::Process, library: Self::Library) -> Fallible<()>;
        fn find_function(p: &Self::Process, name: &str) -> Fallible<Self::Function>;
        fn create_buffer(p: &Self::Process, layout: Layout) -> Fallible<Self::Buffer>;
        fn wrap_memory(p: &Self::Process, memory: Span<DeviceAddr>) -> Fallible<Self::Buffer>;
        fn buffer_address(buffer: &Self::Buffer) -> DeviceAddr;
        fn destroy_buffer(p: &Self::Process, buffer: Self::Buffer) -> ();
        fn create_pipeline(p: &Self::Process, with: &PipelineOptions) -> Fallible<Self::Pipeline>;
        fn destroy_pipeline(p: &Self::Process, pipeline: Self::Pipeline) -> ();
        fn poll(p: &Self::Process, event: &Self::Event) -> Option<Fallible<()>>;
        #[unsafe] fn write(
            p: &Self::Process, buffer: &Self::Buffer, to: &Section<Offset>,
            from: &Section<HostAddr>, after: &[Self::Event]
        ) -> Fallible<Self::Event>;
        #[unsafe] fn read(
            p: &Self::Process, buffer: &Self::Buffer, from: &Section<Offset>,
            to: &Section<HostAddr>, after: &[Self::Event]
        ) -> Fallible<Self::Event>;
        #[unsafe] fn run(
            p: &Self::Process, pipeline: &mut Self::Pipeline, function: &Self::Function,
            input: &[u8], output: Span<HostAddr>, after: &[Self::Event]
        ) -> Fallible<Self::Event>;
    }
}

offsim_ports::conformance_tests!(subject(Faulty {
    port: port(),
    program: |program| {
        (program.environment, program.stack_size, program.shows_output) = (None, None, false);
    },
    blame: |_| Blame::Nobody,
}));

#[test]
#[should_panic(expected = "the wrong environment")]
fn ignoring_the_environment_fails() {
    let subject = changing_program(|program| program.environment = None);
    extended::a_process_has_the_environment_of_its_program(&subject);
}

#[test]
#[should_panic(expected = "the wrong environment")]
fn adding_to_the_hosts_environment_fails() {
    extended::a_process_has_the_environment_of_its_program(&changing_program(|program| {
        program.environment.iter_mut().for_each(|given| given.extend(std::env::vars_os()));
    }));
}

#[test]
#[should_panic(expected = "the wrong environment")]
fn cutting_a_value_short_fails() {
    extended::a_process_has_the_environment_of_its_program(&changing_program(|program| {
        for value in program.environment.iter_mut().flat_map(|given| given.values_mut()) {
            *value = value.to_string_lossy().split(' ').next().unwrap().into();
        }
    }));
}

#[test]
#[should_panic(expected = "bytes are free")]
fn ignoring_the_stack_size_fails() {
    let subject = changing_program(|program| program.stack_size = None);
    extended::a_pipeline_has_the_stack_of_its_program(&subject);
}

#[test]
#[should_panic(expected = "the only call was not blamed")]
fn blaming_no_call_fails() {
    extended::the_call_that_crashed_is_blamed(&changing_blame(|_| Blame::Nobody));
}

#[test]
#[should_panic(expected = "a call beside the crash was blamed")]
fn blaming_every_running_call_fails() {
    extended::the_call_that_crashed_is_blamed(&changing_blame(|_| Blame::ThisCall));
}

#[test]
#[should_panic(expected = "a call that never ran was blamed")]
fn blaming_a_queued_call_fails() {
    extended::the_call_that_crashed_is_blamed(&changing_blame(|blame| match blame {
        Blame::AnotherCall => Blame::ThisCall,
        blame => blame,
    }));
}

#[test]
#[should_panic(expected = "<before><hidden><after>")]
fn showing_hidden_output_fails() {
    let subject = changing_program(|program| program.shows_output = true);
    let test = concat!(module_path!(), "::showing_hidden_output_fails");
    extended::output_keeps_its_order(&subject, test);
}

#[test]
#[should_panic(expected = "<before><after><shown>")]
fn holding_output_back_fails() {
    let subject = changing_program(|program| in_shell(program, r#"printf %s "$("$0")""#));
    let test = concat!(module_path!(), "::holding_output_back_fails");
    extended::output_keeps_its_order(&subject, test);
}

#[test]
#[should_panic(expected = "standard error has: <before><after><before><after>")]
fn losing_standard_error_fails() {
    let subject = changing_program(|program| in_shell(program, r#"exec "$0" 2>/dev/null"#));
    let test = concat!(module_path!(), "::losing_standard_error_fails");
    extended::output_keeps_its_order(&subject, test);
}
