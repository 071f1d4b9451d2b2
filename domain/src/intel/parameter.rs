//! The variables of a kernel that takes them as a function takes its parameters.
//!
//! Such a kernel has no variables of its own to fill, so each of these is one value or one
//! pointer with its length. The [compiler's form](super::VarDesc) is the general one.

use super::motion::UNKNOWN_ADDRESS;
use super::{CeanDim, Direction, Pattern};
use crate::plan::{Backing, Call, Layout, Transfer, Var, Way, Word};
use crate::section::Section;
use crate::table::{Place, Planning, Space};
use crate::{Address, DeviceAddr, HostAddr, MapError, Offset, PlanError, Span};

/// One parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parameter<'a> {
    /// A variable that travels by value.
    Data {
        /// The variable's bytes.
        span: Span<HostAddr>,
        /// Which way the bytes move.
        direction: Direction,
    },
    /// The elements behind a pointer.
    Pointer {
        /// The elements' bytes.
        span: Span<HostAddr>,
        /// Which way the bytes move.
        direction: Direction,
        /// Where the bytes are kept on the device.
        storage: Storage,
    },
    /// A section of the array behind a pointer. The kernel gets the whole array, with the host's
    /// indices, and only the section moves.
    Cean {
        /// The array's bytes.
        array: Span<HostAddr>,
        /// The section, outermost dimension first.
        dims: &'a [CeanDim],
        /// Which way the section moves.
        direction: Direction,
        /// Where the array is kept on the device.
        storage: Storage,
    },
    /// Any section, such as a dope vector's, whose device side is an automatic array with no gaps:
    /// `in(a[section] : into(packed[0:n]))`, and the reverse on the way back.
    Packed {
        /// The section's bytes, in the order in which they are packed.
        section: &'a Section<HostAddr>,
        /// The alignment of an element, which is a power of two.
        align: u64,
        /// Which way the bytes move.
        direction: Direction,
    },
    /// Device memory that has no host copy, as behind a `targetptr`.
    Target {
        /// Some of the bytes that [`allocate_target`] has made.
        memory: Span<DeviceAddr>,
        /// Which way the bytes move, if they do, and the start of as many bytes on the host.
        copy: Option<(Way, HostAddr)>,
        /// Whether the whole allocation is freed afterwards.
        free_if: bool,
    },
}

/// Where a parameter's bytes are kept on the device.
///
/// New memory that the offload does not fill starts as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In memory of this offload's own, as an automatic array is. It may overlap anything.
    Automatic,
    /// In an association, which later offloads find by the host's address.
    Associated {
        /// Take a reference first, and allocate if there is no association. If not, there must
        /// be one.
        alloc_if: bool,
        /// Drop a reference afterwards. The memory goes with the last.
        free_if: bool,
    },
}

/// Plans a call of the sink's `entry`. With no entry, it only moves and keeps data.
pub fn call(
    planning: &mut Planning<'_>,
    entry: Option<u64>,
    parameters: &[Parameter<'_>],
) -> Result<(), PlanError> {
    for (position, parameter) in parameters.iter().enumerate() {
        planning.item = position;
        let var = match *parameter {
            Parameter::Data { span, direction } => {
                Var::Value { span: span.check_not_null()?, direction }
            }
            Parameter::Pointer { span, direction, storage } => {
                array(planning, span, &span.into(), direction, storage)?
            }
            Parameter::Cean { array: span, dims, direction, storage } => {
                let section = Pattern::cean(dims)?.at(span.start())?;
                array(planning, span, &section, direction, storage)?
            }
            Parameter::Packed { section, align, direction } => {
                packed(planning, section, align, direction)?
            }
            Parameter::Target { memory, copy, free_if } => target(planning, memory, copy, free_if)?,
        };
        if entry.is_some() {
            planning.plan.vars.push(var);
        }
    }
    planning.plan.call = entry.map(|entry| Call::Vars { entry });
    Ok(())
}

/// Plans the allocation of device memory that has no host copy. Its size is above zero, and its
/// address is the plan's one answer.
pub fn allocate_target(planning: &mut Planning<'_>, layout: Layout) -> Result<(), PlanError> {
    let whole = Span::new(UNKNOWN_ADDRESS, layout.size())?;
    let place =
        planning.create_in(Space::Unaddressed, whole, UNKNOWN_ADDRESS, Backing::Fresh(layout));
    planning.retain(place);
    planning.plan.answers.push((planning.item, place.translate(UNKNOWN_ADDRESS)));
    Ok(())
}

#[inline]
fn target(
    planning: &mut Planning<'_>,
    memory: Span<DeviceAddr>,
    copy: Option<(Way, HostAddr)>,
    free_if: bool,
) -> Result<Var, PlanError> {
    let len = memory.len();
    if memory.is_empty() {
        return Ok(Var::Pointer { address: Word::Literal(0), len });
    }
    // The table keeps such memory under its device address.
    let key = Span::new(HostAddr::new(memory.start().get()), len)?;
    let place = planning.find(Space::Device, key)?.ok_or(MapError::NotPresent(key))?;
    if let Some((way, host)) = copy {
        let host = Span::new(host, len)?.check_not_null()?;
        planning.copy_between(way, host.into(), place, &key.into());
    }
    if free_if {
        planning.release_at_end(place);
    }
    Ok(Var::Pointer { address: place.translate(key.start()), len })
}

#[inline]
fn array(
    planning: &mut Planning<'_>,
    allocation: Span<HostAddr>,
    section: &Section<HostAddr>,
    direction: Direction,
    storage: Storage,
) -> Result<Var, PlanError> {
    let extent = section.extent();
    if !extent.is_empty() && !allocation.contains(extent) {
        return Err(MapError::OutsideAllocation { section: extent, allocation }.into());
    }
    let len = allocation.len();
    if allocation.is_empty() {
        return Ok(Var::Pointer { address: Word::Literal(0), len });
    }
    let is_filled = direction.is_in() && section.shape().is_contiguous() && extent == allocation;
    let backing = Backing::Fresh(Layout::mirroring(allocation).with_zeroed(!is_filled));
    let place = match storage {
        Storage::Automatic => Place { slot: planning.temporary(backing), host: allocation },
        Storage::Associated { alloc_if, free_if } => {
            let place = match planning.find(Space::Host, allocation)? {
                Some(place) => place,
                None if alloc_if => planning.create(allocation, allocation.start(), backing),
                None => return Err(MapError::NotPresent(allocation).into()),
            };
            if alloc_if {
                planning.retain(place);
            }
            if free_if {
                planning.release_at_end(place);
            }
            place
        }
    };
    direction.ways().try_for_each(|way| planning.copy(way, place, section.clone()))?;
    Ok(Var::Pointer { address: place.translate(allocation.start()), len })
}

fn packed(
    planning: &mut Planning<'_>,
    section: &Section<HostAddr>,
    align: u64,
    direction: Direction,
) -> Result<Var, MapError> {
    let len = section.shape().bytes();
    if section.extent().check_not_null()?.is_empty() {
        return Ok(Var::Pointer { address: Word::Literal(0), len });
    }
    let slot = planning
        .temporary(Backing::Fresh(Layout::aligned(len, align).with_zeroed(!direction.is_in())));
    let device = Section::from(Span::new(Offset::default(), len)?);
    for way in direction.ways() {
        planning.plan.copies(way).push(Transfer {
            host: section.clone(),
            slot,
            device: device.clone(),
        });
    }
    Ok(Var::Pointer { address: Word::Address(slot, 0), len })
}
