//! Telling that a kernel can do nothing with a floating-point value but copy it.

use yaxpeax_x86::long_mode::{Opcode, Operand};

use super::code::{Code, Decoded};

/// The starts of the names of the hooks, and of OpenMP's own functions. None of them takes such a value.
const RUNTIME: [&str; 9] = [
    "__asan_",
    "__tsan_",
    "__offsim_",
    "offsim_",
    "__kmpc_",
    "GOMP_",
    "GOACC_",
    "omp_",
    "__stack_chk",
];
/// Parts of the names of the instructions that only move such values.
const MOVES: [&str; 8] =
    ["mov", "shuf", "unpck", "broadcast", "insert", "extract", "perm", "gather"];

/// Whether the function of `len` bytes at `start` neither computes with floating-point values, nor calls
/// anything that might.
pub(super) fn only_moves_reals(code: &Code<'_, '_>, start: u64, len: u64) -> bool {
    let mut end = start;
    let is_harmless = |it: Decoded| {
        end = it.next;
        let is_jump_within =
            it.target().is_none_or(|target| (start..start + len).contains(&target));
        match it.instruction.opcode() {
            Opcode::JMP if is_jump_within && it.address(0).is_none() => true,
            Opcode::CALL | Opcode::JMP => {
                code.import(&it).is_some_and(|name| RUNTIME.iter().any(|it| name.starts_with(it)))
            }
            _ => !computes(&it),
        }
    };
    code.instructions(start, len).all(is_harmless) && end == start + len
}

fn computes(Decoded { instruction, .. }: &Decoded) -> bool {
    let name = instruction.opcode().to_string();
    let is_of_reals = name.starts_with('f')
        || name.contains("cvt")
        || ["ss", "sd", "ps", "pd"].iter().any(|kind| name.ends_with(kind));
    // A register is set to zero in this way.
    let is_zeroing = || {
        let last = instruction.operand_count() - 1;
        name.contains("xor") && instruction.operand(last) == instruction.operand(last - 1)
    };
    // Unoptimised code negates a value as an integer, with its sign bit as a constant.
    let has_sign_bit = (0..instruction.operand_count()).any(|position| {
        matches!(
            instruction.operand(position),
            Operand::ImmediateI32 { imm: i32::MIN }
                | Operand::ImmediateU32 { imm: 0x8000_0000 }
                | Operand::ImmediateI64 { imm: i64::MIN | 0x8000_0000 }
                | Operand::ImmediateU64 { imm: 0x8000_0000_0000_0000 | 0x8000_0000 }
        )
    });
    has_sign_bit || is_of_reals && !MOVES.iter().any(|it| name.contains(it)) && !is_zeroing()
}
