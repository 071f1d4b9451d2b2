//! Expanding an array of pointers into one clause for each pointer.

use super::pattern::unsigned;
use super::{
    CeanDim, Clause, Each, Extent, List, Modifiers, Operand, Pattern, Pointee, PointerArray,
    Release, Sides,
};
use crate::{Address, ByteLen, HostAddr, HostMemory, MapError};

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
