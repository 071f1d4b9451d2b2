//! Reading the structs that a descriptor points at.

use offsim_domain::intel::{self, CeanDim, Each, List, Pattern};
use offsim_domain::section::MAX_RANK;
use offsim_domain::{Address, ByteLen, HostAddr, MapError, Span};
use smallvec::SmallVec;

use super::layout::{ArrayDesc, ArrayDim, DopeDim, DopeVector, Interval, NonContiguous};

type Dims = SmallVec<[CeanDim; 3]>;

/// Reads through the pointers in a caller's descriptors. Having one proves that they are valid.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reader(());

impl Reader {
    /// # Safety
    /// Each address that is read through the result must be null, or point at a value of the type
    /// that it is read as.
    pub(super) unsafe fn new() -> Self {
        Self(())
    }

    /// `what` completes the words "the descriptor is malformed: …".
    #[allow(clippy::unused_self, reason = "it is the proof")]
    pub(super) fn read<T: Copy>(self, at: HostAddr, what: &'static str) -> Result<T, MapError> {
        let bytes = Span::new(at, ByteLen::new(size_of::<T>() as u64));
        bytes.and_then(Span::check_not_null).map_err(|_| MapError::Malformed(what))?;
        // SAFETY: the address is not null, so by the contract of `Reader::new` it points at a `T`.
        // The read needs no alignment.
        Ok(unsafe { at.as_ptr::<T>().read_unaligned() })
    }

    /// The `count` items that follow the struct `H` at `at`.
    fn tail<H, T: Copy>(
        self,
        at: HostAddr,
        count: usize,
    ) -> impl Iterator<Item = Result<T, MapError>> {
        (0..count).map(move |index| {
            let offset = (size_of::<H>() + index * size_of::<T>()) as u64;
            self.read(
                at.wrapping_offset(offset.cast_signed()),
                "a list runs past the address space",
            )
        })
    }

    /// A section's base and its dimensions.
    pub(super) fn section(self, at: HostAddr) -> Result<(HostAddr, Dims), MapError> {
        self.dims(at, |dim| dim.upper)
    }

    /// A Fortran section's base and its dimensions. In Fortran, a range that ends before it starts
    /// is merely empty.
    pub(super) fn slice(self, at: HostAddr) -> Result<(HostAddr, Dims), MapError> {
        self.dims(at, |&ArrayDim { lower, upper, stride, .. }| {
            let is_empty = if stride > 0 { upper < lower } else { upper > lower };
            if is_empty { lower.saturating_sub(stride.signum()) } else { upper }
        })
    }

    fn dims(self, at: HostAddr, last: fn(&ArrayDim) -> i64) -> Result<(HostAddr, Dims), MapError> {
        let ArrayDesc::<0> { base, rank, .. } = self.read(at, "a section's description is null")?;
        let dims = self.tail::<ArrayDesc<0>, ArrayDim>(at, checked_rank(rank, 1)?).map(|dim| {
            dim.and_then(|dim| {
                CeanDim::between(dim.size, dim.lindex, [dim.lower, last(&dim)], dim.stride)
            })
        });
        Ok((HostAddr::of(base), dims.collect::<Result<_, _>>()?))
    }

    pub(super) fn pattern(self, at: HostAddr) -> Result<(HostAddr, Pattern), MapError> {
        let (base, dims) = self.section(at)?;
        Ok((base, Pattern::cean(&dims)?))
    }

    pub(super) fn list(self, at: HostAddr) -> Result<List, MapError> {
        let (origin, dims) = self.section(at)?;
        let width = dims.last().map_or(0, |dim| dim.size);
        Ok(List { origin, pattern: Pattern::cean(&dims)?, width })
    }

    /// A list if `is_array`, and otherwise `value` for all.
    pub(super) fn each(self, is_array: bool, at: HostAddr, value: i64) -> Result<Each, MapError> {
        if is_array { self.list(at).map(Each::Listed) } else { Ok(Each::Same(value)) }
    }

    /// The array, unless it is not allocated.
    pub(super) fn dope_vector(self, at: HostAddr) -> Result<Option<intel::DopeVector>, MapError> {
        let DopeVector::<0> { base, len, flags, rank, .. } =
            self.read(at, "a dope vector is null")?;
        if flags & DopeVector::<0>::ALLOCATED == 0 {
            return Ok(None);
        }
        let dims = self.tail::<DopeVector<0>, _>(at, checked_rank(rank, 0)?).map(|dim| {
            let DopeDim { extent, mult, lower_bound } = dim?;
            Ok(intel::DopeDim { lower_bound, extent, step: mult })
        });
        let dims = dims.collect::<Result<_, MapError>>()?;
        Ok(Some(intel::DopeVector { base: HostAddr::of(base), element: length(len)?, dims }))
    }

    /// A struct's base and the members that move.
    pub(super) fn intervals(
        self,
        at: HostAddr,
    ) -> Result<(HostAddr, Vec<intel::Interval>), MapError> {
        let NonContiguous::<0> { base, count, .. } = self.read(at, "a list of members is null")?;
        let intervals = self.tail::<NonContiguous<0>, _>(at, length(count)?.as_usize()).map(|it| {
            let Interval { offset, size } = it?;
            Ok(intel::Interval { offset, len: length(size)? })
        });
        Ok((HostAddr::of(base), intervals.collect::<Result<_, MapError>>()?))
    }
}

#[inline]
pub(super) fn length(bytes: i64) -> Result<ByteLen, MapError> {
    u64::try_from(bytes).map(ByteLen::new).map_err(|_| MapError::NegativeLength(bytes))
}

fn checked_rank(rank: i64, least: usize) -> Result<usize, MapError> {
    let rank = length(rank)?.as_usize();
    if (least..=MAX_RANK).contains(&rank) { Ok(rank) } else { Err(MapError::Rank(rank)) }
}
