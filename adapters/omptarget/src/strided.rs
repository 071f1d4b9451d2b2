//! Reading the sections with gaps that clang passes to `target update`.
//!
//! Such an item points at a list of records: one for each dimension, outermost first, and one for
//! the element. Each release describes them differently:
//!
//! | clang | Offsets | The element's record | The item's size |
//! |---|---|---|---|
//! | 16 to 22 | indices | offset 0, count 1, stride = its size | the number of records, or the bytes of the innermost dimension if their number is known only at run time |
//! | 23 | bytes | offset 0, count = its size, stride 1 | the number of records |
//!
//! For a member of a struct, the base is the struct's and not the array's, so the offsets are of no
//! use. From release 22, the item before it stands for the struct, and starts at the first element.
//! Earlier releases overwrite that address, and misplace the records of all later items.

use offsim_domain::openmp::{StridedAxis, StridedSection};
use offsim_domain::section::MAX_RANK;
use offsim_domain::{Address, ByteLen, MapError, Span};
use smallvec::SmallVec;

use crate::abi::{MapArrays, NonContiguous, RawItem, c_text};
use crate::problem::Problem;
use crate::release::Release;
use crate::source;

type Records = SmallVec<[NonContiguous; 4]>;

/// The section of the strided item at `index`.
///
/// # Safety
/// `arrays` have `count` items, as `release` of clang emits them, and `index` is below that.
pub(crate) unsafe fn read(
    arrays: &MapArrays,
    (index, count): (usize, usize),
    release: Release,
) -> Result<StridedSection, Problem> {
    // SAFETY: this is called only with positions below `count`.
    let item_at = |at: usize| unsafe { arrays.item(at) }.0;
    let (item, parent_of) = (item_at(index), |at| item_at(at).map_type.parent());
    if release.0 < 22 && (0..=index).any(|at| parent_of(at).is_some()) {
        return Err(refuse_member());
    }
    // SAFETY: the item points at its own records, since no struct has misplaced them.
    let mut records = unsafe { records(&item, release) }?;
    let Some(parent) = parent_of(index) else {
        // SAFETY: the item's name is the compiler's.
        return Ok(unsafe { section(&item, &records, release) }?);
    };
    if parent + 1 != index || (index + 1 < count && parent_of(index + 1) == Some(parent)) {
        return Err(refuse_member());
    }
    let first = item_at(parent).begin();
    for record in &mut records {
        record.offset = 0;
    }
    // SAFETY: the item's name is the compiler's.
    Ok(StridedSection { base: first, ..unsafe { section(&item, &records, release) }? })
}

#[cold]
fn refuse_member() -> Problem {
    let message = "clang does not say where this section with gaps is, because it is a member of a \
                   struct, or follows one";
    Problem::new(message).help(
        "update the section in a directive of its own, and if it is a member, through a pointer to \
         its rows, as in `double (*rows)[N] = s.m;`",
    )
}

/// The records that `item` points at. None is read beyond the element's, which is the last.
///
/// # Safety
/// The item points at its records, and has the size that `release` of clang gives it.
unsafe fn records(item: &RawItem, release: Release) -> Result<Records, MapError> {
    let size = u64::try_from(item.size).map_err(|_| MapError::NegativeLength(item.size))?;
    Span::new(item.begin(), ByteLen::new(1))?.check_not_null()?;
    // Releases before 22 pass a section of one dimension as if it had no gaps.
    let least_rank = if release.0 < 22 { 2 } else { 1 };
    let is_last = |seen: &[NonContiguous], record: &NonContiguous| {
        let is_counted = size == seen.len() as u64 + 1;
        let innermost = seen.last().and_then(|it| it.count.checked_mul(record.stride));
        let fits = is_counted || innermost == Some(size);
        if release.0 >= 23 {
            is_counted
        } else {
            record.is_element() && fits && seen.len() >= least_rank
        }
    };
    let mut records = Records::new();
    while records.len() <= MAX_RANK {
        // SAFETY: `is_last` holds for the last record, whichever meaning the size has. It held for
        // none of the earlier ones, so the list has another.
        let record = unsafe { item.begin.cast::<NonContiguous>().add(records.len()).read() };
        let is_complete = is_last(&records, &record);
        records.push(record);
        if is_complete {
            return Ok(records);
        }
    }
    Err(MapError::Rank(records.len()))
}

/// # Safety
/// The item's name is null or a C string.
unsafe fn section(
    item: &RawItem,
    records: &[NonContiguous],
    release: Release,
) -> Result<StridedSection, MapError> {
    let (element, dimensions) = records.split_last().ok_or(MapError::Rank(0))?;
    let element = element.count.checked_mul(element.stride).ok_or(MapError::SectionOverflow)?;
    // SAFETY: the name is null or a C string, and is used only within this call.
    let expression = source::expression(unsafe { c_text(item.name) }).unwrap_or_default();
    let steps = source::steps_from_last(expression);
    let mut axes: SmallVec<[_; 3]> = (dimensions.iter().rev().zip(steps))
        .map(|(it, step)| StridedAxis {
            first: it.offset,
            count: it.count,
            stride: it.stride,
            step,
        })
        .collect();
    axes.reverse();
    let mut base = item.base();
    for axis in axes.iter_mut().filter(|_| release.0 >= 23) {
        let bytes = std::mem::take(&mut axis.first).cast_signed();
        base = base.checked_offset(bytes).ok_or(MapError::SectionOverflow)?;
    }
    Ok(StridedSection { base, element: ByteLen::new(element), axes })
}
