//! Calls of C functions whose number of arguments is known only at run time.

use offsim_domain::{Address, DeviceAddr};

/// The System V convention passes this many integers in registers, and the rest on the stack.
const IN_REGISTERS: usize = 6;

/// The arguments of a function that [`variadic!`](crate::variadic) has defined.
#[derive(Debug)]
#[repr(C)]
pub struct Arguments {
    /// The saved registers. The return address follows them, and then the caller's other arguments.
    words: *const u64,
    taken: usize,
}

impl Arguments {
    /// The next argument. If its type is narrower, only the low bits have a meaning.
    ///
    /// # Safety
    /// The function has not returned, and its caller has passed that many arguments.
    #[inline]
    pub unsafe fn take(&mut self) -> u64 {
        let index = self.taken + usize::from(self.taken >= IN_REGISTERS);
        self.taken += 1;
        // SAFETY: that argument is at this index, in the function's frame or in its caller's.
        unsafe { self.words.add(index).read() }
    }
}

/// Calls `function` with any number of integer arguments, which are in native byte order.
///
/// # Safety
/// `function` is the address of a C function in this process that is sound to call with these
/// arguments.
#[inline]
pub unsafe fn call_with_words(function: DeviceAddr, arguments: &[[u8; 8]]) {
    let (first, rest) = arguments.split_at(arguments.len().min(IN_REGISTERS));
    let mut registers = [[0; 8]; IN_REGISTERS];
    registers[..first.len()].copy_from_slice(first);
    // SAFETY: `rest` has `rest.len()` words. The function gets just the arguments for which the
    // caller knows it to be sound, and ignores the registers that it has no parameters for.
    unsafe { trampoline(function.get(), &registers, rest.as_ptr(), rest.len()) };
}

/// The unwind directives let a debugger, and a crashing kernel's backtrace, see past this frame.
///
/// # Safety
/// `stacked` points at `stacked_count` words, and `function` is sound to call with `registers` and
/// then those.
#[unsafe(naked)]
unsafe extern "C" fn trampoline(
    function: u64,
    registers: &[[u8; 8]; IN_REGISTERS],
    stacked: *const [u8; 8],
    stacked_count: usize,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        // The stack must be a multiple of 16 at the call, so an odd count needs a word of padding.
        "test cl, 1",
        "jz 2f",
        "push rax",
        "2:",
        "jrcxz 3f",
        "dec rcx",
        "push qword ptr [rdx + 8 * rcx]",
        "jmp 2b",
        "3:",
        "mov r11, rdi",
        "mov rax, rsi",
        "mov rdi, [rax]",
        "mov rsi, [rax + 8]",
        "mov rdx, [rax + 16]",
        "mov rcx, [rax + 24]",
        "mov r8, [rax + 32]",
        "mov r9, [rax + 40]",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
