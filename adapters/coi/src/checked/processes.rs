//! Engines, processes and libraries.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null;
use std::time::Duration;

use zerocopy::FromZeros;

use super::{Failure, HostApi};
use crate::raw::{self, Engine, EngineInfo, Function, Library, Process};

/// What a process starts from.
#[derive(Debug, Default)]
pub(crate) struct Launch<'a> {
    pub(crate) image: &'a [u8],
    pub(crate) arguments: &'a [CString],
    /// The whole environment, as `NAME=value`.
    pub(crate) environment: &'a [CString],
    pub(crate) shows_output: bool,
    /// Where the host has the libraries that the image needs. By default COI chooses.
    pub(crate) library_path: Option<&'a CStr>,
}

impl HostApi {
    pub(crate) fn engine_count(&self) -> Result<u32, Failure> {
        let mut count = 0;
        // SAFETY: the only pointer is to a local, in which the call stores the count.
        unsafe { call!(self.0, COIEngineGetCount(raw::ANY_CARD, &raw mut count)) }?;
        Ok(count.min(raw::MAX_ENGINES))
    }

    fn engine(&self, index: u32) -> Result<Engine, Failure> {
        let mut engine = Engine::default();
        // SAFETY: COI checks the index, and the only pointer is to a local.
        unsafe { call!(self.0, COIEngineGetHandle(raw::ANY_CARD, index, &raw mut engine)) }?;
        Ok(engine)
    }

    pub(crate) fn engine_info(&self, index: u32) -> Result<EngineInfo, Failure> {
        let (engine, mut info) = (self.engine(index)?, EngineInfo::new_zeroed());
        let size = size_of::<EngineInfo>() as u32;
        // SAFETY: COI has just given this engine's handle, and `info` is a local of `size` bytes.
        unsafe { call!(self.0, COIEngineGetInfo(engine, size, &raw mut info)) }?;
        Ok(info)
    }

    pub(crate) fn create_process(
        &self,
        index: u32,
        launch: &Launch<'_>,
    ) -> Result<Process, Failure> {
        let Launch { image, arguments, environment, shows_output, library_path } = *launch;
        let (argv, envp) = (terminated(arguments), terminated(environment));
        let (engine, mut process) = (self.engine(index)?, Process::default());
        // SAFETY: COI has just given this engine's handle, and every pointer is null or borrowed
        // for the call.
        unsafe {
            call!(
                self.0,
                COIProcessCreateFromMemory(
                    engine,
                    c"offsim-device".as_ptr(),
                    image.as_ptr().cast(),
                    image.len() as u64,
                    arguments.len().try_into().unwrap_or(-1),
                    super::first_of(&argv),
                    0,
                    super::first_of(&envp),
                    shows_output.into(),
                    null(),
                    0,
                    library_path.map_or(null(), CStr::as_ptr),
                    null(),
                    0,
                    &raw mut process,
                )
            )
        }?;
        Ok(process)
    }

    /// Ends a process, by force once `time_limit` has passed. With no limit, the process has
    /// ended already.
    ///
    /// # Safety
    /// The handle is live. Neither it nor the process's pipelines are used afterwards.
    pub(crate) unsafe fn destroy_process(
        &self,
        process: Process,
        time_limit: Option<Duration>,
    ) -> Result<(), Failure> {
        let timeout = time_limit
            .map_or(-1, |time_limit| time_limit.as_millis().try_into().unwrap_or(i32::MAX));
        let (force, mut status, mut signal) = (time_limit.is_some().into(), 0, 0);
        // SAFETY: the handle is live and is not used again, and both results go to locals.
        unsafe {
            call!(
                self.0,
                COIProcessDestroy(process, timeout, force, &raw mut status, &raw mut signal)
            )
        }
    }

    /// # Safety
    /// The handle is live, and this is the process's first lookup.
    pub(crate) unsafe fn function(
        &self,
        process: Process,
        name: &CStr,
    ) -> Result<Function, Failure> {
        let (name, mut function) = (name.as_ptr(), Function::default());
        // SAFETY: the process is live, and the list of one name and the place for one handle are
        // locals.
        unsafe {
            call!(
                self.0,
                COIProcessGetFunctionHandles(process, 1, &raw const name, &raw mut function)
            )
        }?;
        Ok(function)
    }

    /// # Safety
    /// The handle is live.
    pub(crate) unsafe fn load_library(
        &self,
        process: Process,
        image: &[u8],
        name: &CStr,
        library_path: Option<&CStr>,
        is_global: bool,
    ) -> Result<Library, Failure> {
        let mut library = Library::default();
        // SAFETY: the process is live, and every pointer is null or borrowed for the call.
        unsafe {
            call!(
                self.0,
                COIProcessLoadLibraryFromMemory(
                    process,
                    image.as_ptr().cast(),
                    image.len() as u64,
                    name.as_ptr(),
                    library_path.map_or(null(), CStr::as_ptr),
                    null(),
                    0,
                    raw::LOAD_NOW | if is_global { raw::LOAD_GLOBAL } else { 0 },
                    &raw mut library,
                )
            )
        }?;
        Ok(library)
    }

    /// # Safety
    /// The handles are live, and the library's is not used afterwards.
    pub(crate) unsafe fn unload_library(
        &self,
        process: Process,
        library: Library,
    ) -> Result<(), Failure> {
        // SAFETY: both handles are live, and the caller does not use the library's again.
        unsafe { call!(self.0, COIProcessUnloadLibrary(process, library)) }
    }
}

/// A list that ends with a null pointer, unless it is empty.
fn terminated(strings: &[CString]) -> Vec<*const c_char> {
    let end = (!strings.is_empty()).then_some(null());
    strings.iter().map(|text| text.as_ptr()).chain(end).collect()
}
