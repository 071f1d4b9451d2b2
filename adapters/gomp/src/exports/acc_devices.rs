//! OpenACC's routines that choose a device, start and stop it, and ask about it.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null;

use offsim_openmp_shared::identity;
use offsim_openmp_shared::problem::Problem;

use super::acc_memory::required;
use super::acc_queues::routines;
use crate::current_device::device_type::{HOST, NONE, NOT_HOST};
use crate::current_device::{Choice, device_count, own_type};
use crate::library::{abort, library};

/// The current choice, with this type of device. It is fatal if there is no such device.
fn of_type(device_type: c_int) -> Choice {
    Choice::get().with_type(device_type).unwrap_or_else(|| {
        let problem = Problem::new(format_args!("there is no device of the type {device_type}"));
        abort(&problem.help("the devices are `acc_device_nvidia`, or with ACC_DEVICE_TYPE=radeon, `acc_device_radeon`"))
    })
}

/// The device with this number and type. A negative number means the default one.
fn numbered(number: c_int, device_type: c_int) -> Choice {
    let choice = if device_type == NONE { Choice::get() } else { of_type(device_type) };
    let number = number.try_into().unwrap_or_else(|_| Choice::initial().number);
    let count = if choice.is_host { 1 } else { device_count() };
    if number >= count {
        abort(&Problem::new(format_args!(
            "there is no device {number}: the number of devices is {count}"
        )));
    }
    Choice { number, ..choice }
}

routines! {
    fn acc_get_num_devices(device_type) -> u32 {
        let choice = Choice::get().with_type(device_type);
        choice.map_or(0, |choice| if choice.is_host { 1 } else { device_count() })
    }

    fn acc_get_device_type() -> c_int {
        if identity::get().is_none() && Choice::get().is_host { HOST } else { own_type() }
    }

    fn acc_set_device_type(device_type) {
        of_type(device_type).set();
    }

    fn acc_get_device_num(device_type) -> u32 {
        let choice = of_type(device_type);
        if choice.is_host { 0 } else { choice.number }
    }

    fn acc_set_device_num(number, device_type) {
        numbered(number, device_type).set();
    }

    fn acc_init(device_type) {
        let choice = of_type(device_type);
        choice.set();
        choice.device();
    }

    fn acc_shutdown(device_type) {
        let Some(library) = library().filter(|_| !of_type(device_type).is_host) else { return };
        for device in library.runtime.platform().started() {
            required("acc_shutdown", || {
                library.wait(device, None, None)?;
                device.discard_data()
            });
        }
    }

    fn acc_on_device(device_type) -> c_int {
        let types = if identity::get().is_some() { [NOT_HOST, own_type()] } else { [HOST, NONE] };
        types.contains(&device_type).into()
    }
}

#[unsafe(no_mangle)]
extern "C" fn acc_get_property_h_(number: c_int, device_type: c_int, property: c_int) -> u64 {
    acc_get_property(number, device_type, property)
}

#[unsafe(no_mangle)]
extern "C" fn acc_get_property(number: c_int, device_type: c_int, property: c_int) -> u64 {
    const MEMORY: c_int = 1;
    const FREE_MEMORY: c_int = 2;
    let Some((_, device)) = numbered(number, device_type).device() else { return 0 };
    required("acc_get_property", || {
        let memory = device.info()?.memory.get();
        let mapped = device.mappings()?.into_iter().map(|(entry, _)| entry.host.len());
        let allocated = device.allocations()?.into_iter().map(offsim_domain::Span::len);
        Ok(match property {
            MEMORY => memory,
            FREE_MEMORY => {
                mapped.chain(allocated).fold(memory, |free, len| free.saturating_sub(len.get()))
            }
            _ => 0,
        })
    })
}

fn text_property(choice: Choice, property: c_int) -> Option<&'static CStr> {
    const NAME: c_int = 0x1_0001;
    const VENDOR: c_int = 0x1_0002;
    const DRIVER: c_int = 0x1_0003;
    match property {
        // The host is as GCC's library describes it.
        NAME if choice.is_host => Some(c"GOMP"),
        VENDOR if choice.is_host => Some(c"GNU"),
        DRIVER if choice.is_host => Some(c"1.0"),
        NAME => Some(c"offsim device"),
        VENDOR | DRIVER => Some(c"offsim"),
        _ => None,
    }
}

#[unsafe(no_mangle)]
extern "C" fn acc_get_property_string(
    number: c_int,
    device_type: c_int,
    property: c_int,
) -> *const c_char {
    text_property(numbered(number, device_type), property).map_or(null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn acc_get_property_string_h_(
    number: c_int,
    device_type: c_int,
    property: c_int,
    string: *mut u8,
    len: usize,
) {
    let text = text_property(numbered(number, device_type), property).unwrap_or_default();
    for (at, byte) in (0..len).zip(text.to_bytes().iter().chain(std::iter::repeat(&b' '))) {
        // SAFETY: gfortran passes a string of `len` characters.
        unsafe { string.add(at).write(*byte) };
    }
}
