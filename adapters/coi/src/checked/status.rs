//! COI's results.

use offsim_ports::CoiError;

use crate::raw::{Code, SUCCESS};

macro_rules! statuses {
    ($($code:literal $name:ident $variant:ident $meaning:literal,)*) => {
        /// A `COIRESULT` other than success.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Status {
            $(#[doc = concat!("`COI_", stringify!($name), "`: ", $meaning, ".")] $variant,)*
            /// A result that COI's headers do not list.
            Unknown(u32),
        }

        impl Status {
            #[cfg(test)]
            pub(crate) const NAMES: &[(&str, Code)] = &[$((stringify!($name), $code)),*];

            fn from_code(code: Code) -> Self {
                match code {
                    $($code => Self::$variant,)*
                    _ => Self::Unknown(code),
                }
            }

            /// The number that COI returned.
            pub fn code(self) -> u32 {
                match self {
                    $(Self::$variant => $code,)*
                    Self::Unknown(code) => code,
                }
            }

            fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                    Self::Unknown(_) => "the result is not one that COI documents",
                }
            }
        }
    };
}

statuses! {
    1 ERROR Error "COI gives no reason",
    2 NOT_INITIALIZED NotInitialized "COI is not set up",
    3 ALREADY_INITIALIZED AlreadyInitialized "COI is set up already",
    4 ALREADY_EXISTS AlreadyExists "the object exists already",
    5 DOES_NOT_EXIST DoesNotExist "there is no such object",
    6 INVALID_POINTER InvalidPointer "a pointer is not valid",
    7 OUT_OF_RANGE OutOfRange "a value is out of range",
    8 NOT_SUPPORTED NotSupported "the request is not supported",
    9 TIME_OUT_REACHED TimedOut "the time ran out",
    10 MEMORY_OVERLAP MemoryOverlap "the two ranges overlap",
    11 ARGUMENT_MISMATCH ArgumentMismatch "the arguments disagree",
    12 SIZE_MISMATCH SizeMismatch "the sizes disagree",
    13 OUT_OF_MEMORY OutOfMemory "memory has run out",
    14 INVALID_HANDLE InvalidHandle "a handle is not valid",
    15 RETRY Retry "the object is busy for now",
    16 RESOURCE_EXHAUSTED ResourceExhausted "a resource has run out",
    17 ALREADY_LOCKED AlreadyLocked "the object is locked already",
    18 NOT_LOCKED NotLocked "the object is not locked",
    19 MISSING_DEPENDENCY MissingDependency "something that it depends on is missing",
    20 UNDEFINED_SYMBOL UndefinedSymbol "a symbol is undefined",
    21 PENDING Pending "the work is not finished",
    22 BINARY_AND_HARDWARE_MISMATCH WrongMachine "the binary is built for another machine",
    23 PROCESS_DIED ProcessDied "the device's process has died",
    24 INVALID_FILE InvalidFile "the file is not valid",
    25 EVENT_CANCELED EventCanceled "the event was cancelled",
    26 VERSION_MISMATCH VersionMismatch "the host's COI and the device's differ in version",
    27 BAD_PORT BadPort "the port cannot be reached",
    28 AUTHENTICATION_FAILURE AuthenticationFailure "the device does not accept this user",
    29 COMM_NOT_INITIALIZED NotConnected "the link to the device is not set up",
    30 INCORRECT_FORMAT IncorrectFormat "the data is in the wrong format",
}

impl Status {
    /// What COI returned, if `error` is its refusal. Results for which the port has an error of
    /// its own, such as a dead or a full device, come as that error instead.
    pub fn of(error: &CoiError) -> Option<Self> {
        match *error {
            CoiError::Refused { code, .. } => Some(Self::from_code(code)),
            _ => None,
        }
    }
}

/// A call of COI that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) function: &'static str,
    pub(crate) status: Status,
}

pub(crate) fn check(function: &'static str, code: Code) -> Result<(), Failure> {
    match code {
        SUCCESS => Ok(()),
        _ => Err(Failure { function, status: Status::from_code(code) }),
    }
}

impl From<Failure> for CoiError {
    fn from(Failure { function, status }: Failure) -> Self {
        Self::Refused { function, code: status.code(), meaning: status.meaning() }
    }
}
