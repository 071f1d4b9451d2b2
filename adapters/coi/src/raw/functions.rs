//! The functions of the two libraries, found by versioned symbol.

#![allow(non_snake_case, reason = "the functions keep their C names")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;

use offsim_linux::library::{Library as SharedObject, Symbol};

use super::{
    Array, Buffer, Callback, Code, Engine, EngineInfo, Event, Function, Library, Mapping, Mask,
    Pipeline, Process,
};

/// Why one of COI's libraries cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The dynamic loader cannot load it, for this reason.
    #[error("cannot load COI: {0}")]
    NotLoaded(String),
    /// It lacks a function that is needed.
    #[error("{} has no {function} of version {version}", library.display())]
    MissingFunction {
        /// The library's file.
        library: PathBuf,
        /// The function's name.
        function: &'static str,
        /// The symbol's version.
        version: &'static str,
    },
}

fn find(library: &SharedObject, function: &str, version: &str) -> Option<Symbol> {
    let text = format!("{function}\0{version}\0");
    let part = |at| CStr::from_bytes_until_nul(&text.as_bytes()[at..]).ok();
    library.versioned_symbol(part(0)?, part(function.len() + 1)?)
}

/// Defines a table of functions that return a [`Code`].
macro_rules! table {
    (
        $(#[$doc:meta])* $table:ident
        required { $($name:ident @ $version:literal ($($type:ty),*);)* }
        optional { $($extra:ident ($($extra_type:ty),*);)* }
    ) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub(crate) struct $table {
            $(pub(crate) $name: unsafe extern "C" fn($($type),*) -> Code,)*
            $(pub(crate) $extra: Option<unsafe extern "C" fn($($extra_type),*) -> Code>,)*
            /// Keeps the functions loaded.
            #[allow(dead_code, reason = "a table may only need it to live")]
            pub(crate) library: SharedObject,
        }

        impl $table {
            /// Each function's name, and the sizes of its parameters.
            #[cfg(test)]
            pub(super) const SIGNATURES: &[(&str, &[usize])] = &[
                $((stringify!($name), &[$(size_of::<$type>()),*]),)*
                $((stringify!($extra), &[$(size_of::<$extra_type>()),*]),)*
            ];

            /// # Safety
            /// Each of this table's symbols that `library` has is COI's function of that name.
            pub(crate) unsafe fn new(library: SharedObject) -> Result<Self, LoadError> {
                let require = |function, version| {
                    find(&library, function, version).ok_or_else(|| {
                        LoadError::MissingFunction { library: library.path(), function, version }
                    })
                };
                // SAFETY: each field has the type that COI's headers give its function, and the
                // table keeps the library loaded.
                unsafe {
                    Ok(Self {
                        $($name: require(stringify!($name), $version)?.function(),)*
                        $($extra: find(&library, stringify!($extra), "COI_1.0")
                            .map(|symbol| symbol.function()),)*
                        library,
                    })
                }
            }
        }
    };
}

type Text = *const c_char;
type In = *const c_void;
type Out = *mut c_void;
type After = *const Event;
type Done = *mut Event;

table! {
    /// What offsim uses of `libcoi_host`.
    HostFunctions
    required {
        COIEngineGetCount @ "COI_1.0" (u32, *mut u32);
        COIEngineGetHandle @ "COI_1.0" (u32, u32, *mut Engine);
        COIEngineGetInfo @ "COI_1.0" (Engine, u32, *mut EngineInfo);
        COIProcessCreateFromMemory @ "COI_1.0" (
            Engine, Text, In, u64, c_int, *const Text, u8, *const Text, u8, Text, u64, Text, Text,
            u64, *mut Process
        );
        COIProcessDestroy @ "COI_1.0" (Process, i32, u8, *mut i8, *mut u32);
        COIProcessGetFunctionHandles @ "COI_1.0" (Process, u32, *const Text, *mut Function);
        COIProcessLoadLibraryFromMemory @ "COI_2.0" (
            Process, In, u64, Text, Text, Text, u64, u32, *mut Library
        );
        COIProcessUnloadLibrary @ "COI_1.0" (Process, Library);
        COIPipelineCreate @ "COI_1.0" (Process, *mut Mask, u32, *mut Pipeline);
        COIPipelineDestroy @ "COI_1.0" (Pipeline);
        COIPipelineRunFunction @ "COI_1.0" (
            Pipeline, Function, u32, *const Buffer, *const u32, u32, After, In, u16, Out, u16, Done
        );
        COIBufferCreate @ "COI_1.0" (u64, u32, u32, In, u32, *const Process, *mut Buffer);
        COIBufferCreateFromMemory @ "COI_1.0" (
            u64, u32, u32, Out, u32, *const Process, *mut Buffer
        );
        COIBufferDestroy @ "COI_1.0" (Buffer);
        COIBufferGetSinkAddress @ "COI_1.0" (Buffer, *mut u64);
        COIBufferSetState @ "COI_1.0" (Buffer, Process, u32, u32, u32, After, Done);
        COIBufferMap @ "COI_1.0" (Buffer, u64, u64, u32, u32, After, Done, *mut Mapping, *mut Out);
        COIBufferUnmap @ "COI_1.0" (Mapping, u32, After, Done);
        COIBufferWrite @ "COI_1.0" (Buffer, u64, In, u64, u32, u32, After, Done);
        COIBufferRead @ "COI_1.0" (Buffer, u64, Out, u64, u32, u32, After, Done);
        COIBufferCopy @ "COI_1.0" (Buffer, Buffer, u64, u64, u64, u32, u32, After, Done);
        COIEventWait @ "COI_1.0" (u16, After, i32, u8, *mut u32, *mut u32);
    }
    optional {
        COIBufferWriteMultiD(Buffer, Process, u64, *mut Array, *mut Array, u32, u32, After, Done);
        COIBufferReadMultiD(Buffer, u64, *mut Array, *mut Array, u32, u32, After, Done);
        COIEventRegisterCallback(Event, Callback, In, u64);
    }
}

table! {
    /// What offsim uses of `libcoi_device`.
    DeviceFunctions
    required {
        COIPipelineStartExecutingRunFunctions @ "COI_1.0" ();
        COIProcessWaitForShutdown @ "COI_1.0" ();
        COIBufferAddRef @ "COI_1.0" (Out);
        COIBufferReleaseRef @ "COI_1.0" (Out);
    }
    optional {
        COIProcessProxyFlush();
    }
}
