//! GCC's own library, which lies behind this one.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use offsim_linux::library::{Library, Symbol};
use offsim_openmp_shared::diagnostics::setting;
use offsim_runtime_host::get_or_race;
use offsim_runtime_host::openmp::{HostSettings, Policy};

use crate::abi::{Kernel, MapArrays, NOWAIT, ON_HOST, WORD_KIND};
use crate::depend::Depend;

/// The name by which this library needs GCC's.
const NAME: &str = "liboffsim-behind-gomp.so";

type Target = unsafe extern "C" fn(
    c_int,
    Kernel,
    usize,
    *mut u64,
    *const u64,
    *const u16,
    u32,
    Depend,
    *const i64,
);
type Task = unsafe extern "C" fn(
    Kernel,
    *mut c_void,
    *const c_void,
    c_long,
    c_long,
    bool,
    u32,
    Depend,
    c_int,
    *mut c_void,
);

/// The functions of GCC's that this library calls.
#[derive(Debug)]
pub(crate) struct Libgomp {
    target: Target,
    task: Task,
    wait_for_dependences: unsafe extern "C" fn(Depend),
    pub(crate) teams: extern "C" fn(u32, u32, u32, bool) -> bool,
    default_device: extern "C" fn() -> c_int,
    pub(crate) pause_all: extern "C" fn(c_int) -> c_int,
    /// Whether it is from GCC 14 or later, which passes a pointer to unmapped data on as it is.
    pub(crate) keeps_unmapped_pointers: bool,
}

impl Libgomp {
    /// The library. If it is older than GCC 12's, the error is a function that it lacks.
    #[inline]
    pub(crate) fn get() -> Result<&'static Self, &'static CStr> {
        static LIBGOMP: OnceLock<Result<Libgomp, &CStr>> = OnceLock::new();
        get_or_race(&LIBGOMP, Self::find).as_ref().map_err(|name| *name)
    }

    fn find() -> Result<Self, &'static CStr> {
        let library = Library::already_loaded(NAME).map(Library::leak);
        let symbol = |name| library.and_then(|it| it.symbol(name)).ok_or(name);
        // SAFETY: each field's type is the signature that GCC's library has for that function, and
        // the library is never unloaded.
        unsafe {
            Ok(Self {
                target: symbol(c"GOMP_target_ext")?.function(),
                task: symbol(c"GOMP_task")?.function(),
                wait_for_dependences: symbol(c"GOMP_taskwait_depend")?.function(),
                teams: symbol(c"GOMP_teams4")?.function(),
                default_device: symbol(c"omp_get_default_device")?.function(),
                pause_all: symbol(c"omp_pause_resource_all")?.function(),
                keeps_unmapped_pointers: symbol(c"GOMP_target_map_indirect_ptr")
                    .map(Symbol::address)
                    .is_ok(),
            })
        }
    }

    /// The path of the library's file. It is absolute, since the program may change its directory.
    pub(crate) fn file() -> PathBuf {
        let file = Library::already_loaded(NAME).map(|it| it.path()).unwrap_or_default();
        std::path::absolute(&file).unwrap_or(file)
    }

    /// Runs a target region on the host.
    ///
    /// # Safety
    /// The arguments are those that the compiler has passed for one region.
    pub(crate) unsafe fn run_on_host(
        &self,
        kernel: Kernel,
        MapArrays { count, addresses, sizes, kinds }: MapArrays,
        (flags, depend, launch): (u32, Depend, *const i64),
    ) {
        // SAFETY: this is the program's own call, with the host as its device.
        unsafe {
            (self.target)(ON_HOST, kernel, count, addresses, sizes, kinds, flags, depend, launch);
        };
    }

    /// Waits for the tasks that a directive depends on.
    ///
    /// # Safety
    /// `depend` is null or the compiler's list.
    pub(crate) unsafe fn wait_for(&self, depend: Depend) {
        if !depend.is_null() {
            // SAFETY: the function takes just such a list.
            unsafe { (self.wait_for_dependences)(depend) };
        }
    }

    /// Makes `work` a target task, which starts once the tasks that it depends on are over.
    ///
    /// # Safety
    /// `depend` is null or a list as the compiler makes it. `work` may run on another thread, and all
    /// that it borrows must last until the task is over.
    pub(crate) unsafe fn defer<F: FnOnce()>(&self, depend: Depend, work: F) {
        unsafe extern "C" fn run<F: FnOnce()>(words: *mut c_void) {
            // SAFETY: the region's one word is the box that `defer` gave up, and a task runs once.
            let work = unsafe { Box::from_raw(*words.cast::<*mut F>()) };
            work();
        }
        let mut boxed = Box::into_raw(Box::new(work)).expose_provenance() as u64;
        let arrays =
            MapArrays { count: 1, addresses: &raw mut boxed, sizes: &0, kinds: &WORD_KIND };
        // SAFETY: to GCC's library this is a region with one word, and it copies the three lists.
        unsafe { self.run_on_host(run::<F>, arrays, (NOWAIT, depend, null())) };
    }

    /// Runs `kernel` as the only team, with at most `thread_limit` threads unless that is zero. It
    /// gets a task of its own, so that no setting which it changes outlasts it.
    #[inline]
    pub(crate) fn run_in_task(&self, thread_limit: u32, mut kernel: impl FnMut()) {
        unsafe extern "C" fn run(body: *mut c_void) {
            // SAFETY: `run_in_task` passes its `body`, and waits for this call.
            unsafe { (*body.cast::<&mut dyn FnMut()>())() };
        }
        let mut body: &mut dyn FnMut() = &mut || {
            (self.teams)(1, 1, thread_limit, true);
            kernel();
        };
        let data = (&raw mut body).cast();
        // SAFETY: a task whose `if` clause is false runs at once, on the data as it is.
        unsafe { (self.task)(run, data, null(), 0, 1, false, 0, null_mut(), 0, null_mut()) };
    }
}

/// OpenMP's settings on the host.
#[derive(Debug)]
pub(crate) struct Settings {
    libgomp: &'static Libgomp,
    policy: Policy,
}

impl Settings {
    pub(crate) fn new(libgomp: &'static Libgomp) -> Self {
        let policy = setting("OMP_TARGET_OFFLOAD", "default, disabled or mandatory", |text| {
            match &*text.to_lowercase() {
                "default" => Some(Policy::Default),
                "disabled" => Some(Policy::Disabled),
                "mandatory" => Some(Policy::Mandatory),
                _ => None,
            }
        });
        Self { libgomp, policy: policy.unwrap_or(Policy::Default) }
    }
}

impl HostSettings for Settings {
    #[inline]
    fn policy(&self) -> Policy {
        self.policy
    }

    #[inline]
    fn default_device(&self) -> i64 {
        /// From GCC 13 on, this is the default if offloading is mandatory and GCC sees no device.
        const INVALID_DEVICE: c_int = -4;
        match (self.libgomp.default_device)() {
            INVALID_DEVICE if self.policy == Policy::Mandatory => 0,
            number => number.into(),
        }
    }
}
