//! How well an object explains an item.

use offsim_domain::source::Shape;

use super::objects::Object;
use super::wanted::Wanted;

/// The farthest that a section is taken to start from its pointer.
const MAX_DISTANCE: u64 = 1 << 36;

/// The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// The directive lists the very pointer that leads to the object.
    Listed,
    /// The item is all of the object.
    Whole,
    /// The item starts where the object does, or says where its object starts.
    Start,
    /// The item starts inside the object.
    Inside,
    /// The object has no known end, and the item is this far past its start.
    Past(u64),
}

impl Fit {
    pub(super) fn of(object: &Object, wanted: &Wanted) -> Option<Self> {
        let (extent, link) = (&object.extent, object.link.map(|link| link.address));
        let offset = wanted.address.checked_sub(extent.start)?;
        let is_whole = offset == 0 && extent.size == Some(wanted.len);
        if wanted.may_be_number {
            let is_target = offset == 0 && link.is_some() && !object.is_doubtful;
            return is_target.then_some(Self::Start);
        }
        // A descriptor that a kernel reaches through a pointer seems larger than that pointer is.
        if extent.is_link() {
            return is_whole.then_some(Self::Whole);
        }
        let is_named = wanted.start == Some(extent.start);
        let known_size = extent.size.or_else(|| extent.element_size());
        let fit = if is_named && link.is_some() && link == wanted.pointer {
            Self::Listed
        } else if is_whole || (offset == 0 && wanted.len == 0 && link.is_some()) {
            Self::Whole
        } else if (offset == 0 || is_named) && extent.size.is_none() {
            Self::Start
        } else if offset < known_size.unwrap_or(0) {
            Self::Inside
        } else {
            let is_array = extent.size.is_none() && extent.shape != Shape::Single;
            (is_array && offset < MAX_DISTANCE).then_some(Self::Past(offset))?
        };
        Some(if object.is_doubtful { fit.max(Self::Past(offset)) } else { fit })
    }

    pub(super) fn is_guess(self) -> bool {
        matches!(self, Self::Past(_))
    }
}
