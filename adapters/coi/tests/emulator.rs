//! What the backend does about the faults of GCC's unedited emulator, and without any COI.

#![allow(clippy::unwrap_used)]

mod common;

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use offsim_coi::{Coi, CoiSink, ConnectError, LoadError, Status, Unavailable, sink_constructor};
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};
use offsim_linux::library::{Binding, Library};
use offsim_ports::conformance::functions;
use offsim_ports::{
    Blame, Cause, CoiError, CoiPort, Death, PipelineOptions, RunFunction, SinkPort, SinkProgram,
};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};

use self::common::device::{Device, section};
use self::common::{compile, emulator, rerun_alone};

sink_constructor!("emulator", serve);
sink_constructor!("stillborn", |_| std::process::exit(7));

fn serve(sink: CoiSink) -> ! {
    let place = format!("{} of {}", sink.engine_index(), sink.engine_count());
    let tell = |input: &[u8], mut output: &mut [u8]| {
        let text = match std::str::from_utf8(input).unwrap() {
            "place" => place.clone(),
            question => answer(question),
        };
        output.write(text.as_bytes()).unwrap()
    };
    // SAFETY: only these tests call the functions, and they send valid inputs.
    let functions = unsafe { functions() };
    sink.serve(&[functions, &[RunFunction { name: "tell", body: &tell }]].concat())
}

fn answer(question: &str) -> String {
    static FAREWELL: OnceLock<String> = OnceLock::new();
    extern "C" fn leave_farewell() {
        std::fs::write(FAREWELL.get().unwrap(), "farewell").unwrap();
    }
    match question.split_once(' ').unwrap_or((question, "")) {
        ("pid", _) => std::process::id().to_string(),
        ("arguments", _) => std::fs::read_to_string("/proc/self/cmdline").unwrap(),
        ("variable", name) => std::env::var(name).unwrap_or_default(),
        ("files", _) => {
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            let shared = maps.split_whitespace().filter(|word| word.starts_with("/dev/shm/"));
            let folder = std::env::var("OFFLOAD_MIC_DIR").unwrap();
            shared.chain([folder.as_str()]).collect::<Vec<_>>().join(" ")
        }
        ("stack", _) => {
            let (mut attributes, mut size) = (std::mem::MaybeUninit::uninit(), 0);
            // SAFETY: the first call initialises the attributes.
            unsafe {
                libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr());
                libc::pthread_attr_getstacksize(attributes.as_ptr(), &raw mut size);
            }
            size.to_string()
        }
        ("farewell", path) => {
            FAREWELL.get_or_init(|| path.to_owned());
            // SAFETY: the handler lives as long as the process.
            unsafe { libc::atexit(leave_farewell) }.to_string()
        }
        ("abort", _) => {
            setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
            std::process::abort()
        }
        _ => std::panic::resume_unwind(Box::new(())),
    }
}

fn program() -> SinkProgram {
    SinkProgram::in_this_executable("emulator")
}

fn start() -> Device {
    Device::start(emulator(), &program()).unwrap()
}

fn death(cause: Cause, blame: Blame) -> CoiError {
    CoiError::ProcessDied(Death::new(cause, blame))
}

fn pid_of(device: &Device) -> Pid {
    Pid::from_raw(device.call("tell", "pid").unwrap().parse().unwrap()).unwrap()
}

/// The emulator's folder and buffers for a device. They are held open, as their names come back.
fn files_of(device: &Device) -> Vec<File> {
    device.call("tell", "files").unwrap().split(' ').map(|path| File::open(path).unwrap()).collect()
}

fn are_removed(files: &[File]) -> bool {
    files.iter().all(|file| file.metadata().unwrap().nlink() == 0)
}

#[test]
fn without_a_library_there_are_no_engines_and_a_reason() {
    // SAFETY: there is no such file, so nothing is loaded.
    let port = unsafe { Coi::from_library("/no/such/libcoi_host.so.0") };
    assert_eq!(port.engine(0), Err(CoiError::NoSuchEngine { index: 0, count: 0 }));
    let reason = port.unavailable().unwrap().to_string();
    assert!(reason.starts_with("cannot load COI: /no/such/libcoi_host.so.0: "), "{reason}");

    let library = common::reference::folder().join("lib/libcoi_device.so.0");
    // SAFETY: it is COI's, though the wrong half.
    let port = unsafe { Coi::from_library(&library) };
    let lack =
        LoadError::MissingFunction { library, function: "COIEngineGetCount", version: "COI_1.0" };
    assert_eq!(port.unavailable(), Some(&lack.into()));
    assert_eq!(emulator().unavailable(), None);
}

