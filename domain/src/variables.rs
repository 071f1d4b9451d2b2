//! The environment variables that choose a backend and set up its devices.

/// Names the backend to use.
pub const BACKEND: &str = "OFFSIM_BACKEND";
/// Sets the number of devices.
pub const DEVICES: &str = "OFFSIM_DEVICES";
/// Sets the size of each device's memory.
pub const MEMORY: &str = "OFFSIM_MEMORY";
/// Asks for unified devices, which run in the host's process and can use its memory.
pub const UNIFIED: &str = "OFFSIM_UNIFIED";
/// Say that MPI takes devices' addresses. The first that is set counts, and the second is Cray's.
pub const GPU_AWARE_MPI: [&str; 2] = ["OFFSIM_GPU_AWARE_MPI", "MPICH_GPU_SUPPORT_ENABLED"];

/// A failure that a user can ask for on purpose, with a variable or in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The allocation with a given number finds its device full.
    FailAllocation,
    /// The launch with a given number finds its device gone.
    LoseDevice,
    /// Work that nothing waits for is delayed, and reordered from a given seed.
    Reorder,
    /// A kernel that runs for longer than a given time is ended, with its device.
    Timeout,
}

impl Fault {
    /// Every kind of fault.
    pub const ALL: [Self; 4] =
        [Self::FailAllocation, Self::LoseDevice, Self::Reorder, Self::Timeout];

    /// The environment variable that asks for this fault.
    pub fn variable(self) -> &'static str {
        match self {
            Self::FailAllocation => "OFFSIM_FAIL_ALLOCATION",
            Self::LoseDevice => "OFFSIM_LOSE_DEVICE",
            Self::Reorder => "OFFSIM_REORDER",
            Self::Timeout => "OFFSIM_TIMEOUT",
        }
    }
}
