//! Reading a module's machine code.

use std::collections::HashMap;

use object::read::elf::ElfFile64;
use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SectionKind,
    SymbolKind,
};
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{InstDecoder, Instruction, Opcode, Operand, RegSpec};

pub(super) type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

/// An instruction, and the address after it.
#[derive(Clone, Copy)]
pub(super) struct Decoded {
    pub(super) instruction: Instruction,
    pub(super) next: u64,
}

/// A module, with what its loader would put in it.
pub(super) struct Code<'a, 'file> {
    file: &'a Elf<'file>,
    /// The name of each function of another module's, by the address of the word through which it is called.
    imports: HashMap<u64, &'file str>,
    /// The value of each word that points into the module, by its address.
    pointers: HashMap<u64, u64>,
}

impl Decoded {
    /// The address that the operand at this `position` names, if that is the same on every run.
    pub(super) fn address(&self, position: u8) -> Option<u64> {
        match self.instruction.operand(position) {
            Operand::Disp { base, disp } if base == RegSpec::rip() => {
                Some(self.next.wrapping_add_signed(disp.into()))
            }
            _ => None,
        }
    }

    /// Where a direct call or jump goes.
    pub(super) fn target(&self) -> Option<u64> {
        match self.instruction.operand(0) {
            Operand::ImmediateI8 { imm } => Some(self.next.wrapping_add_signed(imm.into())),
            Operand::ImmediateI32 { imm } => Some(self.next.wrapping_add_signed(imm.into())),
            _ => None,
        }
    }
}

impl<'a, 'file> Code<'a, 'file> {
    pub(super) fn new(file: &'a Elf<'file>) -> Self {
        let (mut imports, mut pointers) = (HashMap::new(), HashMap::new());
        for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
            if let RelocationTarget::Symbol(index) = relocation.target() {
                let symbol =
                    file.dynamic_symbol_table().and_then(|it| it.symbol_by_index(index).ok());
                imports.extend(symbol.and_then(|it| Some((address, it.name().ok()?))));
            } else {
                pointers.insert(address, relocation.addend().cast_unsigned());
            }
        }
        Self { file, imports, pointers }
    }

    /// The module's bytes from `address` to the end of their section.
    pub(super) fn bytes_from(&self, address: u64) -> Option<&'file [u8]> {
        let mut loaded = self.file.sections().filter(|it| it.address() != 0);
        loaded.find_map(|it| {
            it.data()
                .ok()?
                .get(address.checked_sub(it.address())? as usize..)
                .filter(|it| !it.is_empty())
        })
    }

    /// The value of the pointer at `address`.
    pub(super) fn pointer_at(&self, address: u64) -> Option<u64> {
        let stored = || Some(u64::from_le_bytes(*self.bytes_from(address)?.first_chunk()?));
        self.pointers.get(&address).copied().or_else(stored)
    }

    /// The `len` bytes from `start` as instructions, as far as they can be read.
    pub(super) fn instructions(&self, start: u64, len: u64) -> impl Iterator<Item = Decoded> {
        let (bytes, decoder, mut next) = (self.bytes_from(start), InstDecoder::default(), start);
        std::iter::from_fn(move || {
            let rest = bytes?.get((next - start) as usize..).filter(|_| next - start < len)?;
            let instruction = decoder.decode_slice(rest).ok()?;
            next += instruction.len().to_const();
            Some(Decoded { instruction, next })
        })
    }

    /// The name of the function that a `call` or a jump reaches through the loader, if it does.
    pub(super) fn import(&self, call: &Decoded) -> Option<&'file str> {
        let word = call.address(0).or_else(|| self.word_of_stub(call.target()?))?;
        self.imports.get(&word).copied()
    }

    /// The word through which the linker's stub at `address` jumps, perhaps after a mark for the processor.
    fn word_of_stub(&self, address: u64) -> Option<u64> {
        let mut start = self.instructions(address, u64::MAX).take(2);
        let jump = start.find(|it| it.instruction.opcode() != Opcode::ENDBR64)?;
        (jump.instruction.opcode() == Opcode::JMP).then(|| jump.address(0))?
    }

    /// The start and the length of each function that seems to call an import which `is_meant`. It looks only for
    /// the bytes of such calls, which is much quicker than reading each instruction.
    pub(super) fn callers_of(&self, is_meant: impl Fn(&str) -> bool) -> Vec<(u64, u64)> {
        const STUB_ALIGN: usize = 8;
        let code = || self.file.sections().filter(|it| it.kind() == SectionKind::Text);
        let mut targets: Vec<_> =
            self.imports.iter().filter(|it| is_meant(it.1)).map(|it| *it.0).collect();
        let tables = code().filter(|it| it.name().is_ok_and(|name| name.starts_with(".plt")));
        let stubs =
            tables.flat_map(|it| (it.address()..it.address() + it.size()).step_by(STUB_ALIGN));
        let stubs: Vec<_> = stubs
            .filter(|&it| self.word_of_stub(it).is_some_and(|word| targets.contains(&word)))
            .collect();
        targets.extend(stubs);
        let has_call = |&(start, len): &(u64, u64)| {
            let bytes =
                self.bytes_from(start).and_then(|it| it.get(..len as usize)).unwrap_or_default();
            // A distance follows the first byte of a direct call, and the second of one through a word.
            bytes.array_windows().zip(start + 5..).any(
                |(&[lead, distance @ ..], next): (&[u8; 5], u64)| {
                    matches!(lead, 0xE8 | 0x15)
                        && targets.contains(
                            &next.wrapping_add_signed(i32::from_le_bytes(distance).into()),
                        )
                },
            )
        };
        let functions = self.file.symbols().filter(|it| it.kind() == SymbolKind::Text);
        functions.map(|it| (it.address(), it.size())).filter(has_call).collect()
    }
}
