//! Looking at a call's arguments before the call goes on to its function, whatever its prototype.

use std::arch::naked_asm;

/// A call that is on its way, as [`detour`] lays it out on the stack.
#[repr(C)]
pub(super) struct Call {
    /// The first six arguments that are integers or pointers.
    pub(super) arguments: [u64; 6],
    /// The floating-point arguments, and a word that aligns the stack.
    saved: [u64; 17],
    /// The return address.
    pub(super) caller: u64,
}

impl Call {
    /// The first words of the arguments that are on the stack.
    ///
    /// # Safety
    /// The call has so many.
    pub(super) unsafe fn on_stack<const N: usize>(&self) -> [u64; N] {
        let after = std::ptr::from_ref(self).addr() + size_of::<Self>();
        // SAFETY: they follow the return address, in a frame that was not made by Rust.
        unsafe { std::ptr::with_exposed_provenance::<[u64; N]>(after).read() }
    }
}

/// Calls the `extern "C" fn(&Call) -> *const ()` in `r11`. Then it jumps to the function which that
/// returns, with the arguments and the return address that it was itself given.
#[unsafe(naked)]
pub(super) extern "C" fn detour() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, {len}",
        ".cfi_adjust_cfa_offset {len}",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups [rsp + 48 + 16 * \\n], xmm\\n; .endr",
        "mov rdi, rsp",
        "call r11",
        "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]",
        "mov rcx, [rsp + 24]; mov r8, [rsp + 32]; mov r9, [rsp + 40]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups xmm\\n, [rsp + 48 + 16 * \\n]; .endr",
        "add rsp, {len}",
        ".cfi_adjust_cfa_offset -{len}",
        "jmp rax",
        ".cfi_endproc",
        len = const std::mem::offset_of!(Call, caller),
    )
}

/// Exports a function by the name `$name`. It evaluates `$target`, which may look at `$call`, and
/// passes the call on to the resulting address.
macro_rules! detoured {
    ($name:expr, |$call:ident| $target:expr) => {
        const _: () = {
            extern "C" fn look($call: &$crate::gcc::call::Call) -> *const () {
                $target
            }

            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            extern "C" fn entry() {
                std::arch::naked_asm!(
                    "lea r11, [rip + {}]",
                    "jmp {}",
                    sym look,
                    sym $crate::gcc::call::detour,
                )
            }
        };
    };
}

/// Stands in for the function `$name`. It evaluates `$look`, which may use `$call`, and then passes
/// the call on to that function.
macro_rules! stand_in {
    ($name:expr, |$call:ident| $look:expr) => {
        $crate::gcc::call::detoured!(concat!("offsim_gcc_", $name), |$call| {
            use $crate::next::{Next, c_name};
            const NAME: &std::ffi::CStr = c_name(concat!($name, "\0"));
            // SAFETY: the function is only jumped to, so its type does not matter.
            static FUNCTION: Next<extern "C" fn()> = unsafe { Next::new(NAME) };
            $look;
            FUNCTION.get_anywhere() as *const ()
        });
    };
}

pub(super) use {detoured, stand_in};
