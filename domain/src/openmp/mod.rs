//! The OpenMP dialect: map clauses, target regions and the device memory routines.
//!
//! Counting follows OpenMP 5.1: a construct changes an association's reference count **once**,
//! however many of its items lie there. Data goes in if the construct created the association,
//! and comes back if the construct took its last reference. So struct members and a mapper's
//! components need no rules of their own.
//!
//! OpenACC's data clauses are the same items, with [`Modifiers`] for the few rules that differ.

mod arguments;
mod enter;
mod exit;
mod item;
mod loop_times;
mod pointers;
mod routines;
mod strided;
mod update;

pub use self::enter::{Kernel, enter, launch};
pub use self::exit::{discard, exit, leave};
pub use self::item::{Base, MapItem, Mapping, Modifiers, Pointer, PointerAction, Role};
pub use self::loop_times::{LoopTimes, Threads};
pub use self::routines::{associate, copy, disassociate, link, locate, locate_all, unmap_all};
pub use self::strided::{Step, StridedAxis, StridedSection};
pub use self::update::{Motion, MotionData, update};
use crate::table::{AssociationId, Place};

/// What a construct's items were found to be. It carries a target region from [`launch`] to
/// [`leave`], and keeps its storage from one construct to the next.
#[derive(Clone, Debug, Default)]
pub struct Resolved {
    /// Each item's place in the plan that is being made.
    places: Vec<Option<Place>>,
    /// The association that each item has a reference to.
    referenced: Vec<Option<AssociationId>>,
    values: arguments::Values,
}
