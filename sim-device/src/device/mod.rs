//! The device's process.

mod control;
mod last_words;
mod library;
mod serve;
mod trap;

use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use offsim_ports::{CoiError, RunFunction, SinkPort};
use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};

pub(crate) use self::control::Controller;
pub use self::library::load_image;
pub(crate) use self::serve::{serve_pipeline, stack_size};
pub use self::trap::report_poisoned_access;
use crate::shared::addresses::DEVICE_BOARD;
use crate::shared::{ARENA_OFFSET, BoardView, SHARED_FILE, SINK_VARIABLE};
use crate::system::Mapping;

/// A simulated device's connection to its host.
#[derive(Debug)]
pub struct SimSink {
    board: &'static BoardView,
}

impl SimSink {
    /// The connection, if this process was started as the device of the sink called `name`.
    ///
    /// A device that cannot set itself up says why on standard error and exits, which its host
    /// then reports: there is nobody else to tell.
    ///
    /// # Safety
    /// No other thread is running, since this changes the environment.
    pub unsafe fn connect(name: &str) -> Option<Self> {
        std::env::var_os(SINK_VARIABLE).filter(|wanted| wanted == name)?;
        // SAFETY: the caller has no other thread. The variable must not reach a kernel's children.
        unsafe { std::env::remove_var(SINK_VARIABLE) };
        // SAFETY: the host that set the variable passed this descriptor, and it is taken once.
        let file = unsafe { OwnedFd::from_raw_fd(SHARED_FILE) };
        Some(Self::set_up(&file).unwrap_or_else(|error| {
            eprintln!("offsim: error: the device {error}");
            std::process::exit(1)
        }))
    }

    fn set_up(file: &OwnedFd) -> Result<Self, CoiError> {
        let board = BoardView::map(file.as_fd(), DEVICE_BOARD);
        let board = board.map_err(|cause| CoiError::system("map its channels", cause))?;
        let greeting = &board.greeting;

        // The monitor dies with the host, and we die with the monitor.
        set_parent_process_death_signal(Some(Signal::KILL))
            .map_err(|cause| CoiError::system("tie itself to its host", cause))?;
        if Pid::as_raw(getppid()) != greeting.monitor.load(Relaxed) {
            std::process::exit(1);
        }
        let _ = rustix::thread::set_name(c"offsim-device");

        let (address, len) =
            (greeting.arena_address.load(Relaxed), greeting.arena_len.load(Relaxed));
        let arena = Mapping::shared(file.as_fd(), ARENA_OFFSET, len, address);
        std::mem::forget(arena.map_err(|cause| CoiError::system("map its memory", cause))?);

        let board: &BoardView = Box::leak(Box::new(board));
        last_words::install(&board.last_words);
        if board.greeting.is_inspected.load(Relaxed) != 0 {
            trap::install(board, address..address + len);
        }
        Ok(Self { board })
    }
}

impl SinkPort for SimSink {
    fn engine_index(&self) -> u32 {
        self.board.greeting.engine_index.load(Relaxed)
    }

    fn engine_count(&self) -> u32 {
        self.board.greeting.engine_count.load(Relaxed)
    }

    fn serve(self, functions: &[RunFunction<'_>]) -> ! {
        serve::serve(self.board, functions)
    }
}

/// Makes the executable that expands this a device when it is started as the sink called
/// `$name`, by calling `$main` with the [`SimSink`] before `main` runs.
#[macro_export]
macro_rules! sink_constructor {
    ($name:expr, $main:expr) => {
        const _: () = {
            extern "C" fn become_device_if_asked() {
                // SAFETY: constructors run before the program has started any thread.
                if let Some(sink) = unsafe { $crate::SimSink::connect($name) } {
                    let main: fn($crate::SimSink) -> ! = $main;
                    main(sink)
                }
            }

            #[used]
            #[unsafe(link_section = ".init_array")]
            static CONSTRUCTOR: extern "C" fn() = become_device_if_asked;
        };
    };
}
