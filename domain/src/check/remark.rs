//! The ways in which a check of one process can see less than everything.

use serde::{Deserialize, Serialize};

use super::Kind;

/// Something that limits what the check of a process could see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Remark {
    /// There were too many buffers for each to have guard pages.
    OutOfGuards,
    /// The device is not a simulated one with memory of its own.
    NotIsolated,
    /// The program was not built for checking.
    NotInstrumented,
    /// The program offloads in Intel's model or from Rust, which have no instrumented build. The
    /// Rust API watches its residents itself.
    NotOpenMp,
    /// The host's code is instrumented, but a kernel came from an image that is not.
    KernelsNotInstrumented,
    /// The program has an allocator that the hooks could not get in front of.
    OwnAllocator,
    /// The program may give MPI a buffer in a way that the hooks do not see.
    UsesMpi,
    /// An OpenACC region has used a pointer that no clause lists, and the runtime has translated it.
    TranslatedUnlistedPointer,
    /// GCC has dropped all items of an OpenACC update, and the runtime has guessed them.
    GuessedUpdate,
    /// That guess had several items, so it may well have made up for one that the program lacks.
    GuessedSeveral,
    /// A binary from GCC has undeclared globals, and no instrumentation that would show their use.
    UnwatchedGlobals,
    /// GCC was configured without offloading, so it has not said which globals are declared.
    NoTableOfGlobals,
    /// A kernel was not built with `--check=races`.
    NotBuiltForRaces,
    /// Work was asynchronous, and the accesses of its kernels or of the host were not instrumented.
    OnlyCopiesOrdered,
    /// A Fortran region was taken to have a `depend` clause, which its compiler may have dropped.
    AssumedDependence,
    /// There was more unordered work than the check can tell apart.
    TooMuchUnordered,
    /// Two kernels ran at once, so the accesses of neither are known.
    KernelsOverlapped,
    /// The system did not let the checker read the program's memory.
    CannotReadHost,
    /// The process did not stop its devices as it exited, so nothing looked for leaks.
    NoNormalExit,
    /// The runtime ended the process because of an error that is no finding.
    StoppedByRuntime,
    /// There were too many findings to keep.
    TooManyFindings,
}

