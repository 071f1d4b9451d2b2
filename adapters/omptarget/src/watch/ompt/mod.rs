//! Telling an OMPT tool what the devices do.
//!
//! A tool that has both forms of a callback gets the EMI form, which has a beginning and an end.

mod callbacks;
mod events;

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

pub(crate) use self::callbacks::StartTool;
use self::callbacks::{Callbacks, Data};
pub(crate) use self::events::Pairing;
use crate::runtime::Runtime;

/// The program's tool.
pub(super) struct Tool {
    callbacks: Callbacks,
    is_attached: AtomicBool,
    /// The devices that it has been told of.
    devices: Mutex<Vec<c_int>>,
    components: Mutex<Vec<&'static StartTool>>,
    last_id: AtomicU64,
}

impl Tool {
    pub(super) fn connect() -> Option<Self> {
        extern "C" fn finalize(_: Data) {
            if let Some(runtime) = Runtime::get() {
                runtime.watchers.before_exit();
            }
        }
        Callbacks::find(finalize).map(|callbacks| Self {
            callbacks,
            is_attached: AtomicBool::new(true),
            devices: Mutex::default(),
            components: Mutex::default(),
            last_id: AtomicU64::new(0),
        })
    }

    #[inline]
    pub(super) fn is_attached(&self) -> bool {
        self.is_attached.load(Relaxed)
    }

    /// Gives another component the means to find the callbacks, until the tool is detached.
    ///
    /// # Safety
    /// The component's functions keep to OMPT's interface.
    pub(super) unsafe fn introduce(&self, component: &'static StartTool) {
        self.components.lock().push(component);
        if let Some(call) = component.initialize {
            // SAFETY: the conditions are the caller's.
            unsafe { call(self.callbacks.lookup, 0, null_mut()) };
        }
    }

    /// Finalises the devices for the tool, which hears nothing afterwards.
    pub(super) fn detach(&self) {
        self.is_attached.store(false, Relaxed);
        let devices = std::mem::take(&mut *self.devices.lock());
        let components = std::mem::take(&mut *self.components.lock());
        // SAFETY: these are the callbacks' parameters.
        unsafe {
            self.callbacks.finalize.inspect(|call| devices.into_iter().for_each(|it| call(it)));
            components.iter().filter_map(|it| it.finalize).for_each(|call| call(null_mut()));
        }
    }
}
