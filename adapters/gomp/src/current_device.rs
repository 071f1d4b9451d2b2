//! OpenACC's current device, which each thread chooses for itself.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;

use offsim_linux::sync::Mutex;
use offsim_openmp_shared::diagnostics::setting;
use offsim_openmp_shared::problem::Problem;

use crate::library::{Device, Library, abort, fail, library};

/// The values of `acc_device_t`.
pub(crate) mod device_type {
    use std::ffi::c_int;

    pub(crate) const CURRENT: c_int = -1;
    pub(crate) const NONE: c_int = 0;
    pub(crate) const DEFAULT: c_int = 1;
    pub(crate) const HOST: c_int = 2;
    pub(crate) const NOT_HOST: c_int = 4;
    pub(crate) const NVIDIA: c_int = 5;
    pub(crate) const RADEON: c_int = 8;
}

/// Where OpenACC's directives run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Choice {
    pub(crate) is_host: bool,
    /// The device's number, which is kept while the host is chosen.
    pub(crate) number: u32,
}

thread_local! {
    /// A thread takes the latest choice of any thread when it first needs one.
    static OWN: Cell<Option<Choice>> = const { Cell::new(None) };
}
static LATEST: Mutex<Option<Choice>> = Mutex::new(None);

/// The type that `ACC_DEVICE_TYPE` names.
fn wanted_type() -> c_int {
    static WANTED: OnceLock<c_int> = OnceLock::new();
    *WANTED.get_or_init(|| {
        let name = std::env::var_os("ACC_DEVICE_TYPE").unwrap_or_default();
        match &*name.to_string_lossy().trim().to_lowercase() {
            "" | "default" | "not_host" | "nvidia" => device_type::NVIDIA,
            "radeon" => device_type::RADEON,
            "host" => device_type::HOST,
            other => abort(&Problem::new(format_args!(
                "ACC_DEVICE_TYPE: `{other}` is none of host, nvidia and radeon"
            ))),
        }
    })
}

/// The type that the devices claim to have. Programs name a vendor's type where any GPU would do.
pub(crate) fn own_type() -> c_int {
    if wanted_type() == device_type::RADEON { device_type::RADEON } else { device_type::NVIDIA }
}

/// The number of devices, without the host.
pub(crate) fn device_count() -> u32 {
    library().map_or(0, |library| library.runtime.platform().device_count())
}

impl Choice {
    /// What the environment asks for.
    pub(crate) fn initial() -> Self {
        let is_host = device_count() == 0 || wanted_type() == device_type::HOST;
        let number = setting("ACC_DEVICE_NUM", "a device's number", |text| text.parse().ok());
        Self { is_host, number: number.unwrap_or(0) }
    }

    /// The calling thread's choice.
    #[inline]
    pub(crate) fn get() -> Self {
        OWN.get().unwrap_or_else(|| {
            let latest = *LATEST.lock();
            let choice = latest.unwrap_or_else(Self::initial);
            OWN.set(Some(choice));
            choice
        })
    }

    /// Makes this the choice of the calling thread, and of those that have none yet.
    pub(crate) fn set(self) {
        OWN.set(Some(self));
        *LATEST.lock() = Some(self);
    }

    /// The choice with this type of device, if there is such a device.
    pub(crate) fn with_type(self, device_type: c_int) -> Option<Self> {
        let is_host = match device_type {
            device_type::CURRENT => self.is_host,
            device_type::DEFAULT => Self::initial().is_host,
            device_type::HOST => true,
            _ if device_count() == 0 => return None,
            device_type::NOT_HOST => false,
            other => (other == own_type()).then_some(false)?,
        };
        Some(Self { is_host, ..self })
    }

    /// The chosen device, started. There is none if directives run on the host.
    #[inline]
    pub(crate) fn device(self) -> Option<(&'static Library, &'static Device)> {
        let library = library().filter(|_| !self.is_host)?;
        library.prepare();
        let device = library.runtime.platform().device(self.number.into());
        Some((library, device.unwrap_or_else(|error| fail(error, |problem| problem))))
    }
}

/// Runs `body` with the host as the current device, as a region with a false `if` clause runs.
pub(crate) fn on_host(body: impl FnOnce()) {
    let outer = OWN.replace(Some(Choice { is_host: true, number: 0 }));
    body();
    OWN.set(outer);
}
