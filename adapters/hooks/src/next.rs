//! The functions that this library stands in front of.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use offsim_linux::interpose;
use offsim_linux::library::Symbol;

/// Another module's function, to which one of ours passes its calls on. `F` is its pointer's type.
pub(crate) struct Next<F> {
    pub(crate) name: &'static CStr,
    address: AtomicPtr<c_void>,
    of_type: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    /// # Safety
    /// `F` is the type of a pointer to the function `name`.
    pub(crate) const unsafe fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()), of_type: PhantomData }
    }

    /// Looks for the definition that follows this library's, unless one is known. It takes the
    /// loader's lock.
    pub(crate) fn find(&self) {
        if self.address.load(Relaxed).is_null()
            && let Some(symbol) = Symbol::next(self.name)
        {
            self.address.store(symbol.as_ptr(), Relaxed);
        }
    }

    /// Takes the first definition in the process, and gives its module's place in the load order.
    pub(crate) fn find_first(&self) -> Option<usize> {
        let definition = interpose::definition(self.name)?;
        self.address.store(definition.address as *mut c_void, Relaxed);
        Some(definition.module)
    }

    /// # Panics
    /// If no module defines the function, in which case the program could not have called it.
    #[inline]
    pub(crate) fn get(&self) -> F {
        self.find();
        let address = self.address.load(Relaxed);
        assert!(!address.is_null(), "no library defines {:?}", self.name);
        // SAFETY: the address is that of the function `name`, whose type `new` was promised.
        unsafe { std::mem::transmute_copy(&address) }
    }

    /// Does as [`Self::get`] for a function that this library does not define by the same name. Its
    /// module may have been loaded for another library's own use, and so not follow this one.
    #[inline]
    pub(crate) fn get_anywhere(&self) -> F {
        self.find();
        if self.address.load(Relaxed).is_null() {
            self.find_first();
        }
        self.get()
    }
}

/// `name`, which ends with its only zero byte, as a C string.
pub(crate) const fn c_name(name: &str) -> &CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("an identifier has no zero byte"),
    }
}
