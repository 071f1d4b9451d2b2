//! Shared libraries on the devices.

use offsim_domain::{ByteLen, HostAddr, Span};
use offsim_runtime_host::{Error as RuntimeError, Image, ImageId, Symbol, SymbolKind};

use super::Host;
use crate::Error;

/// A shared library that every device loads before its next offload. Dropping it unloads it.
#[derive(Debug)]
#[must_use]
pub struct Library<'a> {
    host: Host<'a>,
    id: ImageId,
}

impl<'a> Host<'a> {
    /// Adds the shared library whose bytes are `image`. Each of `statics` pairs the name of one of
    /// its exported variables with the host's bytes that the variable is the device's copy of. A
    /// library adds no entries or functions. A library that cannot be loaded fails every offload
    /// until it is dropped.
    ///
    /// # Safety
    /// The library must be sound to load, and its variables must have the sizes of the host's. None
    /// of its code may be running when the result is dropped.
    pub unsafe fn load_library(
        self,
        image: &'static [u8],
        statics: &[(&'static str, *mut [u8])],
    ) -> Result<Library<'a>, Error> {
        let symbols = statics.iter().map(|&(name, bytes)| {
            let span = Span::new(HostAddr::of(bytes), ByteLen::new(bytes.len() as u64))?;
            Ok(Symbol::new(name, SymbolKind::Variable(span)))
        });
        let symbols = symbols.collect::<Result<_, RuntimeError>>()?;
        // SAFETY: our caller has promised that the library is sound to load, and that each of these
        // symbols is a variable of the size that it is given here.
        let id = self.inner().register_image(unsafe { Image::new(Ok(image), symbols) });
        Ok(Library { host: self, id })
    }
}

impl Drop for Library<'_> {
    fn drop(&mut self) {
        self.host.inner().unregister_image(self.id);
    }
}
