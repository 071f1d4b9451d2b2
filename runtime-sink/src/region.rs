//! The variables of an entry, which is a kernel in Intel's convention. They are filled before the
//! kernel runs (*scattering*), and read back after it (*gathering*).

use offsim_domain::Address;
use offsim_domain::intel::{Kinds, Names};
use offsim_domain::plan::Cell;
use offsim_domain::section::Shape;
use offsim_domain::wire::{Action, Failure, ReplyWriter, VarReader};
use offsim_ports::copy_shaped;
use smallvec::SmallVec;

use crate::Stopwatch;

/// One of the variables that an entry lists.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    /// What sort of variable each of the two is. The host's descriptor must say the same.
    pub kinds: Kinds,
    /// The variable in the clause.
    pub source: *mut u8,
    /// The variable in the clause's `into`.
    pub into: *mut u8,
}

/// One run of an entry, which calls [`enter`](Self::enter), its kernel and [`leave`](Self::leave).
#[derive(Debug)]
pub struct Region<'a> {
    steps: VarReader<'a>,
    reply: ReplyWriter<'a>,
    functions: &'a Names,
    stopwatch: &'a mut Stopwatch,
    results: SmallVec<[(*mut u8, Output); 16]>,
}

/// What is gathered from a variable.
#[derive(Debug)]
enum Output {
    /// This many contiguous bytes.
    Bytes(usize),
    /// The bytes of this shape, packed.
    Strided(Box<Shape>),
    /// The bytes of this shape, packed into this device memory instead of the reply.
    Staged(Box<Shape>, *mut u8),
    /// The name of the function that the variable points at, padded to this many bytes.
    Name(usize),
}

impl<'a> Region<'a> {
    #[inline]
    pub(crate) fn new(
        steps: VarReader<'a>,
        reply: ReplyWriter<'a>,
        functions: &'a Names,
        stopwatch: &'a mut Stopwatch,
    ) -> Self {
        Self { steps, reply, functions, stopwatch, results: SmallVec::new() }
    }

    /// Scatters what the host has sent into the `count` variables that `variable` gives. The host
    /// may describe more variables, unless it expects their values back. After a failure some
    /// variables may be filled, and the kernel must not run.
    ///
    /// # Safety
    /// Each variable is what its kind says, is as large as the host's descriptor of it, and stays
    /// so until [`leave`](Self::leave).
    #[inline]
    pub unsafe fn enter(
        &mut self,
        count: usize,
        variable: impl Fn(usize) -> Result<Variable, Failure>,
    ) -> Result<(), Failure> {
        let mut sent = 0;
        while let Some((cell, action)) = self.steps.step()? {
            let position = cell.variable as usize;
            sent = sent.max(position + 1);
            if position < count {
                // SAFETY: the step is the host's, and the variable is the one at its position,
                // which the caller has promised to match its kind.
                unsafe { self.scatter(cell, variable(position)?, action) }?;
            } else if action.has_result() {
                return Err(refusal(cell, "the host waits for it, and the entry does not list it"));
            }
        }
        if count > sent {
            let cause = format!("the entry lists {count} variables, and the host {sent}");
            return Err(Failure::Refused(cause));
        }
        self.stopwatch.end_scatter();
        Ok(())
    }

    /// # Safety
    /// `cell` and `action` are the host's step for `variable`, which is what its kinds say and is
    /// as large as the host's descriptor of it.
    #[inline]
    unsafe fn scatter(
        &mut self,
        cell: Cell,
        variable: Variable,
        action: Action<'_>,
    ) -> Result<(), Failure> {
        if variable.kinds != cell.kinds {
            let (ours, theirs) = (variable.kinds, cell.kinds);
            return Err(refusal(cell, format_args!("it is {theirs} on the host, and {ours} here")));
        }
        // SAFETY: the kinds agree, so the pointers that the cell follows and the sizes in the
        // action are those of this variable. `incoming` and the staging memory hold as many bytes.
        unsafe {
            match action {
                Action::Nothing => {}
                Action::Pointer(value) => {
                    locate(cell, variable)?.cast::<u64>().write_unaligned(value.get());
                }
                Action::Value { len, shape, incoming, is_out } => {
                    let at = locate(cell, variable)?;
                    match (incoming, &shape) {
                        (None, _) => {}
                        // Most values are one word, for which `memcpy` costs more than the copy.
                        (Some(word), None) if len == 8 => at.copy_from(word.as_ptr(), 8),
                        (Some(bytes), None) => at.copy_from(bytes.as_ptr(), len),
                        (Some(bytes), Some(shape)) => unpack(bytes.as_ptr(), at, shape),
                    }
                    if is_out {
                        self.results.push((at, shape.map_or(Output::Bytes(len), Output::Strided)));
                    }
                }
                Action::Staged { packed, shape, direction } => {
                    let at = locate(cell, variable)?;
                    let packed = std::ptr::with_exposed_provenance_mut(packed.get() as usize);
                    if direction.is_in() {
                        unpack(packed, at, &shape);
                    }
                    if direction.is_out() {
                        self.results.push((at, Output::Staged(shape, packed)));
                    }
                }
                Action::Function { incoming, name_len } => {
                    let at = locate(cell, variable)?;
                    if let Some(name) = incoming {
                        at.cast::<u64>().write_unaligned(self.function_named(cell, name)?);
                    }
                    self.results.extend(name_len.map(|len| (at, Output::Name(len))));
                }
            }
        }
        Ok(())
    }

