//! The check before each access, in the language of GNU's assembler.
//!
//! GCC calls a hook for every access, and nearly every call finds nothing to do. Those calls would take two thirds of a
//! kernel's time. So a macro takes the place of the `call` instruction, and puts the hook's own first test before it.

use std::mem::offset_of;

use offsim_linux::asan::SHADOW;
use offsim_linux::mailbox::Mailbox;

/// Assembly that makes all later code skip each call of a hook whose bytes are neither poisoned nor watched.
///
/// The test is written as numbers, which mean the same in either syntax. It changes only what the call would. A macro
/// cannot use the instruction whose name it has, so this one removes itself for each call, and then comes back.
pub(super) fn inline_checks() -> String {
    let (shadow, watched) = (SHADOW.start, Mailbox::ADDRESS + offset_of!(Mailbox, watched) as u64);
    let hooks = ["read", "write"].map(|access| {
        [1, 2, 4, 8].map(|len| format!("__tsan_{access}{len}, __tsan_{access}{len}@PLT")).join(", ")
    });
    let hooks = hooks.join(", ");
    format!(
        r"
.macro offsim_test
    .byte 0x48, 0x89, 0xF8  # mov rax, rdi
    .byte 0x48, 0xC1, 0xE0, 17  # shl rax, 17, so that a wild pointer faults at its own access
    .byte 0x48, 0xC1, 0xE8, 20  # shr rax, 20
    .byte 0x0F, 0xB6, 0x80; .long {shadow}  # movzx eax, byte ptr [rax + shadow]
    .byte 0x67, 0x0A, 0x04, 0x25; .long {watched}  # or al, [watched]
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
