//! Unusual ways into a program: before its `main`, through a shared library, or with any number of
//! arguments.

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

/// Exports the variadic C function `$name`, whose arguments are all integers or pointers. It calls
/// `$body`, an `unsafe extern "C" fn(Arguments)`, with its [`Arguments`](crate::call::Arguments).
/// With `fn` before the name, the function is not exported.
#[macro_export]
macro_rules! variadic {
    ($name:ident => $body:path) => {
        $crate::variadic!(#[unsafe(no_mangle)] fn $name => $body);
    };
    ($(#[$attribute:meta])* fn $name:ident => $body:path) => {
        const _: unsafe extern "C" fn($crate::call::Arguments) = $body;

        #[unsafe(naked)]
        $(#[$attribute])*
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "push r9",
                "push r8",
                "push rcx",
                "push rdx",
                "push rsi",
                "push rdi",
                "mov rdi, rsp",
                "xor esi, esi",
                // This aligns the stack for the call.
                "push rax",
                ".cfi_adjust_cfa_offset 56",
                "call {body}",
                "add rsp, 56",
                ".cfi_adjust_cfa_offset -56",
                "ret",
                ".cfi_endproc",
                body = sym $body,
            )
        }
    };
}
