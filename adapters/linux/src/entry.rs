//! Unusual ways into a program: before its `main`, or through a shared library.

/// Gives a shared library an entry point that calls `$main`, an `extern "C" fn() -> c_int`. The
/// library can then be run as a program, so that there is no second file to install.
///
/// A shared library gets no start-up code, so this is the little that the System V ABI asks for:
/// `__libc_start_main(main, argc, argv, NULL, NULL, the loader's finaliser, the stack's end)`.
#[macro_export]
macro_rules! library_main {
    ($main:path) => {
        std::arch::global_asm!(
            ".globl _start",
            ".hidden _start",
            "_start:",
            ".cfi_startproc",
            ".cfi_undefined rip",
            "xor ebp, ebp",
            "lea rdi, [rip + {main}]",
            "mov r9, rdx",
            "pop rsi",
            "mov rdx, rsp",
            "xor ecx, ecx",
            "xor r8d, r8d",
            "and rsp, -16",
            "push rax",
            "push rsp",
            "call qword ptr [rip + __libc_start_main@GOTPCREL]",
            "ud2",
            ".cfi_endproc",
            main = sym $main,
        );
    };
}

/// Has the loader call `$function`, an `extern "C" fn()`, before the `main` of the executable that
/// expands this.
#[macro_export]
macro_rules! before_main {
    ($function:path) => {
        const _: () = {
            #[used]
            // SAFETY: the loader calls each pointer in this section as a C function, and the
            // arguments that it passes are ignored.
            #[unsafe(link_section = ".init_array")]
            static CONSTRUCTOR: extern "C" fn() = $function;
        };
    };
}
