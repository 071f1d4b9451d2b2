//! Turning a new process into a device.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use offsim_linux::child::{die_with_parent, take_passed_file};
use offsim_linux::mapping::Mapping;
use offsim_ports::{CoiError, RunFunction, SinkPort};

use super::{crash, memory, report, serve};
use crate::shared::addresses::DEVICE_HEADER;
use crate::shared::{ARENA_OFFSET, Header, HeaderView, SINK_VARIABLE};

/// A simulated device's connection to its host.
#[derive(Debug)]
pub struct SimSink {
    header: &'static HeaderView,
}

impl SimSink {
    /// The connection, if this process was started as the device of the sink called `name`.
    ///
    /// A device that cannot set itself up says why on standard error and exits. Its host then
    /// reports the exit.
    ///
    /// # Safety
    /// No other thread is running, since this changes the environment. The process is given over
    /// to its host, which may run any code in it and change any of its memory.
    pub unsafe fn connect(name: &str) -> Option<Self> {
        std::env::var_os(SINK_VARIABLE).filter(|wanted| wanted == name)?;
        // SAFETY: no other thread is running, so none reads the environment.
        unsafe { std::env::remove_var(SINK_VARIABLE) };
        // SAFETY: only the simulator sets the variable, in the hidden child that it starts. With
        // the variable gone, neither a second call nor a kernel's child gets here.
        let file = unsafe { take_passed_file() };
        // Without this, a stack overflow on another thread is only reported as a bare signal.
        // SAFETY: no other thread is running, and a device never unloads its own program.
        let _ = unsafe { offsim_linux::signal_stack::install_in_new_threads() };
        Some(Self::set_up(&file).unwrap_or_else(|error| {
            eprintln!("offsim: error: the device {error}");
            std::process::exit(1)
        }))
    }

    fn set_up(file: &OwnedFd) -> Result<Self, CoiError> {
        let view = HeaderView::map(file.as_fd(), DEVICE_HEADER);
        let view = view.map_err(|cause| CoiError::system("map its channels", cause))?;
        let view: &HeaderView = Box::leak(Box::new(view));
        let Header { settings, crash: record, report: slot, .. } = &**view;

        // The monitor dies with the host, and the device dies with the monitor.
        match die_with_parent(settings.monitor.load(Relaxed)) {
            Err(gone) if gone.kind() == std::io::ErrorKind::NotFound => std::process::exit(1),
            tied => tied.map_err(|cause| CoiError::system("tie itself to its host", cause))?,
        }
        offsim_linux::thread::set_name(c"offsim-device");

        let (address, len) =
            (settings.arena_address.load(Relaxed), settings.arena_len.load(Relaxed));
        let arena = Mapping::shared(file.as_fd(), ARENA_OFFSET, len, address);
        memory::keep_arena(arena.map_err(|cause| CoiError::system("map its memory", cause))?);

        if settings.is_inspected.load(Relaxed) != 0 {
            report::install(slot);
        }
        crash::install(record);
        Ok(Self { header: view })
    }
}

impl SinkPort for SimSink {
    fn engine_index(&self) -> u32 {
        self.header.settings.device_index.load(Relaxed)
    }

    fn engine_count(&self) -> u32 {
        self.header.settings.device_count.load(Relaxed)
    }

    fn serve(self, functions: &[RunFunction<'_>]) -> ! {
        serve::serve(self.header, functions)
    }
}

/// Makes the executable that expands this a device when it is started as the sink called
/// `$name`, by calling `$main` with the [`SimSink`] before `main` runs.
#[macro_export]
macro_rules! sink_constructor {
    ($name:expr, $main:expr) => {
        const _: () = {
            extern "C" fn become_device_if_asked() {
                // SAFETY: constructors run before the program has started any thread, and a
                // process that becomes a device never runs its own `main`.
                if let Some(sink) = unsafe { $crate::SimSink::connect($name) } {
                    let main: fn($crate::SimSink) -> ! = $main;
                    main(sink)
                }
            }
            $crate::before_main!(become_device_if_asked);
        };
    };
}
