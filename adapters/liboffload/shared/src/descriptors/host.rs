//! From the host's descriptors to the domain's clauses. No other code depends on a descriptor's
//! kind.

use offsim_domain::intel::{
    self, Clause, Direction, Extent, Home, Kind, Kinds, Modifiers, Operand, Pattern, Pointee,
    Range, Release, Sides, VarDescs,
};
use offsim_domain::{Address, HostAddr, MapError, Span};

use super::arrays::{Reader, length};
use super::{Flags, PointerArray, VarDesc};

/// The host's descriptors of one offload.
#[derive(Clone, Copy, Debug)]
pub struct Descriptors<'a> {
    vars: &'a [VarDesc],
    reader: Reader,
}

impl<'a> Descriptors<'a> {
    /// # Safety
    /// For as long as the result lives, each pointer in `vars` must be null or point at what its
    /// kind and flags say, and so must each pointer that is reached from there. The pointers of a
    /// variable that is neither copied, allocated nor freed may be invalid.
    #[inline]
    pub unsafe fn new(vars: &'a [VarDesc]) -> Self {
        // SAFETY: this reader follows only the pointers of `vars`, as their kinds and flags
        // describe them, and our caller keeps those valid while `self` lives.
        Self { vars, reader: unsafe { Reader::new() } }
    }
}

impl VarDescs for Descriptors<'_> {
    #[inline]
    fn count(&self) -> usize {
        self.vars.len()
    }

    #[inline]
    fn plain_value(&self, position: usize) -> Option<(Span<HostAddr>, Direction)> {
        let var = &self.vars[position];
        let is_plain =
            var.kinds == Kind::Data as u8 * 0x11 && var.flags.is_empty() && var.into.is_null();
        let len = var
            .size
            .checked_mul(var.count)
            .filter(|_| is_plain && var.size > 0 && var.count > 0)?;
        let span = Span::new(HostAddr::of(var.ptr), length(len).ok()?).ok()?;
        Some((span, direction_of(var))).filter(|&(_, direction)| direction != Direction::NoCopy)
    }

    fn get(&self, position: usize) -> Result<intel::VarDesc, MapError> {
        let var = &self.vars[position];
        // SAFETY: by the contract of `Descriptors::new`, a pointer of the extended kind is null or
        // points at an `ExtendedType`.
        let (kinds, source, into) = unsafe { var.ends() }?;
        let source = End { kind: kinds.source, at: HostAddr::of(source), is_source: true };
        let into = End { kind: kinds.destination, at: HostAddr::of(into), is_source: false };
        let direction = direction_of(var);
        let (sides, device) = match direction {
            _ if into.at == HostAddr::default() => (Sides::Same(source, direction), source),
            Direction::In => (Sides::In { host: source, device: into }, into),
            Direction::Out => (Sides::Out { device: source, host: into }, source),
            // With nothing to move, the destination is only mentioned.
            Direction::NoCopy => (Sides::Same(source, direction), source),
            Direction::InOut => return Err(MapError::Malformed("`inout` cannot have an `into`")),
        };
        let is_member = match device.kind {
            Kind::DataPtrArray => var.flags.contains(Flags::IS_POINTER),
            kind => kind as u8 >= Kind::DataPtrPtr as u8,
        };
        let decoder = Decoder { var, reader: self.reader, direction, device };
        let clause = decoder.clause(position, kinds, sides)?;
        Ok(intel::VarDesc { kinds, member: is_member.then_some(var.offset), clause })
    }
}

#[inline]
fn direction_of(var: &VarDesc) -> Direction {
    match var.direction & VarDesc::INOUT {
        VarDesc::NOCOPY => Direction::NoCopy,
        VarDesc::IN => Direction::In,
        VarDesc::OUT => Direction::Out,
        _ => Direction::InOut,
    }
}

/// A descriptor's source or destination.
#[derive(Clone, Copy)]
struct End {
    kind: Kind,
    at: HostAddr,
    is_source: bool,
}