#[test]
fn the_library_is_found_on_the_search_path() {
    let folder = common::reference::folder().join("lib");
    if rerun_alone(&[("LD_LIBRARY_PATH", folder.to_str().unwrap())]).is_none() {
        assert_eq!(
            Device::start(Coi::new(), &program()).unwrap().call("tell", "place").unwrap(),
            "1 of 2"
        );
    }
}

#[test]
fn a_count_that_gives_no_devices_is_the_reason() {
    for (count, reason) in [("0", "COI finds no device"), ("two", "`two`, which is not a number")] {
        match rerun_alone(&[("OFFLOAD_EMUL_NUM", count)]) {
            Some(printed) => assert!(printed.contains(reason), "{printed}"),
            None => {
                return println!(
                    "{}",
                    emulator().unavailable().map(Unavailable::to_string).unwrap()
                );
            }
        }
    }
}

#[test]
fn a_program_that_no_host_started_is_no_sink() {
    // SAFETY: with no variable, it changes nothing.
    assert_eq!(unsafe { CoiSink::connect_unconditionally() }.err(), Some(ConnectError::NoHost));
}

#[test]
fn a_sink_gets_its_arguments_its_environment_and_its_stacks() {
    let mut program = program();
    program.arguments = vec!["two words".into(), "'".into()];
    program.environment = Some([("odd.name".into(), "a b".into())].into());
    program.stack_size = Some(ByteLen::new(48 << 20));
    let device = Device::start(emulator(), &program).unwrap();
    let questions =
        ["arguments", "variable odd.name", "variable PATH", "variable OFFSIM_COI_SINK", "stack"];
    let answers = questions.map(|question| device.call("tell", question).unwrap());
    assert_eq!(answers, ["/proc/self/exe\0two words\0'\0", "a b", "", "", "50331648"]);
}

#[test]
fn a_sink_that_dies_before_it_serves_is_an_error() {
    let stillborn = SinkProgram::in_this_executable("stillborn");
    let stranger = SinkProgram::new("any", "/bin/false".into(), Vec::new());
    for (program, status) in [(stillborn, 7), (stranger, 1)] {
        let error = Device::start(emulator(), &program).err();
        assert_eq!(error, Some(death(Cause::Exit(status), Blame::Nobody)));
    }
    assert_eq!(start().call("echo", "unharmed").unwrap(), "unharmed");
}

#[test]
fn an_executable_that_lacks_the_sink_starts_no_device_of_its_own() {
    if rerun_alone(&[("OFFSIM_COI_SINK", "0/1/other")]).is_none() {
        let error = Device::start(emulator(), &program()).err().unwrap();
        assert!(error.to_string().contains("started as the sink `other`"), "{error}");
    }
}

#[test]
fn a_sink_runs_from_an_open_file_and_must_export_its_run_function() {
    let start_from = |image: &[u8]| {
        let mut file = File::from(memfd_create(c"sink", MemfdFlags::CLOEXEC).unwrap());
        file.write_all(image).unwrap();
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut program = SinkProgram::new("emulator", path.into(), Vec::new());
        program.shows_output = false;
        Device::start(emulator(), &program)
    };
    let mut image = std::fs::read("/proc/self/exe").unwrap();
    assert_eq!(start_from(&image).unwrap().call("tell", "place").unwrap(), "1 of 2");

    // The table of dynamic symbols comes first in the file.
    let name = image.windows(14).position(|bytes| bytes == b"offsim_coi_run").unwrap();
    image[name] = b'x';
    let error = start_from(&image).err().unwrap().to_string();
    let line = r#"println!("cargo::rustc-link-arg=-Wl,--export-dynamic-symbol=offsim_coi_run");"#;
    assert!(error.contains(line), "{error}");
}

#[test]
fn an_emulator_that_cannot_run_anything_is_an_error() {
    if rerun_alone(&[("OFFLOAD_EMUL_RUN", "/no/such/wrapper")]).is_none() {
        let error = Device::start(emulator(), &program()).err().unwrap();
        assert!(error.to_string().contains("OFFLOAD_EMUL_RUN"), "{error}");
    }
}

#[test]
fn a_death_has_its_cause_and_its_culprit() {
    let device = start();
    let error = device.call("tell", "abort").err();
    assert_eq!(error, Some(death(Cause::Signal(libc::SIGABRT), Blame::ThisCall)));
    assert_eq!(device.allocate(1).err(), Some(death(Cause::Signal(6), Blame::AnotherCall)));

    let device = start();
    let blocked = device.queue(&mut device.pipeline().unwrap(), "wait_for_gate", &[], &[]).unwrap();
    let shared = Some(death(Cause::Exit(3), Blame::OneOfSeveral));
    assert_eq!(
        [device.call("exit", "").err(), device.wait(&blocked).err()],
        [shared.clone(), shared]
    );
}

