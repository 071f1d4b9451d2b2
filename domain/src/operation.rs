//! What the program has asked for, in its own terms.
//!
//! A [plan](crate::plan::Plan) has only addresses and sizes. An [`Operation`] adds the names and
//! the places that an observer needs in order to speak to the user. It allocates, so a front end
//! builds one only while somebody observes.

use std::sync::Arc;

use crate::openmp::{MapItem, Modifiers, Motion};
use crate::source::{Directive, Variable};
use crate::{Address, HostAddr, Span};

/// One directive, or one offload, with its items.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operation {
    /// What the operation is, and where.
    pub directive: Directive,
    /// The items, at the positions that they have in the planner's input.
    pub items: Vec<Item>,
    /// The kernel of an OpenMP target region.
    pub launch: Option<Launch>,
    /// An address in the executable or library that has the directive, if that file's debug
    /// information may describe the items.
    pub module: Option<HostAddr>,
    /// The number of bytes among the values passed that are the front end's own, not the user's.
    pub overhead: u64,
    /// Whether the operation copies within one device. Its bytes pass through the host only
    /// because a backend cannot move them in place, so they would not cross a real link.
    pub is_within_device: bool,
    /// Whether the host's side of the operation's copies is memory of the runtime's own.
    pub is_staged: bool,
}

/// The kernel that a target region runs.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The address by which the host knows the kernel.
    pub id: HostAddr,
    /// The kernel's symbol. It is empty if no image has the kernel.
    pub symbol: Arc<str>,
    /// The number of teams that the region asks for, or zero for any.
    pub teams: u32,
    /// The limit on threads that the device must apply, or zero for none.
    pub thread_limit: u32,
    /// How the kernel was built, if the front end knows.
    pub build: Option<Build>,
}

/// How a function was built. `offsim cc` marks each with as many bytes of empty instructions as its
/// build's discriminant says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Build {
    /// It has no instrumentation.
    #[default]
    Plain = 0,
    /// It was built with `--check`.
    Checked = 1,
    /// It was built with `--check=races`.
    Races = 2,
}

impl Build {
    /// The build of a function that starts with this many bytes of empty instructions.
    pub fn of_nops(count: usize) -> Self {
        [Self::Checked, Self::Races]
            .into_iter()
            .find(|&it| it as usize == count)
            .unwrap_or_default()
    }
}

/// One of an [`Operation`]'s items.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// The item's name, if the compiler gives one.
    pub variable: Option<Variable>,
    /// The start of the item's object. For a value that is passed as a word, it is that value.
    pub base: Option<HostAddr>,
    /// What the item does with its object.
    pub purpose: Purpose,
    /// The item as OpenMP describes it, if it is one of an OpenMP directive's.
    pub clause: Option<Clause>,
    /// Whether the item's bytes are a copy that the compiler has made for this one directive.
    pub is_temporary: bool,
}

/// What an [`Item`] is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// The item passes a word to the kernel, which may be a pointer.
    #[default]
    Word,
    /// The item puts bytes on the device. They are given here if they are known before planning.
    Bytes(Option<Span<HostAddr>>),
    /// The item is a stack buffer of Intel's model, which no program releases.
    Frame,
}

/// An item of an OpenMP directive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clause {
    /// An item of a data clause, or an argument of the kernel.
    Map(MapItem),
    /// An item of `target update`.
    Motion(Motion),
    /// An argument of the kernel that the compiler's convention adds, and the user never wrote.
    Hidden,
}

impl Operation {
    /// An operation with these items, and no kernel.
    pub fn new(directive: Directive, items: Vec<Item>) -> Self {
        let (launch, module, is_within_device, is_staged) = (None, None, false, false);
        Self { directive, items, launch, module, overhead: 0, is_within_device, is_staged }
    }

    /// The text of the item at `position`, if the compiler gives it.
    pub fn expression(&self, position: usize) -> Option<&str> {
        Some(&self.items.get(position)?.variable.as_ref()?.expression)
    }

    /// The [label](Variable::label) of the item at `position`, if it has a name.
    pub fn label(&self, position: usize) -> Option<&str> {
        Some(self.items.get(position)?.variable.as_ref()?.label())
    }

    /// The position of the item that a copy of the host's bytes at `start` is for.
    ///
    /// `first` is the first item that needs the copy's buffer. That may be a whole struct, while
    /// the copy is of one member. The search is short, since a mapper can make very many items.
    pub fn copied_item(&self, first: usize, start: HostAddr) -> usize {
        let is_copied = |item: &Item| {
            matches!(item.clause, Some(Clause::Map(MapItem::Map(it))) if it.span.start() == start
                && it.modifiers.intersects(Modifiers::TO | Modifiers::FROM))
        };
        first + self.items.iter().skip(first).take(64).position(is_copied).unwrap_or(0)
    }
}

impl Item {
    /// The item as an OpenMP data clause has it, if it is from one.
    pub fn map_item(&self) -> Option<&MapItem> {
        match &self.clause {
            Some(Clause::Map(item)) => Some(item),
            _ => None,
        }
    }

    /// The item's map type and modifiers. They are empty unless it is from a `map` clause.
    pub fn modifiers(&self) -> Modifiers {
        match self.map_item() {
            Some(MapItem::Map(mapping)) => mapping.modifiers,
            _ => Modifiers::empty(),
        }
    }

    /// The address from which the item's offsets count. GCC does not say where an item's object
    /// starts, but the search for its name has shown that.
    pub fn origin(&self) -> Option<HostAddr> {
        let object = self.variable.as_ref().and_then(|it| it.object.as_ref());
        object.map(|it| HostAddr::new(it.start)).or(self.base)
    }

    /// The distance from the item's [origin](Self::origin) to `address`, unless that is too far for one object.
    pub fn offset_of(&self, address: HostAddr) -> Option<i64> {
        Some(address.offset_from(self.origin()?)).filter(|offset| offset.unsigned_abs() < 1 << 40)
    }
}
