//! Which bytes a clause moves, and how they travel.

use super::motion::{Motion, UNKNOWN_ADDRESS};
use super::planner::{LARGEST_MARSHALLED, Planner, pointer_at};
use super::{Direction, Extent, Home, Modifiers, Operand, Pattern, Rules, Sides};
use crate::plan::{Backing, Cell, Layout, Var, Word};
use crate::section::Section;
use crate::table::{Place, Space};
use crate::{Address, ByteLen, HostAddr, HostMemory, MapError, PlanError, Span};

/// The largest value that is copied into the message of a queued offload.
const LARGEST_QUEUED: ByteLen = ByteLen::new(4 << 30);

impl<M: HostMemory> Planner<'_, '_, M> {
    pub(super) fn data(
        &mut self,
        cell: Cell,
        sides: &Sides<Operand>,
        modifiers: &Modifiers,
    ) -> Result<(), PlanError> {
        let (mut motion, operand) = (self.measure(sides, modifiers)?, sides.split().1);
        let (Operand::Variable(at, _) | Operand::Pointer(at, _)) = *operand;
        let var = match (operand, modifiers.home) {
            (_, Home::Frame) => self.in_frame(at, &mut motion)?,
            (Operand::Variable(..), _) => return self.in_variable(cell, at, &mut motion),
            (Operand::Pointer(..), Home::DevicePointer) => Var::Pointer {
                address: Word::Literal(self.read_pointer(at)?.get()),
                len: ByteLen::ZERO,
            },
            (Operand::Pointer(..), Home::Preallocated) if modifiers.alloc_if => {
                if motion.direction.is_in() {
                    return Err(MapError::InWithPreallocated.into());
                }
                self.allocation(UNKNOWN_ADDRESS, &motion)?;
                self.sink_allocations.0.push((
                    self.planning.item,
                    sides.clone(),
                    modifiers.clone(),
                ));
                let address = Var::Value { span: pointer_at(at)?, direction: Direction::Out };
                return Ok(self.add_required_step(cell, address)?);
            }
            (Operand::Pointer(..), _) => self.behind_pointer(at, &mut motion)?,
        };
        self.add_step(cell, var);
        Ok(())
    }

    pub(super) fn adopt(
        &mut self,
        sides: &Sides<Operand>,
        modifiers: &Modifiers,
    ) -> Result<(), PlanError> {
        if let Operand::Pointer(at, _) = *sides.split().1 {
            self.behind_pointer(at, &mut self.measure(sides, modifiers)?)?;
        }
        Ok(())
    }

