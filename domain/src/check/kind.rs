//! The kinds of bug that the checker finds.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Defines [`Kind`] from one list, which has each kind's name and its description.
macro_rules! kinds {
    ($($variant:ident $name:literal $description:literal)*) => {
        /// The kinds of mapping bug.
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = $description] #[serde(rename = $name)] $variant,)*
        }

        impl Kind {
            /// Every kind, in the order in which reports list them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The kind's name in reports.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// One sentence that says what the kind is.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => $description,)*
                }
            }
        }
    };
}

kinds! {
    HostAccess "host-access" "A kernel accessed the host's memory."
    DeviceAccess "device-access" "The host accessed a device's memory."
    PartialOverlap "partial-overlap" "A map overlaps a mapping that is present, and extends it."
    NotPresent "not-present" "Data that must be present on the device is not."
    UseAfterUnmap "use-after-unmap" "A kernel accessed data after it was unmapped."
    Leak "leak" "Data is still mapped when the program exits."
    OutOfBounds "out-of-bounds" "A kernel accessed data outside the section that is mapped."
    OversizedSection "oversized-section" "A map runs past the end of the host's object."
    Uninitialized "uninitialized" "Device memory was read before anything wrote to it."
    StaleDevice "stale-device" "A kernel read data that the host has changed since it was sent."
    StaleHost "stale-host" "The host read data that a kernel has changed since it was fetched."
    FreedWhileMapped "freed-while-mapped" "Host memory was freed, and its mapping was used later."
    HostCall "host-call" "A kernel called the host's address of a function."
    Crash "crash" "A kernel, or a map's copy, died for a reason that no other kind explains."
    MissingWait "missing-wait" "Two operations use the same bytes, one writes, and no wait orders them."
    Race "race" "Two threads of a kernel use the same bytes, one writes, and nothing orders them."
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The program is untidy, but its results are right.
    Warning,
    /// The program can go wrong on a real device.
    Error,
}

impl Severity {
    /// The worst that a finding of this kind can be: a warning for a leak, and otherwise an error.
    pub fn of(kind: Kind) -> Self {
        if kind == Kind::Leak { Self::Warning } else { Self::Error }
    }
}
