//! libomp on a device.

use std::env;
use std::ffi::OsStr;

use offsim_domain::wire::Words;
use offsim_linux::library::{Binding, Library};
use offsim_openmp_shared::shape;

use super::current_task::UndeferredTasks;
use super::marker::hide_marker_file;
use super::short_loops::ShortLoops;
use super::symbols::{SONAME, function};
use crate::abi::Ident;

const NOWHERE: &Ident = &Ident::NOWHERE;

/// libomp, as a device's threads use it.
pub(crate) struct DeviceThreads {
    tasks: UndeferredTasks,
    /// Older compilers' runtimes lack it, and their programs never ask for it.
    set_thread_limit: Option<unsafe extern "C" fn(&Ident, i32, i32)>,
    /// A device in the host's process leaves libomp's choice of threads alone.
    short_loops: Option<ShortLoops>,
}

impl DeviceThreads {
    /// Loads and starts libomp, which every image needs: the host's `file`, or else the system's.
    ///
    /// # Safety
    /// No other thread is running.
    pub(crate) unsafe fn start(file: Option<&OsStr>) -> Option<Self> {
        // SAFETY: libomp's constructors are sound in any process, and it is never unloaded.
        let libomp = unsafe { Library::open(file.unwrap_or(SONAME.as_ref()), Binding::Global) };
        libomp.ok().map(Library::leak);
        // SAFETY: no other thread is running.
        let threads = Self { short_loops: unsafe { ShortLoops::start() }, ..Self::find()? };
        // SAFETY: no other thread is running, so none reads the environment while it changes.
        hide_marker_file(|| unsafe {
            with_own_settings(|| _ = (threads.tasks.thread_number)(NOWHERE));
        });
        Some(threads)
    }

    /// The libomp that this process has.
    pub(crate) fn find() -> Option<Self> {
        // SAFETY: the field's type is the signature that libomp declares for this function.
        let set_thread_limit = unsafe { function(c"__kmpc_set_thread_limit") };
        Some(Self { tasks: UndeferredTasks::find()?, set_thread_limit, short_loops: None })
    }

    /// Runs the `kernel` of `call`, on the threads that the call allows.
    #[inline]
    pub(crate) fn run(&self, call: &Words<'_>, kernel: impl FnOnce()) {
        match (call.thread_limit, call.loop_scale, &self.short_loops) {
            (0, 1.., Some(loops)) => loops.run((call.function, call.loop_scale), kernel),
            (0, ..) => kernel(),
            (limit, ..) => self.with_limit(limit, kernel),
        }
    }

    /// Runs `kernel` with at most `limit` threads. The limit is a setting of the current task, so
    /// the kernel gets a task of its own, which takes the limit away with it.
    fn with_limit(&self, limit: u32, kernel: impl FnOnce()) {
        self.tasks.run(|thread| {
            if let Some(set_thread_limit) = self.set_thread_limit {
                // SAFETY: `thread` is this thread's own number, and the limit is positive.
                unsafe { set_thread_limit(NOWHERE, thread, limit.try_into().unwrap_or(i32::MAX)) };
            }
            kernel();
        });
    }
}

/// Starts libomp with the shape that the user has set for regions. It does not look for an OMPT tool
/// either. A tool is the host's, as it is with a GPU, and the search would slow each device's start.
///
/// # Safety
/// No other thread is running.
unsafe fn with_own_settings(start_libomp: impl FnOnce()) {
    let mut settings = shape::variables();
    settings.push(("OMP_TOOL", "disabled".into()));
    // An idle team would spin for 200 ms, on the core that the host needs.
    let is_set = |name| env::var_os(name).is_some() || settings.iter().any(|it| it.0 == name);
    if !["KMP_BLOCKTIME", "OMP_WAIT_POLICY"].into_iter().any(is_set) {
        settings.push(("KMP_BLOCKTIME", "1".into()));
    }
    let earlier: Vec<_> = settings.iter().map(|&(name, _)| (name, env::var_os(name))).collect();
    // SAFETY: no other thread is running to read the environment, and starting libomp makes none.
    unsafe {
        for (name, value) in &settings {
            env::set_var(name, value);
        }
        start_libomp();
        for (name, value) in earlier {
            value.map_or_else(|| env::remove_var(name), |value| env::set_var(name, value));
        }
    }
}
