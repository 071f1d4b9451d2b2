//! The executable's constructors: the functions in its `.init_array`, which run before `main`.

use std::ffi::{c_char, c_int};
use std::ops::Range;
use std::ptr::with_exposed_provenance;

use crate::modules::find_map;

const DT_NULL: u64 = 0;
const DT_INIT_ARRAY: u64 = 25;
const DT_INIT_ARRAYSZ: u64 = 27;

/// A list of C strings that ends with a null pointer.
pub type Strings = *const *const c_char;

/// A constructor. glibc passes each the program's `argc`, `argv` and environment.
pub type Constructor = unsafe extern "C" fn(c_int, Strings, Strings);

/// Runs the executable's constructors that come after `current`, as glibc would once that returned.
/// If `current` belongs to a shared library, this does nothing.
///
/// # Safety
/// The caller must be the constructor in the `.init_array` entry `current`, and must pass on its own
/// arguments. It must never return to glibc, which would run the others a second time.
pub unsafe fn run_after(
    current: &'static Constructor,
    count: c_int,
    arguments: Strings,
    environment: Strings,
) {
    let current = std::ptr::from_ref(current).addr() as u64;
    let Some(entries) = init_array().filter(|entries| entries.contains(&current)) else { return };
    for entry in (current..entries.end).step_by(size_of::<Constructor>()).skip(1) {
        // SAFETY: the address is an entry of the executable's `.init_array`, which the loader has
        // filled with constructors.
        let constructor = unsafe { with_exposed_provenance::<Constructor>(entry as usize).read() };
        // SAFETY: these are glibc's own arguments. This constructor has not run yet, and all before
        // it have.
        unsafe { constructor(count, arguments, environment) };
    }
}

/// The addresses of the executable's `.init_array`.
fn init_array() -> Option<Range<u64>> {
    let (base, dynamic) = find_map(|module| Some((module.base(), module.dynamic_section())))?;
    let dynamic = with_exposed_provenance::<[u64; 2]>(dynamic? as usize);
    // SAFETY: the dynamic section stays mapped. It is a list of tags and values, and `take_while`
    // stops at the tag that ends it.
    let entries = (0..).map(|index| unsafe { dynamic.add(index).read() });
    let entries = entries.take_while(|&[tag, _]| tag != DT_NULL);
    let value = |wanted| entries.clone().find_map(|[tag, value]| (tag == wanted).then_some(value));
    let start = base.wrapping_add(value(DT_INIT_ARRAY)?);
    Some(start..start + value(DT_INIT_ARRAYSZ)?)
}
