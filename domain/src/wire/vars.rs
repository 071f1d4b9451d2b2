//! The variables in a request.

use smallvec::SmallVec;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::reply::name_capacity;
use super::{WireError, put, put_name, take, take_bytes, take_name};
use crate::plan::{Cell, Direction, Kind, Kinds, Plan, Var};
use crate::section::{Dim, Section, Shape};
use crate::{Address, ByteLen, DeviceAddr, HostAddr, HostMemory, Span};

const NOTHING: u16 = 1;
const POINTER: u16 = 2;
const VALUE: u16 = 3;
const FUNCTION: u16 = 4;
const STAGED: u16 = 5;

const DIRECTIONS: [Direction; 4] =
    [Direction::NoCopy, Direction::In, Direction::Out, Direction::InOut];

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    tag: u16,
    direction: u16,
    /// The number of dimensions that follow, along which a value repeats `len` bytes.
    rank: u32,
    len: u64,
}

impl Header {
    #[inline]
    fn new(tag: u16, direction: Direction, len: ByteLen) -> Self {
        Self { tag, direction: direction as u16, rank: 0, len: len.get() }
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct RawCell {
    variable: u32,
    kinds: [u8; 2],
    is_into: u8,
    indirections: u8,
    offset: i64,
}

#[inline]
pub(super) fn write_cell(cell: &Cell, message: &mut Vec<u8>) {
    let Cell { variable, kinds, is_into, indirections, offset } = *cell;
    let (kinds, is_into) = ([kinds.source as u8, kinds.destination as u8], is_into.into());
    put(message, &RawCell { variable, kinds, is_into, indirections, offset });
}

#[inline]
pub(super) fn write_var(
    plan: &Plan,
    var: &Var,
    addresses: &[DeviceAddr],
    memory: &impl HostMemory,
    message: &mut Vec<u8>,
) {
    match *var {
        Var::Nothing => put(message, &Header::new(NOTHING, Direction::NoCopy, ByteLen::ZERO)),
        Var::Pointer { address, len } => {
            put(message, &Header::new(POINTER, Direction::NoCopy, len));
            put(message, &address.resolve(addresses));
        }
        Var::Value { span, direction } => {
            put(message, &Header::new(VALUE, direction, span.len()));
            if direction.is_in() {
                memory.append(span, message);
            }
        }
        Var::Strided { sections, direction } => {
            write_strided(&plan.strided[sections], direction, memory, message);
        }
        Var::Staged { sections, address, direction } => {
            write_shape(STAGED, &plan.strided[sections].1, direction, message);
            put(message, &address.resolve(addresses));
        }
        Var::Function { value, direction, .. } => write_function(plan, value, direction, message),
    }
}

#[inline(never)]
fn write_strided(
    (host, shape): &(Section<HostAddr>, Shape),
    direction: Direction,
    memory: &impl HostMemory,
    message: &mut Vec<u8>,
) {
    write_shape(VALUE, shape, direction, message);
    if direction.is_in() {
        host.runs().for_each(|run| memory.append(run, message));
    }
}

fn write_shape(tag: u16, shape: &Shape, direction: Direction, message: &mut Vec<u8>) {
    let rank = shape.dims().len() as u32;
    put(message, &Header { rank, ..Header::new(tag, direction, shape.run()) });
    for dim in shape.dims() {
        put(message, &[dim.count, dim.step.cast_unsigned()]);
    }
}

fn write_function(plan: &Plan, value: HostAddr, direction: Direction, message: &mut Vec<u8>) {
    put(message, &Header::new(FUNCTION, direction, ByteLen::new(name_capacity(plan) as u64)));
    let functions = plan.functions.as_ref().filter(|_| direction.is_in());
    let name = functions.and_then(|functions| functions.name_of_pointer(value.get()));
    put_name(message, name.unwrap_or_default());
}

/// What the sink does with a [`Cell`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// Nothing.
    Nothing,
    /// Store this pointer.
    Pointer(DeviceAddr),
    /// Move some bytes.
    Value {
        /// The number of bytes.
        len: usize,
        /// Their pattern, starting at the cell, if they have gaps.
        shape: Option<Box<Shape>>,
        /// The bytes to store before the kernel runs.
        incoming: Option<&'a [u8]>,
        /// Whether to send them back afterwards.
        is_out: bool,
    },
    /// Move some bytes through a buffer in the device's memory.
    Staged {
        /// The buffer, which holds them without gaps.
        packed: DeviceAddr,
        /// Their pattern, starting at the cell.
        shape: Box<Shape>,
        /// Whether to unpack them before the kernel runs, and whether to pack them afterwards.
        direction: Direction,
    },
    /// Move a function pointer.
    Function {
        /// The name of the function to store first.
        incoming: Option<&'a [u8]>,
        /// If a name is to be sent back afterwards, the number of bytes that it gets.
        name_len: Option<usize>,
    },
}

impl Action<'_> {
    /// Whether the action sends something back to the host.
    pub fn has_result(&self) -> bool {
        match self {
            Self::Nothing | Self::Pointer(_) => false,
            Self::Value { is_out, .. } => *is_out,
            Self::Staged { direction, .. } => direction.is_out(),
            Self::Function { name_len, .. } => name_len.is_some(),
        }
    }
}

