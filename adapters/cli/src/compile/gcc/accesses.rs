//! The check before each access, in the language of GNU's assembler.
//!
//! GCC calls a hook for every access, and nearly every call finds nothing to do. Those calls would take two thirds of a
//! kernel's time. So a macro takes the place of the `call` instruction, and puts the hook's own first test before it.

use offsim_linux::instrumented::test_of_access;

/// Assembly that makes all later code skip each call of a hook whose bytes are neither poisoned nor watched.
///
/// The test is written as numbers, which mean the same in either syntax. It changes only what the call would. A macro
/// cannot use the instruction whose name it has, so this one removes itself for each call, and then comes back.
pub(super) fn inline_checks() -> String {
    let test = test_of_access().iter().map(u8::to_string).collect::<Vec<_>>().join(",");
    let hooks = ["read", "write"].map(|access| {
        [1, 2, 4, 8].map(|len| format!("__tsan_{access}{len}, __tsan_{access}{len}@PLT")).join(", ")
    });
    let hooks = hooks.join(", ");
    format!(
        r"
.macro offsim_test
    .byte {test}
.endm
.macro offsim_replace_call
    .macro call target:vararg
        .irp hook, {hooks}
            .ifc \hook, \target
                offsim_test
                jz .Loffsim_past\@
            .endif
        .endr
        .purgem call
        call \target
        .Loffsim_past\@:
        offsim_replace_call
    .endm
.endm
offsim_replace_call
"
    )
}
