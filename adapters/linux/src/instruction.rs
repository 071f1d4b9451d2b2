//! Telling a store from a load by an x86-64 instruction's bytes, for systems that do not say which
//! of the two has faulted.

/// Where an opcode's meaning is looked up: which escape bytes, or which field of a vector prefix,
/// came before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Table {
    OneByte,
    Escape0F,
    Escape0F38,
    Escape0F3A,
    /// The half-precision instructions of AVX-512.
    HalfPrecision,
}

/// The prefix that selects among the instructions that share an opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Selector {
    Other,
    F3,
    F2,
}

#[derive(Clone, Copy, Debug)]
struct Opcode {
    table: Table,
    byte: u8,
    selector: Selector,
    /// Whether it has a VEX or an EVEX prefix.
    is_vector: bool,
}

/// Whether the instruction at the start of `code` writes to `address`, which it accesses. `rdi` is
/// that register's value, which is the destination of a string copy.
pub(crate) fn writes_to(mut code: impl Iterator<Item = u8>, address: u64, rdi: u64) -> bool {
    /// A fast string copy works on whole cache lines, so it may fault a little ahead of `rdi`.
    const STRING_LOOKAHEAD: u64 = 256;
    let Some(Opcode { table, byte, selector, is_vector }) = decode(&mut code) else { return false };
    // Some opcodes go on in the middle three bits of the next byte.
    let mut extension = || code.next().map_or(0, |operands| operands >> 3 & 7);
    match (table, byte) {
        // Arithmetic whose result goes to memory. The next eight opcodes only compare.
        (Table::OneByte, 0x00..=0x37) => byte & 7 < 2,
        (Table::OneByte, 0x80..=0x83) => extension() != 7,
        (Table::OneByte, 0xF6 | 0xF7) => matches!(extension(), 2 | 3),
        (Table::OneByte, 0xFE | 0xFF) => extension() < 2,
        (Table::OneByte, 0xA4 | 0xA5) => address.wrapping_sub(rdi) < STRING_LOOKAHEAD,
        // The x87 unit's stores.
        (Table::OneByte, 0xD9) => matches!(extension(), 2 | 3 | 6 | 7),
        (Table::OneByte, 0xDB | 0xDD | 0xDF) => matches!(extension(), 1..=3 | 6 | 7),
        // Pushes and calls, exchanges and moves, string stores, and shifts.
        (Table::OneByte, _) => matches!(
            byte,
            0x50..=0x57 | 0x68 | 0x6A | 0xE8
                | 0x86..=0x89 | 0x8C | 0x8F | 0xA2 | 0xA3 | 0xC6 | 0xC7
                | 0xAA | 0xAB
                | 0xC0 | 0xC1 | 0xD0..=0xD3
        ),
        // `movd` stores, and with this prefix `movq` loads.
        (Table::Escape0F, 0x7E) => selector != Selector::F3,
        // `setcc`, or else `kmov`.
        (Table::Escape0F, 0x90..=0x9F) => !is_vector || byte == 0x91,
        (Table::Escape0F, 0xAE) => matches!(extension(), 0 | 3 | 4 | 6),
        (Table::Escape0F, 0xBA) => extension() > 4,
        // Vector moves, double shifts, bit changes, and atomic exchanges.
        (Table::Escape0F, _) => matches!(
            byte,
            0x11 | 0x13
                | 0x17
                | 0x29
                | 0x2B
                | 0x7F
                | 0xC3
                | 0xD6
                | 0xE7
                | 0xF7
                | 0xA4
                | 0xA5
                | 0xAC
                | 0xAD
                | 0xAB
                | 0xB3
                | 0xBB
                | 0xB0
                | 0xB1
                | 0xC0
                | 0xC1
                | 0xC7
        ),
        // `movbe` stores, and with this prefix `crc32` loads.
        (Table::Escape0F38, 0xF1) => selector != Selector::F2,
        // AVX-512's narrowing stores.
        (Table::Escape0F38, 0x10..=0x15 | 0x20..=0x25 | 0x30..=0x35) => selector == Selector::F3,
        // Masked moves, compressing stores, and scatters.
        (Table::Escape0F38, _) => {
            matches!(byte, 0x2E | 0x2F | 0x8E | 0x63 | 0x8A | 0x8B | 0xA0..=0xA3)
        }
        // Extractions of an element or of a lane.
        (Table::Escape0F3A, _) => matches!(byte, 0x14..=0x17 | 0x19 | 0x1B | 0x1D | 0x39 | 0x3B),
        (Table::HalfPrecision, _) => matches!(byte, 0x11 | 0x7E),
    }
}

