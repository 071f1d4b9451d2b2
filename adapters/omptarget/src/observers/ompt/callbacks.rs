//! The C types of OMPT's device callbacks, and how libomp hands them over.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use crate::libomp;

/// `ompt_data_t *`.
pub(super) type Data = *mut u64;
pub(super) type Pointer = *const c_void;
/// `ompt_function_lookup_t`.
pub(super) type Lookup = unsafe extern "C" fn(*const c_char) -> Pointer;

/// `ompt_start_tool_result_t`.
#[repr(C)]
pub(crate) struct StartTool {
    pub(super) initialize: Option<unsafe extern "C" fn(Lookup, c_int, Data) -> c_int>,
    pub(super) finalize: Option<unsafe extern "C" fn(Data)>,
    data: u64,
}

/// What the tool has registered. The parameters are those of the OpenMP specification.
#[allow(clippy::type_complexity, reason = "each type is used once")]
pub(super) struct Callbacks {
    pub(super) lookup: Lookup,
    pub(super) task_data: Option<unsafe extern "C" fn() -> Data>,
    pub(super) target_task_data: Option<unsafe extern "C" fn() -> Data>,
    pub(super) initialize:
        Option<unsafe extern "C" fn(c_int, *const c_char, Pointer, Lookup, *const c_char)>,
    pub(super) finalize: Option<unsafe extern "C" fn(c_int)>,
    pub(super) load: Option<
        unsafe extern "C" fn(c_int, *const c_char, i64, Pointer, usize, Pointer, Pointer, u64),
    >,
    pub(super) unload: Option<unsafe extern "C" fn(c_int, u64)>,
    pub(super) target: Option<unsafe extern "C" fn(c_int, c_int, c_int, Data, u64, Pointer)>,
    pub(super) target_emi:
        Option<unsafe extern "C" fn(c_int, c_int, c_int, Data, Data, Data, Pointer)>,
    pub(super) data_op:
        Option<unsafe extern "C" fn(u64, u64, c_int, u64, c_int, u64, c_int, u64, Pointer)>,
    pub(super) data_op_emi: Option<
        unsafe extern "C" fn(c_int, Data, Data, Data, c_int, u64, c_int, u64, c_int, u64, Pointer),
    >,
    pub(super) submit: Option<unsafe extern "C" fn(u64, u64, c_uint)>,
    pub(super) submit_emi: Option<unsafe extern "C" fn(c_int, Data, Data, c_uint)>,
}

impl Callbacks {
    /// The callbacks, if the program has a tool. libomp calls `finalize` before it unloads that.
    pub(super) fn find(finalize: unsafe extern "C" fn(Data)) -> Option<Self> {
        static LOOKUP: OnceLock<Lookup> = OnceLock::new();
        static THIS_LIBRARY: OnceLock<StartTool> = OnceLock::new();
        extern "C" fn initialize(lookup: Lookup, _: c_int, _: Data) -> c_int {
            LOOKUP.get_or_init(|| lookup);
            0
        }
        let this_library = THIS_LIBRARY.get_or_init(|| StartTool {
            initialize: Some(initialize),
            finalize: Some(finalize),
            data: 0,
        });
        // SAFETY: `connect` and each field have the signatures that libomp and the OpenMP
        // specification declare, and `lookup` is the function that libomp has just passed.
        unsafe {
            let connect: unsafe extern "C" fn(&'static StartTool) =
                libomp::function(c"ompt_libomp_connect")?;
            connect(this_library);
            let lookup = *LOOKUP.get()?;
            Some(Self {
                lookup,
                task_data: find(lookup, c"ompt_get_task_data"),
                target_task_data: find(lookup, c"ompt_get_target_task_data"),
                initialize: find(lookup, c"ompt_callback_device_initialize"),
                finalize: find(lookup, c"ompt_callback_device_finalize"),
                load: find(lookup, c"ompt_callback_device_load"),
                unload: find(lookup, c"ompt_callback_device_unload"),
                target: find(lookup, c"ompt_callback_target"),
                target_emi: find(lookup, c"ompt_callback_target_emi"),
                data_op: find(lookup, c"ompt_callback_target_data_op"),
                data_op_emi: find(lookup, c"ompt_callback_target_data_op_emi"),
                submit: find(lookup, c"ompt_callback_target_submit"),
                submit_emi: find(lookup, c"ompt_callback_target_submit_emi"),
            })
        }
    }
}

/// # Safety
/// `lookup` is libomp's, and `F` is the type of a pointer to the function `name`.
unsafe fn find<F: Copy>(lookup: Lookup, name: &CStr) -> Option<F> {
    // SAFETY: libomp's `lookup` takes any name, and an optional function pointer has the layout of
    // the pointer that it returns.
    unsafe { std::mem::transmute_copy(&lookup(name.as_ptr())) }
}
