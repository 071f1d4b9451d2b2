//! The program's tool, from its connection to its finalisation.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use offsim_linux::sync::Mutex;
use offsim_runtime_host::get_or_race;

use super::callbacks::{Callbacks, Data, StartTool};

static TOOL: OnceLock<Option<Tool>> = OnceLock::new();

/// The program's tool.
pub(crate) struct Tool {
    pub(super) callbacks: Callbacks,
    /// The host's device number.
    pub(super) host: c_int,
    /// The devices that the tool has been told of.
    pub(super) devices: Mutex<Vec<c_int>>,
    is_attached: AtomicBool,
    components: Mutex<Vec<&'static StartTool>>,
    last_id: AtomicU64,
}

impl Tool {
    /// The tool, if the program has one. The first call asks libomp for it.
    pub(crate) fn connect(host: u32) -> Option<&'static Self> {
        extern "C" fn finalize(_: Data) {
            Tool::attached().map(Tool::detach);
        }
        let connect = || {
            Callbacks::find(finalize).map(|callbacks| Self {
                callbacks,
                host: host.cast_signed(),
                devices: Mutex::default(),
                is_attached: AtomicBool::new(true),
                components: Mutex::default(),
                last_id: AtomicU64::new(0),
            })
        };
        get_or_race(&TOOL, connect).as_ref()
    }

    /// The tool, if it is connected and has not been finalised.
    #[inline]
    pub(crate) fn attached() -> Option<&'static Self> {
        TOOL.get()?.as_ref().filter(|tool| tool.is_attached.load(Relaxed))
    }

    /// A number for a construct or an operation, which no other has had.
    pub(super) fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    /// Gives another component the means to find the callbacks, until the tool is detached.
    ///
    /// # Safety
    /// The component's two functions keep to OMPT's interface.
    pub(crate) unsafe fn introduce(&self, component: &'static StartTool) {
        self.components.lock().push(component);
        if let Some(call) = component.initialize {
            // SAFETY: OMPT passes a look-up function, a device number and optional data.
            unsafe { call(self.callbacks.lookup, 0, null_mut()) };
        }
    }

    /// Finalises the devices for the tool, which hears nothing afterwards.
    pub(crate) fn detach(&self) {
        self.is_attached.store(false, Relaxed);
        let devices = std::mem::take(&mut *self.devices.lock());
        let components = std::mem::take(&mut *self.components.lock());
        // SAFETY: the tool takes the number of a device that it was told of, and `introduce`
        // requires a component's finaliser to take optional data.
        unsafe {
            self.callbacks.finalize.inspect(|call| devices.into_iter().for_each(|it| call(it)));
            components.iter().filter_map(|it| it.finalize).for_each(|call| call(null_mut()));
        }
    }
}
