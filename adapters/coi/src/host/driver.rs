//! The host's library, once it is open.

use std::env::var_os;
use std::path::Path;
use std::sync::Arc;

use offsim_domain::ByteLen;
use offsim_linux::library::{Binding, Library};
use offsim_ports::{CoiError, EngineInfo};

use crate::checked::HostApi;
use crate::emulator::{COUNT_VARIABLE, Emulator};
use crate::{LoadError, raw};

/// Why there are no engines.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// `libcoi_host` cannot be used.
    #[error(transparent)]
    Library(#[from] LoadError),
    /// The emulator's number of devices has this value.
    #[error("{COUNT_VARIABLE} is `{0}`, which is not a number of devices")]
    BadCount(String),
    /// The library cannot tell what there is.
    #[error(transparent)]
    Failed(#[from] CoiError),
    /// The library works, and finds no engine.
    #[error("COI finds no device")]
    NoDevice,
}

#[derive(Debug)]
pub(super) struct Driver {
    pub(super) api: Arc<HostApi>,
    /// The number of engines, which is above zero.
    pub(super) engine_count: u32,
    /// The emulator, unless the library is Intel's.
    pub(super) emulator: Option<Emulator>,
}

impl Driver {
    /// # Safety
    /// If there is a library at `path`, it is an implementation of COI that is sound to load.
    pub(super) unsafe fn open(path: &Path) -> Result<Self, Unavailable> {
        // With a value that it cannot read, the emulator ends the program as soon as it is loaded.
        let count = var_os(COUNT_VARIABLE).unwrap_or_default().to_string_lossy().into_owned();
        if !count.is_empty() && !count.parse().is_ok_and(|number: u32| number.to_string() == count)
        {
            return Err(Unavailable::BadCount(count));
        }
        // SAFETY: the caller has promised that the library at `path` is sound to load, and is COI.
        let api = Arc::new(unsafe {
            HostApi::new(
                Library::open(path, Binding::Local)
                    .map_err(|it| LoadError::NotLoaded(it.into()))?,
            )
        }?);
        // Intel's library has threads of its own, so it is never unloaded.
        std::mem::forget(Arc::clone(&api));
        let emulator = Emulator::recognise(api.library())
            .map_err(|cause| CoiError::system("inspect the COI emulator and /dev/shm", cause))?;
        match api.engine_count().map_err(CoiError::from)? {
            0 => Err(Unavailable::NoDevice),
            engine_count => Ok(Self { api, engine_count, emulator }),
        }
    }

    /// Describes an engine whose buffers may take no more than `limit`.
    pub(super) fn describe(&self, engine: u32, limit: ByteLen) -> Result<EngineInfo, CoiError> {
        let info = self.api.engine_info(engine)?;
        let name = match info.device_type {
            _ if self.emulator.is_some() => "GCC's COI emulator",
            raw::KNIGHTS_CORNER => "Xeon Phi (Knights Corner)",
            raw::KNIGHTS_LANDING => "Xeon Phi (Knights Landing)",
            _ => "COI device",
        };
        let memory = self.emulator.as_ref().map_or(ByteLen::new(info.memory), |it| it.memory);
        Ok(EngineInfo::new(name, memory.min(limit), info.threads))
    }
}