/// Reads the prefixes and the opcode.
fn decode(code: &mut impl Iterator<Item = u8>) -> Option<Opcode> {
    let mut selector = Selector::Other;
    loop {
        let (table, byte) = match code.next()? {
            0xF3 => {
                selector = Selector::F3;
                continue;
            }
            0xF2 => {
                selector = Selector::F2;
                continue;
            }
            // Segments, REX, sizes and `lock`.
            0x26 | 0x2E | 0x36 | 0x3E | 0x40..=0x4F | 0x64..=0x67 | 0xF0 => continue,
            prefix @ (0xC5 | 0xC4 | 0x62) => return decode_vector(prefix, code),
            0x0F => match code.next()? {
                0x38 => (Table::Escape0F38, code.next()?),
                0x3A => (Table::Escape0F3A, code.next()?),
                byte => (Table::Escape0F, byte),
            },
            byte => (Table::OneByte, byte),
        };
        return Some(Opcode { table, byte, selector, is_vector: false });
    }
}

/// Reads the rest of a VEX prefix of two bytes (`C5`) or three (`C4`), or of an EVEX prefix (`62`).
fn decode_vector(prefix: u8, code: &mut impl Iterator<Item = u8>) -> Option<Opcode> {
    let table = match if prefix == 0xC5 { 1 } else { code.next()? & 7 } {
        1 => Table::Escape0F,
        2 => Table::Escape0F38,
        3 => Table::Escape0F3A,
        5 => Table::HalfPrecision,
        _ => return None,
    };
    let selector = match code.next()? & 3 {
        2 => Selector::F3,
        3 => Selector::F2,
        _ => Selector::Other,
    };
    Some(Opcode { table, byte: code.nth((prefix == 0x62).into())?, selector, is_vector: true })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each instruction's text, and the bytes that the assembler makes of it.
    macro_rules! assemble {
        ($($text:literal),* $(,)?) => {[$({
            let start: *const [u8; 15];
            // SAFETY: the instruction is assembled into read-only data with padding after it, and
            // is never run.
            let bytes = unsafe {
                std::arch::asm!(
                    ".pushsection .rodata", "2:", $text, ".zero 15", ".popsection",
                    "lea {}, [rip + 2b]",
                    out(reg) start,
                );
                *start
            };
            ($text, bytes)
        }),*]};
    }

    #[test]
    fn stores_are_told_from_loads() {
        let stores = assemble![
            "mov [rax], ecx",
            "mov word ptr fs:[r9 + 8], 1",
            "add [rax], rcx",
            "xor byte ptr [rax], 1",
            "lock inc dword ptr [rax]",
            "neg qword ptr [rax]",
            "shl dword ptr [rax], 3",
            "lock cmpxchg [rax], ecx",
            "lock xadd [rax], ecx",
            "xchg [rax], ecx",
            "sete [rax]",
            "bts dword ptr [rax], 3",
            "rep stosb",
            "push rbp",
            "fstp tbyte ptr [rax]",
            "movbe [rax], ecx",
            "movsd [rax], xmm0",
            "movd [rax], xmm0",
            "movq [rax], xmm0",
            "movdqu [rax], xmm9",
            "pextrb [rax], xmm0, 1",
            "vmovups [rax], ymm0",
            "vmovntdq [r8], ymm0",
            "vmaskmovps [rax], ymm1, ymm0",
            "vextractf128 [rax], ymm0, 1",
            "vmovdqu64 [rax], zmm17",
            "vpmovdb [rax], zmm0",
            "kmovw [rax], k1",
        ];
        let loads = assemble![
            "mov ecx, [rax]",
            "movzx ecx, byte ptr [rax]",
            "add rcx, [rax]",
            "cmp [rax], ecx",
            "cmp dword ptr [rax], 1",
            "test byte ptr [rax], 1",
            "idiv dword ptr [rax]",
            "bt dword ptr [rax], 3",
            "cmove ecx, [rax]",
            "call [rax]",
            "fld tbyte ptr [rax]",
            "crc32 ecx, dword ptr [rax]",
            "movsd xmm0, [rax]",
            "movq xmm0, [rax]",
            "addps xmm0, [rax]",
            "pmovzxbw xmm0, [rax]",
            "vmovq xmm0, [rax]",
            "vfmadd231pd ymm0, ymm1, [r8]",
            "vpmovzxbd zmm0, [rax]",
            "vmovdqu64 zmm17, [rax]",
            "kmovw k1, [rax]",
        ];
        for (instructions, is_store) in [(&stores[..], true), (&loads[..], false)] {
            for (text, bytes) in instructions {
                assert_eq!(writes_to(bytes.iter().copied(), 0, 0), is_store, "{text}");
            }
        }
    }

    #[test]
    fn a_string_copy_stores_only_at_its_destination() {
        let [(_, bytes)] = assemble!["rep movsb"];
        assert!(writes_to(bytes.into_iter(), 0x1000, 0x1000));
        assert!(!writes_to(bytes.into_iter(), 0x9000, 0x1000));
    }
}
