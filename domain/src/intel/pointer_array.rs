//! Arrays of pointers: `in(rows[0:n] : extent(0:len[0:n]) alloc_if(fresh[0:n]))`.

use super::pattern::unsigned;
use super::{CeanDim, Clause, Extent, Modifiers, Operand, Pattern, Release, Sides};
use crate::{Address, ByteLen, HostAddr, HostMemory, MapError};

/// A clause for each pointer in a section of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PointerArray {
    /// What the pointers point at.
    pub pointee: Pointee,
    /// The pointers. An `into` has at least as many as the source.
    pub sides: Sides<List>,
    /// The size of an element behind a pointer.
    pub size: i64,
    /// The elements that move.
    pub extent: Range,
    /// Where they go under an `into`. With a length of 0, there is room for just the source.
    pub into_extent: Range,
    /// The elements to allocate. A length of 0 gives the default.
    pub alloc_extent: Range,
    /// Each pointer's alignment.
    pub align: Each,
    /// Not 0 for each pointer that takes a reference.
    pub alloc_if: Each,
    /// Not 0 for each pointer that drops one.
    pub free_if: Each,
    /// The rest, which all pointers share.
    pub modifiers: Modifiers,
}

/// What the pointers of a [`PointerArray`] point at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee {
    /// Elements.
    Data,
    /// C strings.
    Text,
    /// Functions.
    Function,
    /// Nothing that moves. The pointers themselves do.
    Void,
}

/// A section of an array of integers or pointers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List {
    /// The array's first element.
    pub origin: HostAddr,
    /// The section.
    pub pattern: Pattern,
    /// The size of an element: 1, 2, 4 or 8.
    pub width: u64,
}

/// A number for each pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Each {
    /// One for all.
    Same(i64),
    /// These, in order.
    Listed(List),
}

/// A run of elements for each pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    /// The index of the first.
    pub start: Each,
    /// Their number.
    pub length: Each,
}

type Values<'a, T> = Box<dyn Iterator<Item = T> + 'a>;

impl List {
    fn len(&self) -> u64 {
        self.pattern.shape().bytes().get().checked_div(self.width).unwrap_or(0)
    }

    /// The address of each element, of which there must be `wanted` or more.
    fn addresses(&self, what: &'static str, wanted: u64) -> Result<Values<'_, HostAddr>, MapError> {
        let width = self.width;
        if !matches!(width, 1 | 2 | 4 | 8)
            || !self.pattern.shape().run().get().is_multiple_of(width)
        {
            return Err(MapError::ListWidth { what, width });
        }
        if self.len() < wanted {
            return Err(MapError::ShortList { what, len: self.len(), wanted });
        }
        let section = self.pattern.at(self.origin)?;
        section.extent().check_not_null()?;
        let elements = section.runs().flat_map(move |run| {
            (run.start().get()..run.end().get()).step_by(width as usize).map(HostAddr::new)
        });
        Ok(Box::new(elements))
    }
}

impl Each {
    fn values<'a>(
        &'a self,
        memory: &'a impl HostMemory,
        what: &'static str,
        wanted: u64,
    ) -> Result<Values<'a, i64>, MapError> {
        let list = match self {
            Self::Same(value) => return Ok(Box::new(std::iter::repeat(*value))),
            Self::Listed(list) => list,
        };
        Ok(Box::new(list.addresses(what, wanted)?.map(|at| {
            // Reading into the high bytes lets the shift extend the sign.
            let (mut bytes, spare) = ([0; 8], 8 - list.width as usize);
            memory.read(at, &mut bytes[spare..]);
            i64::from_le_bytes(bytes) >> (8 * spare)
        })))
    }
}

impl PointerArray {
    /// Gives `visit` the clause of each pointer, and its offset in the device's array.
    pub(super) fn expand<E: From<MapError>>(
        &self,
        memory: &impl HostMemory,
        mut visit: impl FnMut(i64, Clause) -> Result<(), E>,
    ) -> Result<(), E> {
        let (host, device, direction) = self.sides.split();
        let count = if self.sides.device_is_into() { host.len() } else { device.len() };
        let mut options = [
            self.extent.start.values(memory, "the extent's starts", count)?,
            self.extent.length.values(memory, "the extent's lengths", count)?,
            self.into_extent.start.values(memory, "into_extent's starts", count)?,
            self.into_extent.length.values(memory, "into_extent's lengths", count)?,
            self.alloc_extent.start.values(memory, "alloc_extent's starts", count)?,
            self.alloc_extent.length.values(memory, "alloc_extent's lengths", count)?,
            self.align.values(memory, "align", count)?,
            self.alloc_if.values(memory, "alloc_if", count)?,
            self.free_if.values(memory, "free_if", count)?,
        ];
        let pointers = |list| List::addresses(list, "the pointers", count);
        for (on_host, on_device) in pointers(host)?.zip(pointers(device)?).take(count as usize) {
            let sides = match self.sides {
                Sides::Same(..) => Sides::Same(on_host, direction),
                Sides::In { .. } => Sides::In { host: on_host, device: on_device },
                Sides::Out { .. } => Sides::Out { device: on_device, host: on_host },
            };
            let options = options.each_mut().map(|values| values.next().unwrap_or_default());
            visit(on_device.offset_from(device.origin), self.clause(sides, options)?)?;
        }
        Ok(())
    }

    fn clause(&self, sides: Sides<HostAddr>, options: [i64; 9]) -> Result<Clause, MapError> {
        let [start, length, into_start, into_length, alloc_start, alloc_length, rest @ ..] =
            options;
        let [align, alloc_if, free_if] = rest;
        let elements = |start, length| {
            let (size, length) = (unsigned(self.size)?, unsigned(length)?);
            Pattern::cean(&[CeanDim { size, start, length, stride: 1 }])
        };
        let modifiers = Modifiers {
            align: align.cast_unsigned(),
            alloc_if: alloc_if != 0,
            release: match (free_if, self.modifiers.release) {
                (0, _) => Release::Keep,
                (_, Release::Delete) => Release::Delete,
                _ => Release::Free,
            },
            alloc: (alloc_length != 0).then(|| elements(alloc_start, alloc_length)).transpose()?,
            ..self.modifiers.clone()
        };
        let extent = match self.pointee {
            _ if modifiers.leave_idle(sides.split().2) => return Ok(Clause::Idle),
            Pointee::Function => return Ok(Clause::Function(sides)),
            Pointee::Void => {
                let whole = Extent::Pattern(Pattern::bytes(ByteLen::POINTER));
                let sides = sides.try_map(|at| Ok(Operand::Variable(at, whole.clone())))?;
                return Ok(Clause::Data(sides, modifiers));
            }
            Pointee::Text if start == 0 => Extent::Text,
            Pointee::Text | Pointee::Data => Extent::Pattern(elements(start, length)?),
        };
        let into_extent = match (into_start, into_length) {
            (0, 0) => Extent::AsSource,
            (_, 0) => Extent::Pattern(elements(into_start, length)?),
            _ => Extent::Pattern(elements(into_start, into_length)?),
        };
        // The source is converted first.
        let mut extents = [extent, into_extent].into_iter();
        let operand = |at| Ok(Operand::Pointer(at, extents.next().unwrap_or(Extent::AsSource)));
        Ok(Clause::Data(sides.try_map(operand)?, modifiers))
    }
}
