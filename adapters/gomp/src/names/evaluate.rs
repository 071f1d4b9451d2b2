//! Running DWARF's expressions.

use addr2line::gimli::{self, EvaluationResult, Location, Operation, Piece, Value};

use super::debug_info::{Formula, Reader};
use super::memory::Memory;

/// An expression may have a loop.
const MAX_STEPS: u32 = 1000;
/// The most bytes of a variable that is put together from pieces.
const MAX_PIECES_LEN: u64 = 4096;

/// What is known of a running function. An expression that needs anything else has no result.
pub(super) trait Machine {
    fn memory(&self) -> &Memory;

    /// What the loader has added to each address in the module's file.
    fn base(&self) -> u64;

    fn register(&self, number: u16) -> Option<u64>;

    /// The value that a register had when the function was called.
    fn register_at_entry(&self, number: u16) -> Option<u64>;

    /// The address from which GCC counts the places in the function's frame.
    fn frame_top(&self) -> Option<u64>;

    fn read(&self, address: u64, len: usize) -> Option<u64> {
        self.memory().number(address, len)
    }
}

impl Formula {
    /// The address of the variable whose location this is.
    pub(super) fn place(self, machine: &impl Machine) -> Option<u64> {
        let pieces = self.run(machine, None)?;
        if let [Piece { size_in_bits: None, location: Location::Address { address }, .. }] =
            pieces[..]
        {
            return Some(address);
        }
        let mut bytes = Vec::new();
        for piece in pieces {
            let len = piece.size_in_bits.map_or(8, |bits| bits / 8);
            (len <= MAX_PIECES_LEN - bytes.len() as u64).then_some(())?;
            let word = word(&piece.location, machine).map(u64::to_le_bytes);
            bytes.extend((0..len).map(|at| match piece.location {
                Location::Address { address } => machine.memory().byte(address.wrapping_add(at)),
                _ => word?.get(at as usize).copied(),
            }));
        }
        bytes.iter().any(Option::is_some).then(|| machine.memory().keep(bytes))
    }

    /// The number that this computes, perhaps from the address of an `object`.
    pub(super) fn number(self, machine: &impl Machine, object: Option<u64>) -> Option<u64> {
        match &self.run(machine, object)?.first()?.location {
            Location::Address { address } => Some(*address),
            other => word(other, machine),
        }
    }

    /// The register that this names, if it does no more than that.
    pub(super) fn register(self) -> Option<u16> {
        match self.only_operation()? {
            Operation::Register { register } => Some(register.0),
            _ => None,
        }
    }

    /// The place in the frame that this names, if it does no more than that.
    pub(super) fn frame_offset(self) -> Option<i64> {
        match self.only_operation()? {
            Operation::FrameOffset { offset } => Some(offset),
            _ => None,
        }
    }

    /// Whether this starts from an address in the module's file, and so holds in any frame.
    pub(super) fn is_static(self) -> bool {
        matches!(self.code.operations(self.encoding).next(), Ok(Some(Operation::Address { .. })))
    }

    fn only_operation(self) -> Option<Operation<Reader>> {
        let mut operations = self.code.operations(self.encoding);
        operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
    }

    fn run(self, machine: &impl Machine, object: Option<u64>) -> Option<Vec<Piece<Reader>>> {
        let mut run = self.code.evaluation(self.encoding);
        run.set_max_iterations(MAX_STEPS);
        if let Some(object) = object {
            run.set_object_address(object);
        }
        let mut state = run.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return Some(run.result()),
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    run.resume_with_memory(Value::Generic(machine.read(address, size.into())?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    run.resume_with_register(Value::Generic(machine.register(register.0)?))
                }
                EvaluationResult::RequiresFrameBase => {
                    run.resume_with_frame_base(machine.frame_top()?)
                }
                EvaluationResult::RequiresCallFrameCfa => {
                    run.resume_with_call_frame_cfa(machine.frame_top()?)
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    run.resume_with_relocated_address(address.wrapping_add(machine.base()))
                }
                EvaluationResult::RequiresEntryValue(code) => {
                    let register = Self { code, ..self }.register()?;
                    run.resume_with_entry_value(Value::Generic(
                        machine.register_at_entry(register)?,
                    ))
                }
                _ => return None,
            };
        }
    }
}

/// The value at a `location` that is not in memory.
fn word(location: &gimli::Location<Reader>, machine: &impl Machine) -> Option<u64> {
    match location {
        Location::Register { register } => machine.register(register.0),
        Location::Value { value } => value.to_u64(u64::MAX).ok(),
        _ => None,
    }
}
