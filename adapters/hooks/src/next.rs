//! Standing in front of another library's functions.

/// The function `$name`, with these parameters, that would have been called without this library.
macro_rules! next {
    ($name:ident: $type:ty) => {{
        use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        static FOUND: AtomicPtr<std::ffi::c_void> = AtomicPtr::new(std::ptr::null_mut());
        if FOUND.load(Relaxed).is_null() {
            let name = concat!(stringify!($name), "\0").as_ptr().cast();
            FOUND.store(libc::dlsym(libc::RTLD_NEXT, name), Relaxed);
        }
        std::mem::transmute::<*mut std::ffi::c_void, $type>(FOUND.load(Relaxed))
    }};
}

pub(crate) use next;
