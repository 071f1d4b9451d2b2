//! The variables that both sides have for as long as their images are loaded.

use crate::table::{Planning, Space};
use crate::{Address, ByteLen, DeviceAddr, HostAddr, PlanError, Span, openmp};

/// A static variable on the host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Static {
    /// The name that both sides know it by.
    pub name: Box<[u8]>,
    /// The variable's address.
    pub address: HostAddr,
    /// The variable's size.
    pub len: ByteLen,
    /// Whether OpenMP counts references to it, as for `link`. If not, only updates move it.
    pub is_counted: bool,
}

/// Plans to make the sink's variable at `device` the copy of a static, until it is
/// [disassociated](openmp::disassociate).
pub fn pair(
    planning: &mut Planning<'_>,
    variable: &Static,
    device: DeviceAddr,
) -> Result<(), PlanError> {
    let host = Span::new(variable.address, variable.len)?;
    planning.check_vacant(Space::Host, host)?;
    openmp::associate(planning, host, device)?;
    if let Some(place) = planning.find(Space::Host, host)? {
        planning.counts(place).is_linked = variable.is_counted;
    }
    Ok(())
}

/// What the table records about some of the host's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// The range that has a copy.
    pub host: Span<HostAddr>,
    /// The range's distance from the array's first element, which `alloc(...)` may leave out.
    pub offset: i64,
    /// The range's reference count, or `None` for a static.
    pub references: Option<u32>,
}

/// Describes the association of the byte at `host`, and plans to answer with its device address.
pub fn describe(planning: &mut Planning<'_>, host: HostAddr) -> Result<Option<Found>, PlanError> {
    let Some(place) = planning.find(Space::Host, Span::new(host, ByteLen::new(1))?)? else {
        return Ok(None);
    };
    planning.plan.answers.push((0, place.translate(place.host.start())));
    let counts = *planning.counts(place);
    Ok(Some(Found {
        host: place.host,
        offset: place.host.start().offset_from(planning.base_of(place)),
        references: (!counts.permanent).then_some(counts.dynamic),
    }))
}