#[test]
fn a_panic_fails_its_call_and_no_other() {
    let device = start();
    assert!(device.call("tell", "nonsense").unwrap_err().to_string().ends_with("it panicked"));
    assert_eq!(device.call("echo", "unharmed").unwrap(), "unharmed");
}

/// The host is as a C program would be: a broken pipe would end it.
#[test]
fn a_sink_may_be_killed_or_stopped_at_any_moment() {
    if let Some(printed) = rerun_alone(&[]) {
        return assert!(!printed.contains("COI ERROR - HOST"), "{printed}");
    }
    // SAFETY: it installs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let open_files = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let (neighbour, mut most_files) = (start(), None);
    for round in 0..40 {
        let device = &start();
        let (pid, (progress, steps)) = (pid_of(device), std::sync::mpsc::channel());
        std::thread::scope(|scope| {
            for kind in 0..4 {
                let progress = progress.clone();
                let step = move || match kind {
                    0 => device.call("echo", "").map(drop),
                    1 => device
                        .pipeline()
                        .map(|it| device.port.destroy_pipeline(&device.process, it)),
                    2 => {
                        device.allocate(9).map(|it| device.port.destroy_buffer(&device.process, it))
                    }
                    _ => device.read(&device.allocate(9)?, &section(0, 1, &[(3, 4)])).map(drop),
                };
                scope.spawn(move || {
                    let error = std::iter::repeat_with(step)
                        .inspect(|_| _ = progress.send(()))
                        .find_map(Result::err);
                    assert!(matches!(error, Some(CoiError::ProcessDied(_))), "{error:?}");
                });
            }
            steps.iter().take(round * 3).for_each(drop);
            if round % 2 == 0 {
                kill_process(pid, Signal::KILL).unwrap();
            } else {
                device.port.stop_process(&device.process);
            }
        });
        assert_eq!(neighbour.call("tell", "place").unwrap(), "1 of 2");
        device.port.stop_process(&device.process);
        // The thread that made the process may not yet have closed its pipe.
        assert!(open_files() <= *most_files.get_or_insert(open_files() + 2));
    }
}

#[test]
fn nothing_is_left_however_a_process_ends() {
    let ends: [fn(&Device); 3] = [
        |_| {},
        |device| _ = device.queue(&mut device.pipeline().unwrap(), "wait_for_gate", &[], &[]),
        |device| _ = device.call("exit", ""),
    ];
    for end in ends {
        let device = start();
        let _buffers = [1, 1 << 20].map(|len| device.allocate(len).unwrap());
        let (files, pid) = (files_of(&device), pid_of(&device));
        assert!(files.len() == 3 && !are_removed(&files));
        end(&device);
        device.port.stop_process(&device.process);
        assert!(are_removed(&files) && !Path::new(&format!("/proc/{pid}")).exists());
    }
}

#[test]
fn a_host_that_exits_stops_its_sinks_in_an_orderly_way() {
    let folder = tempfile::tempdir().unwrap();
    let farewell = folder.path().join("farewell");
    if let Some(printed) = rerun_alone(&[("FAREWELL", farewell.to_str().unwrap())]) {
        let files = printed.split_whitespace().find(|word| word.starts_with("/tmp/offload_"));
        assert!(!Path::new(files.unwrap()).exists());
        return assert_eq!(std::fs::read(farewell).unwrap(), b"farewell");
    }
    drop(folder);
    let device = start();
    device.call("tell", &format!("farewell {}", std::env::var("FAREWELL").unwrap())).unwrap();
    println!(" {}", device.call("tell", "files").unwrap());
    std::process::exit(0);
}

#[test]
fn a_forked_child_is_refused_and_its_exit_does_no_harm() {
    if rerun_alone(&[]).is_some() {
        return;
    }
    let (device, mut status) = (start(), -1);
    // SAFETY: the only other threads are waiting, and hold no lock that the child takes.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let is_refused = device.allocate(1).err() == Some(CoiError::Forked);
            drop(device);
            libc::exit((!is_refused).into());
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    assert_eq!(status, 0);
    let files = files_of(&device);
    drop(device);
    assert!(are_removed(&files));
}

#[test]
fn running_out_of_files_is_an_error() {
    if rerun_alone(&[]).is_some() {
        return;
    }
    let device = start();
    setrlimit(Resource::Nofile, Rlimit { current: Some(100), maximum: Some(100) }).unwrap();
    let buffers: Vec<_> = std::iter::from_fn(|| device.allocate(1).ok()).collect();
    for error in [device.allocate(1).err(), device.pipeline().err()] {
        assert!(error.unwrap().to_string().contains("Too many open files"));
    }
    for buffer in buffers {
        device.port.destroy_buffer(&device.process, buffer);
    }
    assert_eq!(device.call("echo", "room again").unwrap(), "room again");
}