/// The variables of a request. An entry that takes parameters asks for each in turn, as the kind
/// that it expects. One that lists its own variables takes each [step](Self::step).
#[derive(Clone, Debug)]
pub struct VarReader<'a> {
    message: &'a [u8],
    count: usize,
    position: usize,
}

impl<'a> VarReader<'a> {
    #[inline]
    pub(super) fn new(message: &'a [u8], count: usize) -> Self {
        Self { message, count, position: 0 }
    }

    /// Reads the next variable, which must travel by value. If it is an input, it is copied to
    /// `value`.
    #[inline]
    pub fn value(&mut self, value: &mut [u8]) -> Result<Direction, WireError> {
        let (position, Header { tag, rank, len, .. }, direction) = self.next_header()?;
        if (tag, rank) != (VALUE, 0) {
            return Err(WireError::Kind(position));
        }
        if len != value.len() as u64 {
            return Err(WireError::Size { position, sent: ByteLen::new(len) });
        }
        if direction.is_in() {
            value.copy_from_slice(take_bytes(&mut self.message, len)?);
        }
        Ok(direction)
    }

    /// The next variable, which is a pointer to a whole number of `element`s.
    #[inline]
    pub fn pointer(&mut self, element: ByteLen) -> Result<Span<DeviceAddr>, WireError> {
        let (position, Header { tag, len, .. }, _) = self.next_header()?;
        if tag != POINTER {
            return Err(WireError::Kind(position));
        }
        let span = Span::new(DeviceAddr::new(take(&mut self.message)?), ByteLen::new(len)).ok();
        span.filter(|_| len.is_multiple_of(element.get()))
            .ok_or(WireError::Size { position, sent: ByteLen::new(len) })
    }

    /// The next step of an entry, if any is left. Each variable has one or more.
    #[inline]
    pub fn step(&mut self) -> Result<Option<(Cell, Action<'a>)>, WireError> {
        if self.position == self.count {
            return Ok(None);
        }
        let cell = self.cell()?;
        let (position, Header { tag, rank, len, .. }, direction) = self.next_header()?;
        let (message, is_out) = (&mut self.message, direction.is_out());
        let action = match tag {
            NOTHING => Action::Nothing,
            POINTER => Action::Pointer(DeviceAddr::new(take(message)?)),
            VALUE => {
                let shape = (rank != 0).then(|| shape(message, position, len, rank)).transpose()?;
                let len = shape.as_ref().map_or(len, |shape| shape.bytes().get());
                let incoming = direction.is_in().then(|| take_bytes(message, len)).transpose()?;
                Action::Value { len: len as usize, shape, incoming, is_out }
            }
            STAGED => {
                let shape = shape(message, position, len, rank)?;
                Action::Staged { packed: DeviceAddr::new(take(message)?), shape, direction }
            }
            FUNCTION => {
                let incoming = Some(take_name(message)?).filter(|_| direction.is_in());
                Action::Function { incoming, name_len: is_out.then_some(len as usize) }
            }
            tag => return Err(WireError::UnknownTag(tag.into())),
        };
        Ok(Some((cell, action)))
    }

    #[inline]
    fn cell(&mut self) -> Result<Cell, WireError> {
        let RawCell { variable, kinds, is_into, indirections, offset } = take(&mut self.message)?;
        let kind =
            |code: u8| Kind::from_code(code.into()).ok_or(WireError::UnknownTag(code.into()));
        let kinds = Kinds { source: kind(kinds[0])?, destination: kind(kinds[1])? };
        Ok(Cell { variable, kinds, is_into: is_into != 0, indirections, offset })
    }

    #[inline]
    fn next_header(&mut self) -> Result<(usize, Header, Direction), WireError> {
        if self.position == self.count {
            return Err(WireError::Missing(self.count));
        }
        self.position += 1;
        let header: Header = take(&mut self.message)?;
        let direction = DIRECTIONS.get(usize::from(header.direction));
        let &direction = direction.ok_or(WireError::UnknownTag(header.direction.into()))?;
        Ok((self.position - 1, header, direction))
    }
}

/// Reads the dimensions along which the variable at `position` repeats `run` bytes.
fn shape(
    message: &mut &[u8],
    position: usize,
    run: u64,
    rank: u32,
) -> Result<Box<Shape>, WireError> {
    let dim = |[count, step]: [u64; 2]| Dim { count, step: step.cast_signed() };
    let dims: Result<SmallVec<[Dim; 4]>, _> = (0..rank).map(|_| take(message).map(dim)).collect();
    let sent = ByteLen::new(run);
    Shape::new(sent, dims?).map(Box::new).map_err(|_| WireError::Size { position, sent })
}
