//! Running the functions that the compiler makes from `declare mapper`.

use std::ptr::null_mut;

use crate::abi::{MapType, Mapper, RawItem, c_array};
use crate::problem::Problem;
use crate::{activity, fatal, stack};

/// A mapper pushes before it calls the next, so this many pushes take only a little stack.
const PUSHES_BETWEEN_CHECKS: usize = 32;

/// The handle to which a mapper pushes.
///
/// It is laid out as a `std::vector` and grows with `realloc`, because callers may pass a vector
/// of their own as the handle, and free it with `delete`.
#[repr(C)]
pub(crate) struct Components {
    begin: *mut RawItem,
    end: *mut RawItem,
    capacity_end: *mut RawItem,
}

impl Components {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        (self.end.addr() - self.begin.addr()) / size_of::<RawItem>()
    }

    #[inline]
    pub(crate) fn push(&mut self, component: RawItem) {
        if self.end == self.capacity_end {
            self.grow();
        }
        if (self.len() + 1).is_multiple_of(PUSHES_BETWEEN_CHECKS) && stack::is_nearly_full() {
            refuse_depth(self.len());
        }
        // SAFETY: `end` is before `capacity_end`, since a full block was grown above.
        unsafe {
            self.end.write(component);
            self.end = self.end.add(1);
        }
    }

    #[cold]
    fn grow(&mut self) {
        let (len, capacity) = (self.len(), (2 * self.len()).max(16));
        let layout = std::alloc::Layout::array::<RawItem>(capacity).expect("the old half fitted");
        // SAFETY: `begin` is null or from `malloc`, and the new block holds `capacity` items.
        unsafe {
            self.begin = libc::realloc(self.begin.cast(), layout.size()).cast();
            if self.begin.is_null() {
                std::alloc::handle_alloc_error(layout);
            }
            (self.end, self.capacity_end) = (self.begin.add(len), self.begin.add(capacity));
        }
    }

    /// The components of `item`.
    ///
    /// # Safety
    /// `mapper` is the compiler's mapper for `item`.
    pub(crate) unsafe fn expand(
        &mut self,
        mapper: Mapper,
        item: &RawItem,
    ) -> impl Iterator<Item = RawItem> {
        self.end = self.begin;
        // SAFETY: the mapper only reads the item, and pushes to its handle.
        let components = unsafe {
            let handle = std::ptr::from_mut(self).cast();
            mapper(handle, item.base, item.begin, item.size, item.map_type, item.name);
            c_array(self.begin, self.len())
        };
        components.iter().map(move |component| RawItem {
            map_type: inherit(component.map_type, item.map_type),
            name: if component.name.is_null() { item.name } else { component.name },
            ..*component
        })
    }
}

#[cold]
fn refuse_depth(components: usize) -> ! {
    let problem = Problem::new(format!(
        "mappers are nested deeper than the thread's stack allows, after {components} components"
    ));
    let problem = problem.help("look for a cycle in the data's pointers, or raise `ulimit -s`");
    fatal::abort(&activity::place().into_iter().fold(problem, Problem::at))
}

/// The modifiers of a clause apply to all that its mapper maps, but compiled mappers pass on only
/// the map type.
fn inherit(component: MapType, clause: MapType) -> MapType {
    let mut inherited = MapType::ALWAYS | MapType::DELETE | MapType::CLOSE | MapType::OMPX_HOLD;
    if !component.contains(MapType::PTR_AND_OBJ) {
        inherited |= MapType::PRESENT | MapType::IMPLICIT;
    }
    let the_clause_alone = MapType::IMPLICIT | MapType::TARGET_PARAM | MapType::RETURN_PARAM;
    (component - the_clause_alone) | (clause & inherited)
}

impl Default for Components {
    fn default() -> Self {
        Self { begin: null_mut(), end: null_mut(), capacity_end: null_mut() }
    }
}

impl Drop for Components {
    fn drop(&mut self) {
        // SAFETY: `begin` is null or from `malloc`.
        unsafe { libc::free(self.begin.cast()) };
    }
}
