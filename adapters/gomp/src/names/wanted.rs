//! What each of GCC's items says about the variable that it came from.

use std::ops::Range;

use offsim_domain::openmp::Modifiers;

use super::memory::{Memory, is_possible};
use crate::abi::{Kind, RawItem};

/// The bytes to find a name for.
pub(super) struct Wanted {
    pub(super) address: u64,
    /// It is zero if the item is only a pointer's value.
    pub(super) len: u64,
    /// Whether the item may as well be a number, so that only a pointer with this very value will do.
    pub(super) may_be_number: bool,
    /// The positions of this item and of those that complete it, such as its descriptor.
    pub(super) items: Range<usize>,
    /// The address of the pointer or the descriptor that leads to the bytes, and where that points.
    pub(super) pointer: Option<u64>,
    pub(super) start: Option<u64>,
}

fn is_link(item: &RawItem) -> bool {
    matches!(item.decode(), Some(Kind::Descriptor | Kind::Pointer { .. }))
}

/// The addresses of the pointers and the descriptors among `items`.
pub(super) fn listed_pointers(items: &[RawItem]) -> Vec<u64> {
    items.iter().filter(|it| is_link(it)).map(|it| it.address).collect()
}

/// What to look for on behalf of the item at `position`, the likeliest first.
pub(super) fn of(
    items: &[RawItem],
    position: usize,
    is_launch: bool,
    memory: &Memory,
) -> Vec<Wanted> {
    let item = items[position];
    let alone = |address, len| {
        let items = position..position + 1;
        Wanted { address, len, may_be_number: false, items, pointer: None, start: None }
    };
    let word = |value| Wanted { may_be_number: true, ..alone(value, 0) };
    let stored = || memory.number(item.address, 8).filter(|_| item.size == 8).map(word);
    let section = |len| {
        let followers = items[position + 1..].iter().take_while(|it| is_link(it));
        // A pointer may be listed for another section, or for none.
        let start_of = |it: &RawItem| {
            let start = item.address.wrapping_sub(it.size);
            (memory.number(it.address, 8) == Some(start)).then_some((it.address, start))
        };
        let (pointer, start) = followers.clone().find_map(start_of).unzip();
        let items = position..position + 1 + followers.count();
        Wanted { items, pointer, start, ..alone(item.address, len) }
    };
    let wanted = match item.decode() {
        // OpenACC's private values look like any other that is copied in.
        Some(Kind::Data(Modifiers::TO)) if is_launch => [stored(), Some(section(item.size))],
        Some(Kind::Data(_)) => [Some(section(item.size)), None],
        Some(Kind::Target(_) | Kind::UseDevice { .. }) => [Some(section(0)), None],
        Some(Kind::Private) => [stored(), Some(alone(item.address, item.size))],
        Some(Kind::DevicePointer) => [stored(), Some(word(item.address))],
        Some(Kind::Word) => [Some(word(item.address)), None],
        Some(Kind::Descriptor) => [Some(alone(item.address, item.size)), None],
        Some(Kind::Pointer { .. } | Kind::Struct) | None => [None, None],
    };
    wanted.into_iter().flatten().filter(|it| is_possible(it.address)).collect()
}
