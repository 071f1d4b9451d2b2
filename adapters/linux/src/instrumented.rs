//! What a compiler leaves in instrumented code: a mark on each function, a test before each access, and names in each
//! frame.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;

use crate::asan::{GRANULE, SHADOW, ShadowMemory};
use crate::interpose::{calls, defines};
use crate::mailbox::Mailbox;
use crate::memory::read_own;
use crate::modules::Module;

/// Machine code that sets the zero flag if an aligned access of up to eight bytes at `rdi` needs no hook, because its
/// granule is clean and accesses are not watched. It changes only `rax`. The hooks start with the same test.
pub fn test_of_access() -> Vec<u8> {
    let watched = Mailbox::ADDRESS + std::mem::offset_of!(Mailbox, watched) as u64;
    let [shadow, watched] = [SHADOW.start, watched].map(|address| (address as u32).to_le_bytes());
    let instructions: [&[u8]; 7] = [
        &[0x48, 0x89, 0xF8],     // mov rax, rdi
        &[0x48, 0xC1, 0xE0, 17], // shl rax, 17, so that a wild pointer faults at its own access
        &[0x48, 0xC1, 0xE8, 20], // shr rax, 20
        &[0x0F, 0xB6, 0x80],     // movzx eax, byte ptr [rax + shadow]
        &shadow,
        &[0x67, 0x0A, 0x04, 0x25], // or al, [watched]
        &watched,
    ];
    instructions.concat()
}

/// Whether `module` is instrumented, or is C++'s library, whose threads and streams work for its users.
pub fn runs_instrumented_code(module: Module<'_>) -> bool {
    calls(module, c"__asan_init") || defines(module, c"_ZSt9terminatev")
}

/// How many bytes of empty instructions a function's `code` starts with, up to two.
/// `-fpatchable-function-entry` puts them there.
pub fn leading_nops(code: &[u8]) -> usize {
    const ENDBR64: &[u8] = &[0xF3, 0x0F, 0x1E, 0xFA];
    const NOP: u8 = 0x90;
    /// This prefix makes a longer form of the same instruction.
    const WIDER: u8 = 0x66;
    match code.strip_prefix(ENDBR64).unwrap_or(code) {
        [NOP | WIDER, NOP, ..] => 2,
        [NOP, ..] => 1,
        _ => 0,
    }
}

/// The variable that has `address`, and the offset there, if it lies in a live frame with AddressSanitizer's
/// red zones. The frame starts no lower than `lowest`.
///
/// Such a frame starts with a known word and a pointer to a text. That has the number of variables,
/// and for each its offset, its size, the length of its name, and the name with a colon and a line.
pub fn stack_variable(memory: ShadowMemory, address: u64, lowest: u64) -> Option<(String, u64)> {
    const FIRST_RED_ZONE: u8 = 0xF1;
    const MAGIC: u64 = 0x41B5_8AB3;
    let word = |at: u64| {
        let mut bytes = [0; 8];
        read_own(at, &mut bytes).ok().map(|()| u64::from_ne_bytes(bytes))
    };
    let below = (lowest / GRANULE..=address / GRANULE).rev();
    let red_zones = below.filter(|&it| memory.byte(it).load(Relaxed) == FIRST_RED_ZONE);
    let frame = red_zones.map(|it| it * GRANULE).find(|&start| word(start) == Some(MAGIC))?;
    let start = word(frame + 8)?;
    let mut text = Vec::new();
    while !text.contains(&0) {
        text.extend(word(start + text.len() as u64)?.to_ne_bytes());
    }
    variable_at(CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?, address - frame)
}

fn variable_at(description: &str, offset: u64) -> Option<(String, u64)> {
    let words: Vec<_> = description.split(' ').skip(1).collect();
    words.as_chunks().0.iter().find_map(|[start, size, _, name]| {
        let within = offset.checked_sub(start.parse().ok()?)?;
        let name = name.split(':').next()?;
        (within < size.parse().ok()?).then(|| (name.into(), within))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_s_text_names_the_variable_at_an_offset() {
        let name = |offset| variable_at("2 32 8 5 mix:9 64 400 7 scratch", offset);
        assert_eq!(
            [39, 40, 463].map(name),
            [Some(("mix".into(), 7)), None, Some(("scratch".into(), 399))]
        );
    }
}
