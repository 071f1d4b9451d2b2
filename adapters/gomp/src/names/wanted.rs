//! What each of GCC's items says about the variable that it came from.

use std::ops::Range;

use super::memory::{Memory, is_possible};
use crate::abi::RawItem;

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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Bytes,
    /// A private copy of some bytes, which may be a pointer.
    Private,
    /// The address of a pointer that has a device's address.
    DevicePointer,
    /// A pointer's value.
    Target,
    /// A private value that fits in a word.
    Word,
    Descriptor,
    /// The address of a pointer, with the distance to the section as its size.
    Pointer,
    /// The count of the members that follow.
    Struct,
}

fn role(item: &RawItem) -> Role {
    match item.kind & 0xff {
        0x04 | 0x1d | 0x1e | 0x50..=0x52 | 0xd1 => Role::Pointer,
        0x05 => Role::Descriptor,
        0x08 => Role::DevicePointer,
        0x0c => Role::Private,
        0x0d => Role::Word,
        0x0e..=0x10 | 0x1f => Role::Target,
        0x1c | 0x5c => Role::Struct,
        _ => Role::Bytes,
    }
}

fn is_link(item: &RawItem) -> bool {
    matches!(role(item), Role::Descriptor | Role::Pointer)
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
    let item = &items[position];
    let followers = items[position + 1..].iter().take_while(|it| is_link(it));
    let alone = |address, len, may_be_number| {
        let items = position..position + 1;
        Wanted { address, len, may_be_number, items, pointer: None, start: None }
    };
    let stored = || memory.number(item.address, 8).map(|value| alone(value, 0, true));
    let mut wanted = match role(item) {
        Role::Bytes | Role::Target => {
            let len = if role(item) == Role::Bytes { item.size } else { 0 };
            // A pointer may be listed for another section, or for none.
            let start_of = |it: &RawItem| {
                let start = item.address.wrapping_sub(it.size);
                (role(it) == Role::Pointer && memory.number(it.address, 8) == Some(start))
                    .then_some((it.address, start))
            };
            let (pointer, start) = followers.clone().find_map(start_of).unzip();
            let items = position..position + 1 + followers.count();
            vec![Wanted { items, pointer, start, ..alone(item.address, len, false) }]
        }
        Role::Private => {
            let as_pointer = (item.size == 8).then(stored).flatten();
            as_pointer.into_iter().chain([alone(item.address, item.size, false)]).collect()
        }
        Role::DevicePointer => stored().into_iter().chain([alone(item.address, 0, true)]).collect(),
        Role::Word => vec![alone(item.address, 0, true)],
        Role::Descriptor => vec![alone(item.address, item.size, false)],
        Role::Pointer | Role::Struct => Vec::new(),
    };
    // OpenACC's private values look like any other that is copied in.
    if is_launch && (item.kind & 0xff, item.size) == (0x01, 8) {
        wanted.splice(..0, stored());
    }
    wanted.retain(|it| is_possible(it.address));
    wanted
}
