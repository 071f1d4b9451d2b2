//! Shared libraries in a process.

use std::ffi::CString;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::plan::Way;
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};
use offsim_ports::CoiError;

use super::call::Request;
use super::process::Link;
use super::session::check_listed;
use crate::checked::Status;
use crate::raw;
use crate::wire::Operation;

/// A shared library that is loaded in a process.
#[derive(Debug)]
pub struct Library {
    /// The number by which the sink knows it.
    number: u64,
    /// COI's handle, unless the sink has loaded the library itself.
    handle: Option<raw::Library>,
}

impl Link {
    pub(super) fn load_library(&self, image: &[u8]) -> Result<Library, CoiError> {
        if image.is_empty() {
            return Err(CoiError::BadImage("it is empty".to_owned()));
        }
        if self.emulation.is_some() { self.load_by_sink(image) } else { self.load_by_coi(image) }
    }

    /// The emulator's own loader is avoided: with it, a bad image ends the sink, and all images
    /// share their symbols.
    fn load_by_sink(&self, image: &[u8]) -> Result<Library, CoiError> {
        let len = ByteLen::of(image);
        let answer = self.with_staging_buffer(len, |staging| {
            // SAFETY: the staging buffer has the size of the image, which is borrowed and not
            // empty.
            unsafe { self.copy_staged(Way::ToDevice, &Span::of(image).into(), staging) }?;
            let scope = [self.shares_symbols.into()];
            self.ask(Request::new(Operation::LoadLibrary, len.get(), &scope).with_buffer(staging))
        })?;
        Ok(Library { number: answer.map_err(CoiError::BadImage)?, handle: None })
    }

    /// Intel's loader also sends the libraries that the image needs.
    fn load_by_coi(&self, image: &[u8]) -> Result<Library, CoiError> {
        // COI takes two images of one name for the same library.
        static LOADS: AtomicU64 = AtomicU64::new(0);
        let name = CString::new(format!("offsim-image-{}.so", LOADS.fetch_add(1, Relaxed)));
        let name = name.expect("the name has no zero byte");
        let handle = self.with_session(|session| {
            let (path, is_global) = (self.library_path.as_deref(), self.shares_symbols);
            // SAFETY: a session exists only until its process is destroyed, so that handle is live.
            let handle = unsafe {
                session.api.load_library(session.process, image, &name, path, is_global)
            }?;
            session.libraries.insert(handle);
            Ok(handle)
        });
        let handle = handle.map_err(|error| match Status::of(&error) {
            Some(
                Status::InvalidFile
                | Status::MissingDependency
                | Status::UndefinedSymbol
                | Status::WrongMachine,
            ) => CoiError::BadImage(error.to_string()),
            _ => error,
        })?;
        let adopt = Request::new(Operation::AdoptLibrary, 0, name.as_bytes());
        let number = self.order(adopt, "find an image on the device");
        // The first failure is the one to report.
        let number = number.inspect_err(|_| _ = self.unload_by_coi(handle))?;
        Ok(Library { number, handle: Some(handle) })
    }

    pub(super) fn find_symbol(
        &self,
        library: &Library,
        name: &[u8],
    ) -> Result<DeviceAddr, CoiError> {
        match self.ask(Request::new(Operation::FindSymbol, library.number, name))? {
            Ok(address @ 1..) => Ok(DeviceAddr::new(address)),
            _ => Err(CoiError::NoSuchSymbol(String::from_utf8_lossy(name).into_owned())),
        }
    }

    pub(super) fn unload_library(&self, library: &Library) -> Result<(), CoiError> {
        self.order(Request::new(Operation::CloseLibrary, library.number, &[]), "unload an image")?;
        library.handle.map_or(Ok(()), |handle| self.unload_by_coi(handle))
    }

    fn unload_by_coi(&self, handle: raw::Library) -> Result<(), CoiError> {
        self.with_session(|session| {
            check_listed(session.libraries.remove(&handle), "COIProcessUnloadLibrary")?;
            // SAFETY: the process is live, and the library was listed until now and is not any
            // more.
            Ok(unsafe { session.api.unload_library(session.process, handle) }?)
        })
    }
}
