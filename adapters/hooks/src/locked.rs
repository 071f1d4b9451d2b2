//! Telling an atomic update from a plain store.
//!
//! clang calls no hook of its own for an update of a floating-point value, or for a minimum or a
//! maximum. It instruments those as stores, although they read the old value. Only the machine code shows the difference: after the hook returns, an update runs into a locked
//! instruction before it meets the next access's check, which is a conditional jump.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_linux::mapping::PAGE;
use offsim_linux::memory::read_own;
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{InstDecoder, Instruction, Opcode, Operand, RegSpec};

/// Unoptimised code for an update of a floating-point value has about twenty instructions.
const MAX_INSTRUCTIONS: usize = 48;
const MAX_INSTRUCTION_LEN: usize = 15;

/// The answers so far, each as a return address that is doubled, plus one for an update.
static ANSWERS: [AtomicU64; 1 << 12] = [const { AtomicU64::new(0) }; 1 << 12];

/// Whether the store whose hook returns to `caller` is an atomic update.
#[inline]
pub(crate) fn is_update(caller: u64) -> bool {
    let answer = &ANSWERS[caller as usize % ANSWERS.len()];
    let mut known = answer.load(Relaxed);
    if known >> 1 != caller {
        known = caller << 1 | u64::from(leads_to_locked_instruction(caller));
        answer.store(known, Relaxed);
    }
    known & 1 == 1
}

/// Forgets all answers, since a new module may have the addresses of one that was unloaded.
pub(crate) fn forget() {
    for answer in ANSWERS.iter().filter(|answer| answer.load(Relaxed) != 0) {
        answer.store(0, Relaxed);
    }
}

#[cold]
fn leads_to_locked_instruction(mut address: u64) -> bool {
    for _ in 0..MAX_INSTRUCTIONS {
        let Some(instruction) = decode(address) else { return false };
        address += instruction.len().to_const();
        match instruction.opcode() {
            _ if instruction.prefixes.lock() => return !is_fence(&instruction),
            Opcode::JMP => match instruction.operand(0) {
                Operand::ImmediateI8 { imm } => address = address.wrapping_add_signed(imm.into()),
                Operand::ImmediateI32 { imm } => address = address.wrapping_add_signed(imm.into()),
                _ => return false,
            },
            Opcode::CALL | Opcode::RETURN | Opcode::UD2 => return false,
            opcode if opcode.is_jcc() => return false,
            _ => {}
        }
    }
    false
}

/// The compiler makes a fence of a locked instruction that changes nothing on the stack.
fn is_fence(instruction: &Instruction) -> bool {
    matches!(
        instruction.operand(0),
        Operand::MemDeref { base } | Operand::Disp { base, .. } if base == RegSpec::rsp()
    )
}

fn decode(address: u64) -> Option<Instruction> {
    let mut bytes = [0; MAX_INSTRUCTION_LEN];
    // The page after the module's last instruction may not be there.
    let in_page = MAX_INSTRUCTION_LEN.min((PAGE - address % PAGE) as usize);
    read_own(address, &mut bytes).or_else(|_| read_own(address, &mut bytes[..in_page])).ok()?;
    InstDecoder::default().decode_slice(&bytes).ok()
}
