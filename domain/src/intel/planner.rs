//! From a compiler's variable descriptors to a plan.

use std::sync::Arc;

use super::{
    Clause, Direction, Kind, Kinds, Modifiers, Names, Operand, PointerArray, Sides, VarDesc,
};
use crate::plan::{Call, Cell, HostStore, Var, Word};
use crate::table::{Caller, Place, Planning, Space};
use crate::{Address, ByteLen, HostAddr, HostMemory, MapError, PlanError, Span};

/// Whose rules decide when bytes move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rules {
    /// Whenever a clause says so.
    #[default]
    Intel,
    /// With a variable's first and last reference, and in an update. An update of what is not on
    /// the device does nothing.
    OpenMp,
}

/// What the sink does in an offload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// It runs the entry with this name.
    Kernel(&'a [u8]),
    /// It computes nothing. This entry, which only lists the sink's variables, runs if any of them
    /// changes or is read. With no entry, the sink's pointers stay as they are.
    Transfer(Option<&'a [u8]>),
}

/// One `#pragma offload`, apart from its variables.
#[derive(Clone, Copy, Debug)]
pub struct Offload<'a> {
    /// What the sink does.
    pub body: Body<'a>,
    /// When bytes move.
    pub rules: Rules,
    /// The call that it is a part of.
    pub caller: Caller,
    /// The host's functions.
    pub functions: &'a Arc<Names>,
    /// Whether the host goes on, and may change its variables, before the plan is carried out.
    pub is_queued: bool,
}

/// A larger value goes by copies, which spares it the ones into and out of each message.
pub(super) const LARGEST_MARSHALLED: ByteLen = ByteLen::new(64 << 10);

/// An offload's variables. They are read one at a time, so that nothing stores them all.
pub trait VarDescs {
    /// Their number.
    fn count(&self) -> usize;

    /// The one at `position`, unless it is malformed.
    fn get(&self, position: usize) -> Result<VarDesc, MapError>;

    /// A short cut for the commonest: the bytes and the direction of a `c_data` that moves whole,
    /// at home, and with no `into`.
    #[inline]
    fn plain_value(&self, position: usize) -> Option<(Span<HostAddr>, Direction)> {
        let _ = position;
        None
    }
}

impl VarDescs for [VarDesc] {
    fn count(&self) -> usize {
        self.len()
    }

    fn get(&self, position: usize) -> Result<VarDesc, MapError> {
        Ok(self[position].clone())
    }
}

/// What is left to do once a plan of [`offload`] has succeeded: the clauses, each with its
/// variable's position, whose memory the kernel allocates.
#[derive(Clone, Debug, Default)]
pub struct SinkAllocations(pub(super) Vec<(usize, Sides<Operand>, Modifiers)>);

impl SinkAllocations {
    /// Whether there is nothing to [adopt](Self::adopt).
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Plans to take over the memory of the `preallocated` pointers, whose values the host has by
    /// now, and to copy from it.
    pub fn adopt(
        &self,
        planning: &mut Planning<'_>,
        memory: &impl HostMemory,
        offload: &Offload<'_>,
    ) -> Result<(), PlanError> {
        let mut planner = Planner::new(planning, memory, offload);
        self.0.iter().try_for_each(|(position, sides, modifiers)| {
            planner.planning.item = *position;
            planner.adopt(sides, modifiers)
        })
    }
}

/// The state of one offload's planning.
pub(super) struct Planner<'a, 'p, M> {
    pub(super) planning: &'a mut Planning<'p>,
    pub(super) memory: &'a M,
    pub(super) offload: &'a Offload<'a>,
    pub(super) frame: Option<Place>,
    /// The target pointers that get their values from this plan, by their own addresses.
    pub(super) new_targets: Vec<(HostAddr, Place)>,
    /// The arrays of pointers that are yet to be expanded.
    arrays: Vec<(Cell, Box<PointerArray>)>,
    /// Whether even a transfer must run its entry.
    pub(super) needs_sink: bool,
    pub(super) sink_allocations: SinkAllocations,
}