    fn function_named(&self, cell: Cell, name: &[u8]) -> Result<u64, Failure> {
        self.functions.pointer_named(name).ok_or_else(|| {
            let name = String::from_utf8_lossy(name);
            refusal(cell, format_args!("the function `{name}` is not in the sink's function table"))
        })
    }

    /// Gathers the values that go back to the host.
    ///
    /// # Safety
    /// The variables of [`enter`](Self::enter) are still valid.
    #[inline]
    pub unsafe fn leave(&mut self) -> Result<(), Failure> {
        self.stopwatch.end_compute();
        for (at, output) in &self.results {
            // SAFETY: `enter` found each address and size in a variable that is still valid. The
            // reply gives out as many bytes as are asked for, and the staging memory has as many.
            unsafe {
                match output {
                    Output::Bytes(len) => {
                        self.reply.result(std::slice::from_raw_parts(*at, *len))?;
                    }
                    Output::Strided(shape) => {
                        let packed = self.reply.reserve(shape.bytes().as_usize())?;
                        pack(*at, shape, packed.as_mut_ptr());
                    }
                    Output::Staged(shape, packed) => pack(*at, shape, *packed),
                    Output::Name(len) => {
                        let function = at.cast::<u64>().read_unaligned();
                        write_name(self.functions, function, self.reply.reserve(*len)?)?;
                    }
                }
            }
        }
        self.results.clear();
        Ok(())
    }
}

/// # Safety
/// The bytes of `shape` at `at` are writable, and as many at `packed` are readable.
unsafe fn unpack(packed: *const u8, at: *mut u8, shape: &Shape) {
    // SAFETY: the source's shape is one run of `shape.bytes()`, which `packed` has.
    unsafe { copy_shaped(packed, &Shape::contiguous(shape.bytes()), at, shape) }
}

/// # Safety
/// The bytes of `shape` at `at` are readable, and as many at `packed` are writable.
unsafe fn pack(at: *const u8, shape: &Shape, packed: *mut u8) {
    // SAFETY: the target's shape is one run of `shape.bytes()`, which `packed` has.
    unsafe { copy_shaped(at, shape, packed, &Shape::contiguous(shape.bytes())) }
}

fn write_name(functions: &Names, function: u64, field: &mut [u8]) -> Result<(), Failure> {
    let name = functions.name_of_pointer(function).ok_or_else(|| {
        Failure::Refused(format!(
            "the function at {function:#x} is not in the sink's function table"
        ))
    })?;
    // The field is as long as the host's longest name, so a longer name is unknown to the host.
    let (text, rest) =
        field.split_at_mut_checked(name.len()).ok_or_else(|| Failure::unknown_function(name))?;
    text.copy_from_slice(name);
    rest.fill(0);
    Ok(())
}

/// The address of a cell: the part of a variable that is reached by following some pointers from
/// it, and adding an offset.
///
/// # Safety
/// Each pointer on the path from `variable` to the cell is readable, unless the one before is null.
#[inline]
unsafe fn locate(cell: Cell, variable: Variable) -> Result<*mut u8, Failure> {
    let mut at = if cell.is_into { variable.into } else { variable.source };
    for _ in 0..cell.indirections {
        if !at.is_null() {
            // SAFETY: `at` is on the cell's path and is not null, so it is readable.
            at = unsafe { at.cast::<*mut u8>().read_unaligned() };
        }
    }
    if at.is_null() {
        return Err(refusal(cell, "it lies behind a null pointer on the sink"));
    }
    Ok(at.wrapping_offset(cell.offset as isize))
}

#[cold]
fn refusal(cell: Cell, cause: impl std::fmt::Display) -> Failure {
    Failure::Variable { position: cell.variable as usize, cause: cause.to_string() }
}
