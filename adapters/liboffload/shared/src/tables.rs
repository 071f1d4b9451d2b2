//! The tables of names that each module registers, on the host and on the sink.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use offsim_domain::HostAddr;

use crate::libc_support::{say, text};

/// The first version whose host statics say how OpenMP counts them.
const WITH_ALLOCATION_TYPE: c_int = 1700;

static VERSION: AtomicI32 = AtomicI32::new(0);

/// `__offload_set_version`. The version applies to the tables that are registered next, so modules
/// of different versions may be mixed.
pub fn set_version(version: c_int) {
    VERSION.store(version, Relaxed);
}

/// The start of a `FuncNode` or a `VarNode`. The links that follow are not used.
#[derive(Debug)]
#[repr(C)]
pub struct Node {
    entries: *const c_void,
}

/// An entry of a table of functions, or of the sink's statics.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Named {
    name: *const c_char,
    address: *const c_void,
}

/// One of the host's statics.
#[derive(Debug)]
pub struct HostStatic {
    /// The variable's address.
    pub address: HostAddr,
    /// The variable's size.
    pub size: u64,
    /// Whether it is `link`, or is declared only by its use.
    pub is_counted: bool,
}

/// Names, each with what it stands for.
pub type Table<T> = Vec<(Box<[u8]>, T)>;

impl Node {
    /// The functions, or the sink's statics, in the table at `node`.
    ///
    /// # Safety
    /// `node` must be null or point at a node, whose entries are null or end with one whose name is
    /// -1. Each earlier entry must be a null or valid name and an address.
    pub unsafe fn addresses(node: *const Self, what: &str) -> Table<HostAddr> {
        // SAFETY: our caller's table is properly ended, and its entries have no extra words.
        unsafe { Self::read::<0, _>(node, what, |address, []| address) }
    }

    /// The statics in the host's table at `node`.
    ///
    /// # Safety
    /// `node` must be null or point at a node, whose entries are null or end with one whose name is
    /// -1. Each earlier entry must have the layout of the version that was last set.
    pub unsafe fn statics(node: *const Self) -> Table<HostStatic> {
        let variable =
            |address, kind: u64, size| HostStatic { address, size, is_counted: kind & 3 != 0 };
        // SAFETY: our caller's table is properly ended, and has the layout of the version that is
        // set: two extra words in each entry from `WITH_ALLOCATION_TYPE` on, and one before that.
        unsafe {
            if VERSION.load(Relaxed) >= WITH_ALLOCATION_TYPE {
                Self::read(node, "statics", |address, [kind, size]| variable(address, kind, size))
            } else {
                Self::read(node, "statics", |address, [size]| variable(address, 0, size))
            }
        }
    }

    /// # Safety
    /// `node` must be null or point at a node, whose entries are null or end with one whose name is
    /// -1. Each earlier entry must have a null or valid name, an address, and `MORE` further words.
    unsafe fn read<const MORE: usize, T>(
        node: *const Self,
        what: &str,
        convert: impl Fn(HostAddr, [u64; MORE]) -> T,
    ) -> Table<T> {
        #[derive(Clone, Copy)]
        #[repr(C)]
        struct Entry<const MORE: usize>(Named, [u64; MORE]);

        let mut table = Vec::new();
        // SAFETY: the node and the entries are checked for null. The walk stops at the entry whose
        // name is -1, reading only that name, and our caller has promised that each earlier one is
        // whole.
        unsafe {
            let mut at =
                node.as_ref().map_or(std::ptr::null(), |node| node.entries).cast::<Entry<MORE>>();
            if at.is_null() {
                say("warning", format_args!("a table of {what} is refused: it is null"));
                return table;
            }
            while at.cast::<usize>().read() != usize::MAX {
                let Entry(Named { name, address }, more) = at.read();
                // The linker pads a section with entries that have no name.
                match text(name) {
                    Some(name) if address.is_null() => {
                        let name = String::from_utf8_lossy(name);
                        say(
                            "warning",
                            format_args!(
                                "`{name}` in a table of {what} is refused: its address is null"
                            ),
                        );
                    }
                    name => table.extend(
                        name.map(|name| (name.into(), convert(HostAddr::of(address), more))),
                    ),
                }
                at = at.add(1);
            }
        }
        table
    }
}