/// What a [`Remark`] means for a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The check did not look for these kinds. The report says so, and the run can still pass.
    Off(&'static [Kind]),
    /// The check looked for these kinds, but may have missed some bugs that it usually finds.
    Reduced(&'static [Kind]),
    /// The check did not work, so the run fails.
    Failed,
}

impl Remark {
    /// What the remark means for a report.
    pub fn effect(self) -> Effect {
        use Kind::{
            Crash, DeviceAccess, FreedWhileMapped, HostAccess, HostCall, Leak, MissingWait,
            OutOfBounds, OversizedSection, Race, StaleDevice, StaleHost, Uninitialized,
            UseAfterUnmap,
        };
        match self {
            Self::OutOfGuards => Effect::Reduced(&[UseAfterUnmap, OutOfBounds]),
            Self::NotIsolated => Effect::Off(&[
                HostAccess,
                DeviceAccess,
                UseAfterUnmap,
                OutOfBounds,
                Uninitialized,
                StaleDevice,
                StaleHost,
                FreedWhileMapped,
                HostCall,
                Crash,
                Race,
            ]),
            Self::NotInstrumented | Self::NotOpenMp => Effect::Off(&[
                OversizedSection,
                Uninitialized,
                StaleDevice,
                StaleHost,
                FreedWhileMapped,
                Race,
            ]),
            Self::NotBuiltForRaces => Effect::Off(&[Race]),
            Self::OnlyCopiesOrdered
            | Self::AssumedDependence
            | Self::TooMuchUnordered
            | Self::KernelsOverlapped => Effect::Reduced(&[MissingWait]),
            Self::KernelsNotInstrumented => {
                Effect::Reduced(&[OutOfBounds, Uninitialized, StaleDevice, FreedWhileMapped])
            }
            Self::OwnAllocator => {
                Effect::Reduced(&[OversizedSection, Uninitialized, StaleHost, FreedWhileMapped])
            }
            Self::UsesMpi => Effect::Reduced(&[Uninitialized, StaleDevice, StaleHost, MissingWait]),
            Self::TranslatedUnlistedPointer | Self::UnwatchedGlobals => {
                Effect::Reduced(&[HostAccess])
            }
            Self::NoTableOfGlobals => Effect::Reduced(&[HostAccess, StaleDevice, StaleHost]),
            Self::GuessedUpdate => Effect::Reduced(&[StaleDevice, StaleHost]),
            Self::NoNormalExit => Effect::Off(&[Leak]),
            Self::GuessedSeveral
            | Self::CannotReadHost
            | Self::StoppedByRuntime
            | Self::TooManyFindings => Effect::Failed,
        }
    }

    /// What the remark means to the user.
    pub fn message(self) -> &'static str {
        match self {
            Self::OutOfGuards => {
                "too many buffers were mapped at once for each to have guard pages; the rest had \
                 canaries, which see only stores just outside them"
            }
            Self::NotIsolated => {
                "kernels did not run on a simulated device with memory of its own, so only \
                 directives were checked"
            }
            Self::NotInstrumented => {
                "build with `offsim cc --check` or `offsim fc --check` to find stale and \
                 uninitialized data, oversized sections, and overruns to the byte, and with \
                 `--check=races` to find races too"
            }
            Self::NotOpenMp => {
                "these are found in OpenMP and OpenACC programs; elsewhere, the only stale data that \
                 is found is that of a `Resident` of the Rust API"
            }
            Self::KernelsNotInstrumented => {
                "some kernels were not built with `--check`, so their reads were not checked"
            }
            Self::OwnAllocator => {
                "the program has an allocator of its own, so heap blocks had no known size, and data \
                 was watched only while it was mapped"
            }
            Self::UsesMpi => {
                "the check does not see MPI read and write the buffers of some of the program's calls, \
                 so it may miss an update that is needed before a send or after a receive"
            }
            Self::TranslatedUnlistedPointer => {
                "a compute region used a pointer that none of its clauses lists; it was looked up, as \
                 NVIDIA's compiler does, but GCC on a GPU would pass the host's address"
            }
            Self::GuessedUpdate => {
                "GCC drops a whole variable of a `declare` directive from an `update`, and on a GPU \
                 would copy nothing; the one such variable that had changed was copied instead, even \
                 if the directive did not list it"
            }
            Self::GuessedSeveral => {
                "GCC has dropped every item of an `update`, and several variables of `declare` \
                 directives had changed, so a missing item cannot be seen; list sections such as \
                 `a(:)`, and call acc_update_device or acc_update_self for scalars"
            }
            Self::UnwatchedGlobals => {
                "only a build with `--check` shows a kernel's use of a global that is not declared"
            }
            Self::NoTableOfGlobals => {
                "the program's GCC was configured without offloading, and does not list declared \
                 globals, so a procedure on the device sees only their initial values"
            }
            Self::NotBuiltForRaces => "build with `--check=races` to find races within kernels",
            Self::OnlyCopiesOrdered => {
                "without a build for checking, only copies and the bytes that kernels change are \
                 seen, and not what kernels read or what the host does"
            }
            Self::AssumedDependence => {
                "gfortran drops the `depend` clauses of combined constructs, so each `target teams` \
                 region that seemed to have none was taken to depend on everything"
            }
            Self::TooMuchUnordered => {
                "more operations were pending at once than the check tells apart, so the oldest were \
                 taken to be over"
            }
            Self::KernelsOverlapped => {
                "kernels ran at the same time on one device, so their accesses could not be told apart"
            }
            Self::CannotReadHost => "the system did not let the checker read the program's memory",
            Self::NoNormalExit => "the process ended without stopping its devices",
            Self::StoppedByRuntime => "the runtime stopped a process with an error that it printed",
            Self::TooManyFindings => {
                "a process had over 100,000 distinct findings; the rest are lost"
            }
        }
    }
}
