//! The device memory routines, and the globals of an image.

use crate::plan::{Backing, Transfer, Way};
use crate::section::Section;
use crate::table::{Lookup, Planning};
use crate::{ByteLen, DeviceAddr, HostAddr, MapError, PlanError, Span};

/// Plans to associate `host`, for good, with the memory at `device`.
///
/// If `host` has such an association already, the plan only answers with its device address,
/// for the caller to compare.
pub fn associate(
    planning: &mut Planning<'_>,
    host: Span<HostAddr>,
    device: DeviceAddr,
) -> Result<(), PlanError> {
    let backing = Backing::Foreign(Span::new(device, host.len())?);
    let place = match planning.lookup(host) {
        _ if host.is_empty() => return Ok(()),
        Lookup::Absent => planning.create(host, host.start(), backing),
        Lookup::Inside(id) => planning.claim(id)?,
        Lookup::Overlaps(id) => return Err(planning.overlap(host, id)),
    };
    if !planning.is_new(place) && (place.host != host || !planning.counts(place).permanent) {
        return Err(MapError::AlreadyMapped(host).into());
    }
    planning.counts(place).permanent = true;
    planning.plan.answers.push((0, place.translate(host.start())));
    Ok(())
}

/// Plans to end what [`associate`] began at `host`.
pub fn disassociate(planning: &mut Planning<'_>, host: HostAddr) -> Result<(), PlanError> {
    if let Lookup::Inside(id) = planning.lookup(Span::new(host, ByteLen::new(1))?) {
        let place = planning.claim(id)?;
        let counts = planning.counts(place);
        if place.host.start() == host && counts.permanent && counts.hold == 0 {
            (counts.permanent, counts.dynamic) = (false, 0);
            return Ok(());
        }
    }
    Err(MapError::NotAssociated(host).into())
}

/// Makes the memory at `device` the place of whatever part of `host` is mapped from now on, as
/// for a variable in a `link` clause that kernels reach by its name.
pub fn link(
    planning: &mut Planning<'_>,
    host: Span<HostAddr>,
    device: DeviceAddr,
) -> Result<(), PlanError> {
    planning.link(host, Span::new(device, host.len())?);
    Ok(())
}

/// Plans to end every mapping that a directive has made, with no copies.
pub fn unmap_all(planning: &mut Planning<'_>) -> Result<(), PlanError> {
    for entry in planning.entries() {
        let place = planning.claim(entry.id)?;
        let counts = planning.counts(place);
        (counts.dynamic, counts.hold) = (0, 0);
    }
    Ok(())
}

/// Plans to answer with the device address of the byte at `host`, if it is mapped.
pub fn locate(planning: &mut Planning<'_>, host: HostAddr) -> Result<(), PlanError> {
    locate_all(planning, Span::new(host, ByteLen::new(1))?)
}

/// Plans to answer with the device address of `host`, if one mapping has all of it.
pub fn locate_all(planning: &mut Planning<'_>, host: Span<HostAddr>) -> Result<(), PlanError> {
    if let Lookup::Inside(id) = planning.lookup(host) {
        let place = planning.claim(id)?;
        planning.plan.answers.push((0, place.translate(host.start())));
    }
    Ok(())
}

/// Plans a copy that passes the table by.
pub fn copy(
    planning: &mut Planning<'_>,
    way: Way,
    host: &Section<HostAddr>,
    device: &Section<DeviceAddr>,
) -> Result<(), PlanError> {
    host.check_same_size(device)?;
    let extent = device.extent();
    if !host.extent().check_not_null()?.is_empty() {
        let slot = planning.temporary(Backing::Foreign(extent));
        let device = device.relative_to(extent.start());
        planning.plan.copies(way).push(Transfer { host: host.clone(), slot, device });
    }
    Ok(())
}