/// Plans an offload.
#[inline]
pub fn offload(
    planning: &mut Planning<'_>,
    memory: &impl HostMemory,
    offload: &Offload<'_>,
    vars: &(impl VarDescs + ?Sized),
) -> Result<SinkAllocations, PlanError> {
    let mut planner = Planner::new(planning, memory, offload);
    for position in 0..vars.count() {
        planner.planning.item = position;
        let is_simple = |&(span, _): &(Span<HostAddr>, _)| {
            offload.rules == Rules::Intel && span.len() <= LARGEST_MARSHALLED
        };
        match vars.plain_value(position).filter(is_simple) {
            Some((span, direction)) => planner.value(position, span, direction)?,
            None => planner.variable(vars, position)?,
        }
    }
    if !planner.arrays.is_empty() {
        planner.expand_arrays()?;
    }
    let Planner { needs_sink, sink_allocations, .. } = planner;
    let plan = &mut *planning.plan;
    let entry = match offload.body {
        Body::Kernel(entry) => Some(entry),
        Body::Transfer(entry) => entry.filter(|_| needs_sink),
    };
    if let Some(entry) = entry {
        plan.call = Some(Call::Entry);
        plan.is_transfer = matches!(offload.body, Body::Transfer(_));
        plan.entry.extend_from_slice(entry);
    } else {
        plan.vars.clear();
        plan.cells.clear();
    }
    Ok(sink_allocations)
}

impl<'a, 'p, M: HostMemory> Planner<'a, 'p, M> {
    #[inline]
    fn new(planning: &'a mut Planning<'p>, memory: &'a M, offload: &'a Offload<'a>) -> Self {
        let (frame, new_targets, arrays, needs_sink, sink_allocations) = Default::default();
        Self { planning, memory, offload, frame, new_targets, arrays, needs_sink, sink_allocations }
    }

    /// Each pointer has a clause and a cell of its own. They come after all other variables, one of
    /// which may hold the array.
    fn expand_arrays(&mut self) -> Result<(), PlanError> {
        for (cell, array) in std::mem::take(&mut self.arrays) {
            self.planning.item = cell.variable as usize;
            let memory = self.memory;
            array.expand(memory, |offset, clause| self.clause(cell.moved(offset), clause))?;
        }
        Ok(())
    }

    /// Under Intel's rules, a plain value has nothing to be looked up, counted or paired.
    #[inline]
    fn value(
        &mut self,
        position: usize,
        span: Span<HostAddr>,
        direction: Direction,
    ) -> Result<(), MapError> {
        let kinds = Kinds { source: Kind::Data, destination: Kind::Data };
        let cell =
            Cell { variable: position as u32, kinds, is_into: false, indirections: 0, offset: 0 };
        self.order_sink(cell, Var::Value { span: span.check_not_null()?, direction })
    }

    #[inline(never)]
    fn variable(
        &mut self,
        vars: &(impl VarDescs + ?Sized),
        position: usize,
    ) -> Result<(), PlanError> {
        let var = vars.get(position)?;
        self.clause(cell_of(position, &var), var.clause)
    }

    fn clause(&mut self, cell: Cell, clause: Clause) -> Result<(), PlanError> {
        match clause {
            Clause::Data(sides, modifiers) => return self.data(cell, &sides, &modifiers),
            Clause::Function(sides) => return Ok(self.function(cell, &sides)?),
            Clause::DopeVector(sides) => return Ok(self.dope_vector(cell, &sides)?),
            Clause::Frame(locals) => return self.enter_frame(cell, locals),
            Clause::UseDevicePointer(at, direction) => self.use_device_pointer(at, direction)?,
            Clause::Pointers(array) => self.arrays.push((cell, array)),
            Clause::Idle => {}
        }
        // The sink checks the kinds of every variable.
        self.tell_sink(cell, Var::Nothing);
        Ok(())
    }

    #[inline]
    pub(super) fn tell_sink(&mut self, cell: Cell, var: Var) {
        self.planning.plan.cells.push(cell);
        self.planning.plan.vars.push(var);
    }

    /// Adds a step without which the offload means nothing.
    #[inline]
    pub(super) fn order_sink(&mut self, cell: Cell, var: Var) -> Result<(), MapError> {
        if self.offload.body == Body::Transfer(None) {
            return Err(MapError::NoEntry);
        }
        self.needs_sink = true;
        self.tell_sink(cell, var);
        Ok(())
    }

