//! Why no backend could be opened.

use offsim_domain::BadSwitch;

/// A choice of backend, or a setting, that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// This build has no backend of the name.
    #[error("`{name}` is not a backend of this build, which has: {}", built.join(", "))]
    UnknownBackend {
        /// The name that was asked for.
        name: String,
        /// The names of the backends that the build has.
        built: Vec<&'static str>,
    },
    /// Several backends of this build have this name.
    #[error("this build has more than one backend called `{0}`")]
    AmbiguousBackend(&'static str),
    /// A fault was asked of the backend with this name, which is not the simulator.
    #[error("only the simulator can inject faults or end a kernel, and the backend is `{0}`")]
    Faults(&'static str),
    /// Unified devices were asked of the backend with this name, which is not the simulator.
    #[error("only the simulator has unified devices, and the backend is `{0}`")]
    Unified(&'static str),
    /// A value is not of the kind that its setting needs.
    #[error("`{value}` is not {expected}")]
    Value {
        /// The value as it was typed.
        value: String,
        /// What the setting needs.
        expected: &'static str,
    },
    /// A variable is neither on nor off.
    #[error(transparent)]
    Switch(#[from] BadSwitch),
    /// The simulator refuses one of its settings.
    #[cfg(feature = "sim")]
    #[error(transparent)]
    Simulator(#[from] offsim_sim_device::ConfigError),
    /// An external backend refuses to open.
    #[error("the backend `{backend}` cannot be opened: {cause}")]
    External {
        /// The backend's name.
        backend: &'static str,
        /// The message of its error.
        cause: String,
    },
    /// The error comes from the value of this environment variable.
    #[error("{0}: {1}")]
    Variable(&'static str, Box<OpenError>),
}

impl OpenError {
    pub(crate) fn in_variable(self, variable: &'static str) -> Self {
        Self::Variable(variable, Box::new(self))
    }
}