    fn measure<'m>(
        &self,
        sides: &Sides<Operand>,
        modifiers: &'m Modifiers,
    ) -> Result<Motion<'m>, MapError> {
        let (host, device, direction) = sides.split();
        let is_on_host = !matches!(
            (device, modifiers.home),
            (Operand::Pointer(..), Home::Target | Home::Preallocated)
        );
        let (host_pattern, device_pattern, destination) = match sides {
            Sides::Same(both, _) => {
                let pattern = self.source_pattern(both, is_on_host)?;
                (pattern.clone(), pattern, None)
            }
            Sides::In { host, device } => {
                let source = self.source_pattern(host, true)?;
                let (fitted, destination) = destination_pattern(device, &source)?;
                (source, fitted, destination.cloned())
            }
            Sides::Out { device, host } => {
                let source = self.source_pattern(device, is_on_host)?;
                (destination_pattern(host, &source)?.0, source, None)
            }
        };
        // A `targetptr` has no bytes on the host, unless an `into` names another variable's.
        let has_host_side = is_on_host || !matches!(sides, Sides::Same(..));
        let host_origin = if has_host_side { self.origin(host)? } else { UNKNOWN_ADDRESS };
        let (host, device) = (host_pattern, device_pattern);
        let motion = Motion { direction, modifiers, host_origin, host, device, destination };
        if motion.moves_bytes() {
            if !has_host_side {
                return Err(MapError::TargetWithoutInto);
            }
            motion.for_each_part(UNKNOWN_ADDRESS, |host, _| {
                host.extent().check_not_null().map(drop)
            })?;
        }
        Ok(motion)
    }

    fn origin(&self, operand: &Operand) -> Result<HostAddr, MapError> {
        match *operand {
            Operand::Variable(at, _) => Ok(at),
            Operand::Pointer(at, _) => self.read_pointer(at),
        }
    }

    fn source_pattern(&self, operand: &Operand, is_on_host: bool) -> Result<Pattern, MapError> {
        let (Operand::Variable(_, extent) | Operand::Pointer(_, extent)) = operand;
        match extent {
            Extent::Pattern(pattern) => Ok(pattern.clone()),
            Extent::Text if is_on_host => {
                let first = Span::new(self.origin(operand)?, ByteLen::new(1))?.check_not_null()?;
                Ok(Pattern::bytes(self.memory.c_string_size(first.start())))
            }
            Extent::Text | Extent::AsSource => Err(MapError::Malformed("the source has no length")),
        }
    }

    /// Plans for the bytes of a variable. Those of a static are copied straight to the sink's
    /// static, and any others travel in the messages.
    fn in_variable(
        &mut self,
        cell: Cell,
        at: HostAddr,
        motion: &mut Motion<'_>,
    ) -> Result<(), PlanError> {
        if motion.direction != Direction::NoCopy && !motion.moves_bytes() {
            return Err(MapError::ZeroLength.into());
        }
        if motion.modifiers.home == Home::Static
            && let Some(place) = self.planning.find(Space::Host, motion.needs(at)?)?
        {
            if self.offload.rules == Rules::OpenMp {
                self.count(place, motion);
            }
            self.copy(place, at, motion)?;
        } else if motion.modifiers.home != Home::DevicePointer {
            self.count_automatic(motion)?;
        }
        Ok(self.by_value(cell, at, motion)?)
    }

    fn by_value(&mut self, cell: Cell, at: HostAddr, motion: &Motion<'_>) -> Result<(), MapError> {
        let direction = motion.direction;
        self.add_step(cell, Var::Nothing);
        if direction == Direction::NoCopy {
            return Ok(());
        }
        motion.for_each_part(at, |host, device| {
            let cell = cell.moved(device.start().offset_from(at));
            let sections = self.planning.plan.strided.len();
            let is_taken_now = self.offload.is_queued && direction.is_in();
            if is_taken_now && host.shape().bytes() > LARGEST_QUEUED {
                return Err(MapError::Malformed("a queued offload's value is larger than 4 GiB"));
            }
            let var = if host.shape().bytes() <= LARGEST_MARSHALLED || is_taken_now {
                Var::Strided { sections, direction }
            } else {
                Var::Staged { sections, address: self.stage(&host, direction)?, direction }
            };
            self.planning.plan.strided.push((host, device.shape().clone()));
            self.add_required_step(cell, var)
        })
    }

    /// Plans to copy `host` to and from a buffer of its own, without its gaps.
    fn stage(&mut self, host: &Section<HostAddr>, direction: Direction) -> Result<Word, MapError> {
        let packed = Span::new(UNKNOWN_ADDRESS, host.shape().bytes())?;
        let slot = self.planning.temporary(Backing::Fresh(Layout::new(packed.len())));
        let place = Place { slot, host: packed };
        for way in direction.ways() {
            self.planning.copy_between(way, host.clone(), place, &packed.into());
        }
        Ok(place.translate(UNKNOWN_ADDRESS))
    }

    fn in_frame(&mut self, at: HostAddr, motion: &mut Motion<'_>) -> Result<Var, PlanError> {
        let frame = self.frame.ok_or(MapError::NoFrame)?;
        let needed = motion.needs(at)?;
        if !frame.host.contains(needed) {
            let allocation = frame.host;
            return Err(MapError::OutsideAllocation { section: needed, allocation }.into());
        }
        self.count_automatic(motion)?;
        self.copy(frame, at, motion)?;
        Ok(Var::Nothing)
    }

    /// Under OpenMP's rules, counts the references to a variable whose memory the sink has.
    fn count_automatic(&mut self, motion: &mut Motion<'_>) -> Result<(), PlanError> {
        if self.offload.rules == Rules::Intel || !motion.modifiers.counts() {
            return Ok(());
        }
        let variable = motion.host.at(motion.host_origin)?.extent();
        let space = Space::Automatic(self.offload.caller.thread as u32);
        let place = match self.planning.find(space, variable)? {
            Some(place) => place,
            None if motion.modifiers.alloc_if && !variable.is_empty() => {
                self.planning.create_unbacked(space, variable, variable.start())
            }
            None => return Ok(()),
        };
        self.count(place, motion);
        Ok(())
    }
}

/// The bytes of an `into` that `source` fills, and all that it names.
fn destination_pattern<'a>(
    operand: &'a Operand,
    source: &Pattern,
) -> Result<(Pattern, Option<&'a Pattern>), MapError> {
    let (Operand::Variable(_, extent) | Operand::Pointer(_, extent)) = operand;
    match extent {
        Extent::Pattern(destination) => {
            Ok((destination.fitted_to(source.shape())?, Some(destination)))
        }
        Extent::Text | Extent::AsSource => Ok((Pattern::bytes(source.shape().bytes()), None)),
    }
}
