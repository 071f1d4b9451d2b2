//! The `interop` directive, and the properties of its objects.
//!
//! The foreign runtime is offsim itself. It has no interface of its own to queue work with, so a
//! `targetsync` object is idle whenever the tasks that a directive depends on are over.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{from_ref, null};

use crate::abi::Ident;
use crate::directive::find_device;
use crate::libomp::{Dependence, Tasks};
use crate::runtime::Device;
use crate::{fatal, source, start};

const TARGETSYNC: c_int = 2;
/// The first number after those that `omp_interop_fr_t` gives to other runtimes.
const RUNTIME_ID: isize = 8;
/// OpenMP's number for a vendor that it does not list.
const UNKNOWN_VENDOR: isize = 0;

/// The name and the type of each property, from -1 downwards.
const PROPERTIES: [(&CStr, &CStr); 9] = [
    (c"fr_id", c"omp_interop_fr_t"),
    (c"fr_name", c"const char *"),
    (c"vendor", c"int"),
    (c"vendor_name", c"const char *"),
    (c"device_num", c"int"),
    (c"platform", c"void *"),
    (c"device", c"void *"),
    (c"device_context", c"void *"),
    (c"targetsync", c"void *"),
];

/// What an `omp_interop_t` points at.
struct Interop {
    device: &'static Device,
    has_targetsync: bool,
}

enum Value {
    Integer(isize),
    Pointer(*const c_void),
    Text(&'static CStr),
}

/// `omp_interop_rc_t`.
#[derive(Clone, Copy)]
#[repr(i32)]
enum Code {
    NoValue = 1,
    Success = 0,
    Empty = -1,
    OutOfRange = -2,
    IsInteger = -3,
    IsPointer = -4,
    IsText = -5,
}

/// The description of each [`Code`] and of `omp_irc_other`, from 1 downwards.
const CODES: [&CStr; 8] = [
    c"the property has no value",
    c"success",
    c"the object is omp_interop_none",
    c"there is no such property",
    c"the property is an integer; use omp_get_interop_int",
    c"the property is a pointer; use omp_get_interop_ptr",
    c"the property is a string; use omp_get_interop_str",
    c"another error",
];

impl Interop {
    fn value(&self, property: c_int) -> Result<Value, Code> {
        Ok(match property {
            -1 => Value::Integer(RUNTIME_ID),
            -2 | -4 => Value::Text(c"offsim"),
            -3 => Value::Integer(UNKNOWN_VENDOR),
            -5 => Value::Integer(self.device.index().cast_signed() as isize),
            -8 | -7 => Value::Pointer(from_ref(self.device).cast()),
            -9 if self.has_targetsync => Value::Pointer(from_ref(self).cast()),
            -9 | -6 => return Err(Code::NoValue),
            _ => return Err(Code::OutOfRange),
        })
    }
}

/// The value of a property if `select` takes its type, or else zero.
fn get<T: Default>(
    object: Option<&Interop>,
    property: c_int,
    code: Option<&mut c_int>,
    select: fn(&Value) -> Option<T>,
) -> T {
    let outcome = object.ok_or(Code::Empty).and_then(|it| it.value(property)).and_then(|value| {
        select(&value).ok_or(match value {
            Value::Integer(_) => Code::IsInteger,
            Value::Pointer(_) => Code::IsPointer,
            Value::Text(_) => Code::IsText,
        })
    });
    if let Some(code) = code {
        *code = *outcome.as_ref().err().unwrap_or(&Code::Success) as c_int;
    }
    outcome.unwrap_or_default()
}

macro_rules! getters {
    ($($name:ident -> $type:ty: $pattern:pat => $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(object: Option<&Interop>, property: c_int, code: Option<&mut c_int>) -> $type {
            get(object, property, code, |value| if let $pattern = *value { Some($value) } else { None })
        }
    )*};
}

getters! {
    omp_get_interop_int -> isize: Value::Integer(number) => number;
    omp_get_interop_ptr -> *const c_void: Value::Pointer(pointer) => pointer;
    omp_get_interop_str -> *const c_char: Value::Text(text) => text.as_ptr();
}

fn described(property: c_int) -> Option<&'static (&'static CStr, &'static CStr)> {
    PROPERTIES.get(usize::try_from(!property).ok()?)
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_name(_: Option<&Interop>, property: c_int) -> *const c_char {
    described(property).map_or(null(), |(name, _)| name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_type_desc(
    object: Option<&Interop>,
    property: c_int,
) -> *const c_char {
    let has_value = object.is_some_and(|object| object.value(property).is_ok());
    described(property).filter(|_| has_value).map_or(null(), |(_, kind)| kind.as_ptr())
}

/// libomp's `omp_get_interop_rc_desc` looks for it under this name.
#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_rec_desc(_: Option<&Interop>, code: c_int) -> *const c_char {
    let position = usize::try_from(1 - i64::from(code)).ok();
    position.and_then(|position| CODES.get(position)).map_or(null(), |text| text.as_ptr())
}

/// An object has no properties besides the standard ones, which are not counted here.
#[unsafe(no_mangle)]
extern "C" fn omp_get_num_interop_properties(_: Option<&Interop>) -> c_int {
    0
}

/// # Safety
/// The list is the compiler's, and has `count` entries.
unsafe fn wait_for(count: i32, dependences: *const Dependence) {
    if let Some(tasks) = Tasks::get().filter(|_| count > 0) {
        // SAFETY: the list is the compiler's, and has the `count` entries that are passed on.
        unsafe { tasks.wait_for(count, dependences) };
    }
}

/// The host has no foreign runtime, so its object is `omp_interop_none`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_init(
    ident: Option<&Ident>,
    _thread: i32,
    object: *mut Option<Box<Interop>>,
    kind: c_int,
    device: i32,
    count: i32,
    dependences: *const Dependence,
) {
    let find = |library| {
        find_device(library, device.into()).unwrap_or_else(|problem| {
            let place = ident.and_then(|it| source::directive_place(it.text()));
            let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
            fatal::abort(&problem.at(format!("in the interop directive{place}")))
        })
    };
    // SAFETY: the compiler passes its list of dependences with that list's length.
    unsafe { wait_for(count, dependences) };
    let (device, has_targetsync) = (start::library().and_then(find), kind == TARGETSYNC);
    // SAFETY: the compiler passes the address of the directive's variable. That may be
    // uninitialised, so it is written without being dropped.
    unsafe { object.write(device.map(|device| Box::new(Interop { device, has_targetsync }))) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_use(
    _: Option<&Ident>,
    _thread: i32,
    _object: *const c_void,
    _device: i32,
    count: i32,
    dependences: *const Dependence,
) {
    // SAFETY: the compiler passes its list of dependences with that list's length.
    unsafe { wait_for(count, dependences) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_destroy(
    _: Option<&Ident>,
    _thread: i32,
    object: &mut Option<Box<Interop>>,
    _device: i32,
    count: i32,
    dependences: *const Dependence,
) {
    // SAFETY: the compiler passes its list of dependences with that list's length.
    unsafe { wait_for(count, dependences) };
    *object = None;
}