    pub(super) fn read_pointer(&self, at: HostAddr) -> Result<HostAddr, MapError> {
        Ok(self.memory.read_pointer(pointer_at(at)?.start()))
    }

    fn function(&mut self, cell: Cell, sides: &Sides<HostAddr>) -> Result<(), MapError> {
        let (&at, _, direction) = sides.split();
        let (value, functions) = (self.read_pointer(at)?, self.offload.functions);
        if direction.is_in() && functions.name_of_pointer(value.get()).is_none() {
            return Err(MapError::UnknownFunction(value));
        }
        self.planning.plan.functions = Some(Arc::clone(functions));
        self.order_sink(cell, Var::Function { at, value, direction })
    }

    fn dope_vector(&mut self, cell: Cell, sides: &Sides<Span<HostAddr>>) -> Result<(), MapError> {
        let whole = sides.split().0.check_not_null()?;
        let base = pointer_at(whole.start())?;
        if !whole.contains(base) {
            return Err(MapError::Malformed("a dope vector is smaller than its base address"));
        }
        if whole.len() > LARGEST_MARSHALLED {
            return Err(MapError::Malformed("a dope vector is larger than 64 KiB"));
        }
        let span = Span::between(base.end(), whole.end());
        let cell = cell.moved(span.start().offset_from(whole.start()));
        self.order_sink(cell, Var::Value { span, direction: Direction::In })
    }

    fn enter_frame(&mut self, cell: Cell, locals: Span<HostAddr>) -> Result<(), PlanError> {
        if locals.is_empty() {
            return Err(MapError::ZeroLength.into());
        }
        let place = self.planning.enter_frame(self.offload.caller, locals)?;
        self.frame = Some(place);
        self.needs_sink |= self.planning.is_new(place);
        let address = place.translate(locals.start());
        self.tell_sink(cell, Var::Pointer { address, len: locals.len() });
        Ok(())
    }

    /// An association of the pointer's own bytes remembers its value meanwhile, as its base.
    fn use_device_pointer(&mut self, at: HostAddr, direction: Direction) -> Result<(), PlanError> {
        let (pointer, value) = (pointer_at(at)?, self.read_pointer(at)?);
        let value = match self.planning.find(Space::Lent, pointer)? {
            None if direction.is_in() => {
                let target = self.planning.find(Space::Host, Span::empty(value))?;
                let target = target.ok_or(MapError::NotPresent(Span::empty(value)))?;
                let loan = self.planning.create_unbacked(Space::Lent, pointer, value);
                self.planning.retain(loan);
                target.translate(value)
            }
            Some(loan) if direction == Direction::Out => {
                self.planning.release_at_end(loan);
                Word::Literal(self.planning.base_of(loan).get())
            }
            _ => return Err(MapError::UnbalancedUseDevicePtr.into()),
        };
        self.planning.plan.host_stores.push(HostStore { at, value });
        Ok(())
    }
}

/// The bytes of the pointer variable at `at`.
#[inline]
pub(super) fn pointer_at(at: HostAddr) -> Result<Span<HostAddr>, MapError> {
    Span::new(at, ByteLen::POINTER)?.check_not_null()
}

/// How the sink gets from the variable that its entry lists to the bytes that are meant.
#[inline]
fn cell_of(position: usize, &VarDesc { kinds, member, ref clause }: &VarDesc) -> Cell {
    let is_into = match clause {
        Clause::Data(sides, _) => sides.device_is_into(),
        Clause::Function(sides) => sides.device_is_into(),
        Clause::DopeVector(sides) => sides.device_is_into(),
        Clause::Pointers(array) => array.sides.device_is_into(),
        Clause::Idle | Clause::Frame(_) | Clause::UseDevicePointer(..) => false,
    };
    let is_behind_pointer = match if is_into { kinds.destination } else { kinds.source } {
        Kind::DvPtrData | Kind::DvPtrDataSlice => true,
        Kind::DataPtrArray => !is_into,
        _ => false,
    };
    let indirections = u8::from(is_behind_pointer) + u8::from(member.is_some());
    Cell { variable: position as u32, kinds, is_into, indirections, offset: member.unwrap_or(0) }
}
