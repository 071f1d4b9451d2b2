//! The functions that are running on this thread, as far as their variables can be read.

use std::sync::Arc;

use offsim_linux::frames::{self, Frame};

use super::declarations::{Declaration, Home, Locations};
use super::evaluate::Machine;
use super::guarded::Guarded;
use super::memory::Memory;
use super::module::Module;
use super::scope::{Bound, Scope};
use super::types::Quantity;

/// The frame that has a directive, and those of its callers. A frame of another module has an empty
/// scope.
pub(super) struct Stack<'a> {
    pub(super) module: &'a Module,
    pub(super) memory: &'a Memory,
    pub(super) frames: Vec<(Frame, Arc<Scope>)>,
}

impl<'a> Stack<'a> {
    /// The stack from the call that returns to `caller` outwards.
    pub(super) fn from(caller: u64, module: &'a Module, memory: &'a Memory) -> Self {
        let frames = frames::callers().skip_while(|frame| frame.return_address != caller);
        let frames = frames.map(|frame| (frame, module.scope(frame.return_address))).collect();
        Self { module, memory, frames }
    }

    /// The function that is `depth` calls away from the directive.
    pub(super) fn view(&self, depth: usize) -> View<'_> {
        View { stack: self, depth, time: Time::Now }
    }

    /// As [`view`](Self::view) of the directive's function, for the types of its kernel. Those share
    /// the variables that hold their bounds, but not the frame.
    pub(super) fn view_of_kernel(&self) -> View<'_> {
        View { stack: self, depth: 0, time: Time::Never }
    }
}

/// One function of a [`Stack`].
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) stack: &'a Stack<'a>,
    depth: usize,
    time: Time,
}

/// When the registers had the values that an expression asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Time {
    Now,
    AtEntry,
    Never,
}

impl View<'_> {
    /// The address of `variable`. Of a guarded one, debug information may have only a copy in a register.
    pub(super) fn find(self, variable: &Declaration) -> Option<u64> {
        self.find_guarded(variable).or_else(|| self.address_of(variable.home))
    }

    fn find_guarded(self, variable: &Declaration) -> Option<u64> {
        let (module, memory) = (self.stack.module, self.stack.memory);
        let (frame, scope) = self.frame().filter(|_| module.binary.has_guards)?;
        let read = || Guarded::read(frame, scope.start?.wrapping_add(module.base), memory);
        let size = module.types.get(variable.of).layout.size;
        scope.guarded.get_or_init(read).as_ref()?.find(variable, size, frame, memory)
    }

    fn address_of(self, home: Home) -> Option<u64> {
        match home {
            Home::Lost => None,
            Home::Fixed(address) => Some(address.wrapping_add(self.base())),
            Home::Static(location) => location.place(&self),
            Home::Local(Locations { before, during, at_entry }) => {
                let now = [during, before].into_iter().find_map(|it| it?.place(&self));
                now.or_else(|| at_entry?.place(&Self { time: Time::AtEntry, ..self }))
            }
        }
    }

    /// The value of `quantity` for the array or the descriptor at `object`.
    pub(super) fn value_of(self, quantity: Quantity, object: u64) -> Option<i64> {
        match quantity {
            Quantity::Unknown => None,
            Quantity::Constant(value) => Some(value),
            Quantity::Computed(formula) => {
                formula.number(&self, Some(object)).map(u64::cast_signed)
            }
            Quantity::Stored(entry) => {
                match *self.stack.frames.get(self.depth)?.1.bounds.get(&entry)? {
                    Bound::Constant(value) => Some(value),
                    Bound::Stored(home, of) => {
                        let size =
                            self.stack.module.types.get(of).layout.size.filter(|&it| it > 0)?;
                        let bits = self
                            .read(self.stack.view(self.depth).address_of(home)?, size as usize)?;
                        let unused = 64 - 8 * size;
                        Some((bits << unused).cast_signed() >> unused)
                    }
                }
            }
        }
    }

    pub(super) fn is_of_kernel(self) -> bool {
        self.time == Time::Never
    }

    fn frame(&self) -> Option<&(Frame, Arc<Scope>)> {
        self.stack.frames.get(self.depth).filter(|_| self.time != Time::Never)
    }
}

impl Machine for View<'_> {
    fn memory(&self) -> &Memory {
        self.stack.memory
    }

    fn base(&self) -> u64 {
        self.stack.module.base
    }

    fn register(&self, number: u16) -> Option<u64> {
        match self.time {
            Time::AtEntry => self.register_at_entry(number),
            _ => self.frame()?.0.register(number),
        }
    }

    fn register_at_entry(&self, number: u16) -> Option<u64> {
        let caller = self.stack.view(self.depth + 1);
        let (own, call) = (&self.frame()?.1, &caller.frame()?.1);
        // After a tail call, the caller's arguments are those of another function.
        (call.callee.is_none() || call.callee == own.owner).then_some(())?;
        call.arguments.iter().find(|(register, _)| *register == number)?.1.number(&caller, None)
    }

    fn frame_top(&self) -> Option<u64> {
        Some(self.frame()?.0.top)
    }
}