struct Decoder<'a> {
    var: &'a VarDesc,
    reader: Reader,
    direction: Direction,
    /// The end that is on the device.
    device: End,
}

impl Decoder<'_> {
    #[inline]
    fn clause(&self, position: usize, kinds: Kinds, sides: Sides<End>) -> Result<Clause, MapError> {
        let (var, modifiers) = (self.var, self.modifiers());
        let family = |kind| match kind {
            Kind::FuncPtrPtr => Some(Kind::FuncPtr),
            Kind::FuncPtr | Kind::Dv | Kind::DataPtrArray => Some(kind),
            _ => None,
        };
        if !matches!(sides, Sides::Same(..)) && family(kinds.source) != family(kinds.destination) {
            return Err(MapError::Malformed("its `into` is of a kind that cannot hold its source"));
        }
        let is_idle = modifiers.leave_idle(self.direction);
        let is_frame =
            (position, modifiers.home, self.direction) == (0, Home::Frame, Direction::NoCopy);
        Ok(match kinds.source {
            Kind::ExtendedType | Kind::FuncPtrArray | Kind::VoidPtrArray | Kind::StringPtrArray => {
                return Err(MapError::UnknownKind(kinds.source as u32));
            }
            Kind::DataPtrArray => self.pointers(sides, modifiers)?,
            // A frame is needed whatever `alloc_if` says, since the kernel's locals live there.
            Kind::DataPtr if is_frame && (var.count > 0 || !is_idle) => {
                Clause::Frame(Span::new(self.device.at, length(var.count)?)?)
            }
            _ if is_idle => Clause::Idle,
            _ if var.flags.contains(Flags::USE_DEVICE_PTR) => {
                Clause::UseDevicePointer(self.pointer_variable(self.device)?, self.direction)
            }
            Kind::FuncPtr | Kind::FuncPtrPtr => Clause::Function(sides.try_map(|end| Ok(end.at))?),
            Kind::Dv => {
                let bytes = |end: End| Span::new(end.at, length(var.size)?);
                Clause::DopeVector(sides.for_descriptor().try_map(bytes)?)
            }
            Kind::DvPtr => self.data(sides.for_descriptor(), modifiers)?,
            _ => self.data(sides, modifiers)?,
        })
    }

    /// The variable's modifiers, except those for which another struct must be read.
    #[inline]
    fn modifiers(&self) -> Modifiers {
        let VarDesc { flags, alloc_if, free_if, align, into, .. } = *self.var;
        let is_static = match self.device {
            End { is_source: false, .. } => Flags::IS_STATIC_DSTN,
            _ if into.is_null() => Flags::IS_STATIC | Flags::IS_STATIC_DSTN,
            _ => Flags::IS_STATIC,
        };
        let homes = [
            (Flags::IS_STACK_BUF, Home::Frame),
            (Flags::PREALLOCATED, Home::Preallocated),
            (Flags::TARGETPTR, Home::Target),
            (Flags::IS_DEVICE_PTR, Home::DevicePointer),
            (Flags::PIN, Home::Pinned),
            (is_static, Home::Static),
        ];
        let home = homes.into_iter().find(|&(flag, _)| flags.intersects(flag));
        Modifiers {
            home: home.map_or(Home::Ordinary, |(_, home)| home),
            alloc_if: alloc_if != 0,
            release: if free_if == 0 { Release::Keep } else { self.release() },
            always_copy: flags.contains(Flags::ALWAYS_COPY),
            may_be_empty: matches!(
                self.device.kind,
                Kind::DvData | Kind::DvDataSlice | Kind::DvPtrData | Kind::DvPtrDataSlice
            ),
            align: align.into(),
            alloc: None,
            intervals: None,
        }
    }

    fn release(&self) -> Release {
        if self.var.flags.contains(Flags::ALWAYS_DELETE) { Release::Delete } else { Release::Free }
    }

    #[inline]
    fn data(&self, sides: Sides<End>, mut modifiers: Modifiers) -> Result<Clause, MapError> {
        if !self.var.alloc.is_null() {
            modifiers.alloc = Some(self.reader.pattern(HostAddr::of(self.var.alloc))?.1);
        }
        let has_members = self.var.flags.contains(Flags::IS_NON_CONT_STRUCT);
        let host_is_source = !matches!(sides, Sides::Out { .. });
        let mut is_allocated = true;
        let operands = sides.try_map(|end| {
            let operand = if has_members && end.is_source == host_is_source {
                self.members(end, &mut modifiers)
            } else {
                self.operand(end)
            }?;
            is_allocated &= operand.is_some() || !end.is_source;
            Ok(operand)
        })?;
        if !is_allocated {
            return Ok(Clause::Idle);
        }
        let allocated =
            |it: Option<_>| it.ok_or(MapError::Malformed("its `into` is not allocated"));
        Ok(Clause::Data(operands.try_map(allocated)?, modifiers))
    }

    /// The bytes that an end names. A Fortran array that is not allocated has none.
    #[inline]
    fn operand(&self, end: End) -> Result<Option<Operand>, MapError> {
        let (VarDesc { size, count, .. }, at) = (*self.var, end.at);
        let elements = |count| match end {
            End { is_source: true, .. } => Pattern::elements(size, count).map(Extent::Pattern),
            End { is_source: false, .. } => Ok(Extent::AsSource),
        };
        let section = |operand: fn(HostAddr, Extent) -> Operand| {
            self.reader.pattern(at).map(|(base, pattern)| operand(base, Extent::Pattern(pattern)))
        };
        Ok(Some(match end.kind {
            Kind::Data | Kind::VoidPtr | Kind::VoidPtrPtr => {
                Operand::Variable(at, elements(count)?)
            }
            Kind::StringPtr | Kind::StringPtrPtr if size == 0 => Operand::Pointer(at, Extent::Text),
            Kind::DataPtr | Kind::DataPtrPtr | Kind::StringPtr | Kind::StringPtrPtr => {
                Operand::Pointer(at, elements(count)?)
            }
            Kind::DvPtr => Operand::Pointer(at, elements(1)?),
            Kind::CeanVar => section(Operand::Variable)?,
            Kind::CeanVarPtr | Kind::CeanVarPtrPtr => section(Operand::Pointer)?,
            Kind::DvData | Kind::DvPtrData if self.var.flags.contains(Flags::HAS_LENGTH) => {
                return self.fortran(end, |array| array.first(count));
            }
            Kind::DvData | Kind::DvPtrData => return self.fortran(end, intel::DopeVector::whole),
            Kind::DvDataSlice | Kind::DvPtrDataSlice => {
                let (at, dims) = self.reader.slice(at)?;
                return self.fortran(End { at, ..end }, |array| array.slice(&dims));
            }
            kind => return Err(MapError::UnknownKind(kind as u32)),
        }))
    }

    fn fortran(
        &self,
        end: End,
        select: impl FnOnce(&intel::DopeVector) -> Result<Pattern, MapError>,
    ) -> Result<Option<Operand>, MapError> {
        let at = self.pointer_variable(end)?;
        let pattern = self.reader.dope_vector(at)?.as_ref().map(select).transpose()?;
        Ok(pattern.map(|pattern| Operand::Pointer(at, Extent::Pattern(pattern))))
    }

    /// The address of the pointer to an end's elements. In a dope vector, that is its first word.
    fn pointer_variable(&self, End { kind, at, .. }: End) -> Result<HostAddr, MapError> {
        match kind {
            Kind::DvPtr | Kind::DvPtrData | Kind::DvPtrDataSlice => {
                self.reader.read(at, "the pointer to a dope vector is null").map(HostAddr::new)
            }
            Kind::CeanVarPtr | Kind::CeanVarPtrPtr => Ok(self.reader.section(at)?.0),
            _ => Ok(at),
        }
    }

    /// The struct of which only some members move. They go into `modifiers`.
    fn members(&self, end: End, modifiers: &mut Modifiers) -> Result<Option<Operand>, MapError> {
        let (at, intervals) = self.reader.intervals(end.at)?;
        let ends = intervals.iter().map(|it| it.offset.saturating_add_unsigned(it.len.get()));
        let whole = Pattern::elements(1, ends.fold(self.var.size.max(0), i64::max))?;
        let whole = if end.is_source { Extent::Pattern(whole) } else { Extent::AsSource };
        modifiers.intervals = Some(intervals);
        Ok(Some(match end.kind {
            Kind::Data | Kind::VoidPtr | Kind::VoidPtrPtr | Kind::CeanVar => {
                Operand::Variable(at, whole)
            }
            Kind::DvData | Kind::DvDataSlice | Kind::DvPtrData | Kind::DvPtrDataSlice => {
                return self
                    .fortran(End { at, kind: Kind::DvData, ..end }, intel::DopeVector::whole);
            }
            _ => Operand::Pointer(at, whole),
        }))
    }

    fn pointers(&self, sides: Sides<End>, modifiers: Modifiers) -> Result<Clause, MapError> {
        let (var, reader) = (self.var, self.reader);
        let mut options = PointerArray::default();
        let sides = sides.try_map(|End { at, is_source, .. }| {
            if !is_source {
                return reader.list(at);
            }
            options = reader.read(at, "an array of pointers has no description")?;
            reader.list(HostAddr::of(options.pointers))
        })?;
        let listed = |bit, slot, default| {
            reader.each(options.fields & bit != 0, HostAddr::of(slot), default)
        };
        // Each option has two bits in `fields`: one for an integer, and the next for an array.
        let given = |bit, slot: *const std::ffi::c_void, default| {
            let is_given = options.fields & bit != 0;
            listed(
                bit << 1,
                slot,
                if is_given { (slot.addr() as u64).cast_signed() } else { default },
            )
        };
        let code = options.fields & 0x3F;
        let pointee = match Kind::from_code(code) {
            Some(Kind::DataPtrArray) => Pointee::Data,
            Some(Kind::FuncPtrArray) => Pointee::Function,
            Some(Kind::VoidPtrArray) => Pointee::Void,
            Some(Kind::StringPtrArray) => Pointee::Text,
            _ => return Err(MapError::UnknownKind(code)),
        };
        Ok(Clause::Pointers(Box::new(intel::PointerArray {
            pointee,
            sides,
            size: var.size,
            extent: Range {
                start: given(PointerArray::EXTENT_START_IS_SCALAR, options.extent_start, 0)?,
                length: given(
                    PointerArray::EXTENT_ELEMENTS_IS_SCALAR,
                    options.extent_elements,
                    var.count,
                )?,
            },
            into_extent: Range {
                start: given(PointerArray::INTO_START_IS_SCALAR, options.into_start, 0)?,
                length: given(
                    PointerArray::INTO_ELEMENTS_IS_SCALAR,
                    options.into_elements,
                    var.count,
                )?,
            },
            alloc_extent: Range {
                start: given(PointerArray::ALLOC_START_IS_SCALAR, options.alloc_start, 0)?,
                length: given(PointerArray::ALLOC_ELEMENTS_IS_SCALAR, options.alloc_elements, 0)?,
            },
            align: listed(PointerArray::ALIGN_IS_ARRAY, options.align, var.align.into())?,
            alloc_if: listed(
                PointerArray::ALLOC_IF_IS_ARRAY,
                options.alloc_if,
                var.alloc_if.into(),
            )?,
            free_if: listed(PointerArray::FREE_IF_IS_ARRAY, options.free_if, var.free_if.into())?,
            modifiers: Modifiers { release: self.release(), ..modifiers },
        })))
    }
}
