//! Planning each clause of an offload in turn.

use std::sync::Arc;

use super::planner::{LARGEST_MARSHALLED, Planner, pointer_at};
use super::{
    Body, Clause, Direction, Kind, Kinds, Offload, Rules, Sides, SinkAllocations, VarDesc, VarDescs,
};
use crate::plan::{Call, Cell, HostStore, Var, Word};
use crate::table::{Planning, Space};
use crate::{Address, HostAddr, HostMemory, MapError, PlanError, Span};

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

impl SinkAllocations {
    /// Plans to take over the memory of the `preallocated` pointers, whose values have now come
    /// back to the host, and to copy from it.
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

impl<M: HostMemory> Planner<'_, '_, M> {
    /// Gives each pointer of each array a clause and a cell of its own. They are planned after all
    /// other variables, because one of those may hold the array itself.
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
        self.add_required_step(cell, Var::Value { span: span.check_not_null()?, direction })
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
        self.add_step(cell, Var::Nothing);
        Ok(())
    }

    fn function(&mut self, cell: Cell, sides: &Sides<HostAddr>) -> Result<(), MapError> {
        let (&at, _, direction) = sides.split();
        let (value, functions) = (self.read_pointer(at)?, self.offload.functions);
        if direction.is_in() && functions.name_of_pointer(value.get()).is_none() {
            return Err(MapError::UnknownFunction(value));
        }
        self.planning.plan.functions = Some(Arc::clone(functions));
        self.add_required_step(cell, Var::Function { at, value, direction })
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
        self.add_required_step(cell, Var::Value { span, direction: Direction::In })
    }

    fn enter_frame(&mut self, cell: Cell, locals: Span<HostAddr>) -> Result<(), PlanError> {
        if locals.is_empty() {
            return Err(MapError::ZeroLength.into());
        }
        let place = self.planning.enter_frame(self.offload.caller, locals)?;
        self.frame = Some(place);
        self.needs_sink |= self.planning.is_new(place);
        let address = place.translate(locals.start());
        self.add_step(cell, Var::Pointer { address, len: locals.len() });
        Ok(())
    }

    /// While the pointer holds a device address, its original value is kept as the base of an
    /// association of the pointer's own bytes.
    fn use_device_pointer(&mut self, at: HostAddr, direction: Direction) -> Result<(), PlanError> {
        let (pointer, value) = (pointer_at(at)?, self.read_pointer(at)?);
        let value = match self.planning.find(Space::Translated, pointer)? {
            None if direction.is_in() => {
                let target = self.planning.find(Space::Host, Span::empty(value))?;
                let target = target.ok_or(MapError::NotPresent(Span::empty(value)))?;
                let record = self.planning.create_unbacked(Space::Translated, pointer, value);
                self.planning.retain(record);
                target.translate(value)
            }
            Some(record) if direction == Direction::Out => {
                self.planning.release_at_end(record);
                Word::Literal(self.planning.base_of(record).get())
            }
            _ => return Err(MapError::UnbalancedUseDevicePtr.into()),
        };
        self.planning.plan.host_stores.push(HostStore { at, value });
        Ok(())
    }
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