/// COI's handles are heap addresses, which it soon gives to another buffer.
#[test]
fn a_destroyed_buffer_is_never_taken_for_a_later_one() {
    let device = start();
    let stale = [(); 8].map(|()| device.allocate(1 << 20).unwrap());
    for buffer in stale {
        device.port.destroy_buffer(&device.process, buffer);
    }
    let live = [(); 32].map(|()| device.allocate(4).unwrap());
    for buffer in stale {
        let error = device.write(&buffer, &section(0, 4, &[]), b"gone").unwrap_err();
        assert_eq!(Status::of(&error), Some(Status::InvalidHandle));
        device.port.destroy_buffer(&device.process, buffer);
    }
    for buffer in live {
        assert_eq!(device.read(&buffer, &section(0, 4, &[])).unwrap(), [0; 4]);
    }
}

/// A constructor holds the loader's lock, which another thread may need in order to open COI.
#[test]
fn a_librarys_constructor_uses_a_device_while_another_thread_opens_coi() {
    static PORT: OnceLock<Coi> = OnceLock::new();
    static CONSTRUCTOR_RUNS: OnceLock<()> = OnceLock::new();
    extern "C" fn in_constructor() {
        CONSTRUCTOR_RUNS.get_or_init(|| ());
        // The test holds with any timing. This only lets the other thread reach the loader first.
        std::thread::sleep(Duration::from_millis(50));
        assert_eq!(PORT.wait().engine_count(), 2);
        assert_eq!(start().call("echo", "inside").unwrap(), "inside");
    }
    if rerun_alone(&[]).is_some() {
        return;
    }
    let callback = (in_constructor as *const ()).expose_provenance();
    let library = compile(&format!(
        "#include <unistd.h>\n__attribute__((constructor)) void f() {{ alarm(30), ((void (*)()){callback})(); }}"
    ));
    let port = PORT.get_or_init(emulator);
    let other = std::thread::spawn(|| {
        CONSTRUCTOR_RUNS.wait();
        port.engine_count()
    });
    // SAFETY: the constructor only sets an alarm, which ends a deadlock, and calls
    // `in_constructor`.
    unsafe { Library::from_bytes(&library, Binding::Local) }.unwrap();
    assert_eq!(other.join().unwrap(), 2);
}

#[test]
fn sections_reach_buffers_and_the_sinks_own_memory() {
    let (device, len) = (start(), 3 << 20);
    for part in [
        section(3, 4, &[(10_000, 12)]),
        section(900, 2, &[(2, -4), (3, 16), (2, -64), (2, 1000)]),
        section(1, len - 1, &[]),
    ] {
        device.check_copies(&device.allocate(len).unwrap(), len, &part);
        device.check_copies(&device.wrap(&device.allocate(len).unwrap(), len), len, &part);
    }
}

#[test]
fn a_copy_at_a_wrong_address_is_refused() {
    let device = start();
    let nowhere = Span::new(DeviceAddr::new(4096), ByteLen::new(8)).unwrap();
    let wrapper = device.port.wrap_memory(&device.process, nowhere).unwrap();
    let (all, refusal) = (section(0, 8, &[]), Some(CoiError::BadAddress(nowhere)));
    assert_eq!(device.read(&wrapper, &all).err(), refusal);
    assert_eq!(device.write(&wrapper, &all, &[0; 8]).err(), refusal);
    assert_eq!(device.call("echo", "unharmed").unwrap(), "unharmed");
}

#[test]
fn a_name_may_be_longer_than_a_message() {
    let (device, name) = (start(), "echo".repeat(30_000));
    let found = device.port.find_function(&device.process, &name);
    assert!(found == Err(CoiError::NoSuchSymbol(name)));
    assert_eq!(device.call("echo", "unharmed").unwrap(), "unharmed");
}

#[test]
fn what_would_abort_the_emulator_never_reaches_it() {
    let device = start();
    let mut options = PipelineOptions::default();
    options.cpus = Some([0].into_iter().collect());
    let error = device.port.create_pipeline(&device.process, &options).unwrap_err();
    assert_eq!(Status::of(&error), Some(Status::NotSupported));

    let first = device.queue(&mut device.pipeline().unwrap(), "echo", &[], &[]).unwrap();
    let after = std::slice::from_ref(&first);
    device.queue(&mut device.pipeline().unwrap(), "echo", &[], after).unwrap();
    assert_eq!(device.port.poll(&device.process, &first), Some(Ok(())));
}
