//! The objects that a variable leads to: itself, and the targets of the pointers in it.

use offsim_domain::fortran::{Bounds, Dimension};
use offsim_domain::source::{Language, Shape};

use super::evaluate::Machine;
use super::memory::is_possible;
use super::stack::View;
use super::types::{Array, Form, Type};

/// How many pointers are followed one after another, and how many for one variable in all.
const MAX_HOPS: usize = 4;
const MAX_LINKS: usize = 2048;
/// How many of an array's elements are searched for pointers, if no item says which one to take.
const MAX_ELEMENTS: u64 = 256;

/// One value, or an array of them.
#[derive(Clone)]
pub(super) struct Extent {
    pub(super) start: u64,
    pub(super) size: Option<u64>,
    /// The type of each element. It is unknown behind a pointer to `void`.
    pub(super) element: Option<Type>,
    pub(super) shape: Shape,
}

pub(super) struct Object {
    pub(super) extent: Extent,
    /// The pointer that has led here, unless this is the variable itself.
    pub(super) link: Option<Link>,
    /// Whether the way here has passed through an element that may lie beyond its array.
    pub(super) is_doubtful: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Link {
    /// The position of the object that has the pointer.
    pub(super) holder: usize,
    pub(super) address: u64,
    /// Which of the pointers in an element of the holder it is.
    pub(super) number: usize,
}

impl Extent {
    /// The value of the type `of` at `address`. A descriptor is not followed.
    pub(super) fn of_value(view: View<'_>, address: u64, of: Type) -> Self {
        match &of.layout.form {
            Form::Array(array) if array.elements.is_none() => {
                Self::of_array(view, array, address, address)
            }
            _ => Self {
                start: address,
                size: of.layout.size,
                element: Some(of),
                shape: Shape::Single,
            },
        }
    }

    /// What the pointer, the reference or the descriptor at `address` leads to.
    fn of_target(view: View<'_>, address: u64, link: Type) -> Option<Self> {
        let types = &view.stack.module.types;
        let start = match &link.layout.form {
            Form::Array(array) => array.elements?.number(&view, Some(address)),
            _ => view.read(address, 8),
        };
        let start = start.filter(|&start| is_possible(start))?;
        Some(match &link.layout.form {
            Form::Array(array) => Self::of_array(view, array, address, start),
            Form::Reference(of) => Self::of_value(view, start, types.get(*of)),
            Form::Pointer(Some(of)) => {
                let row = Self::of_value(view, start, types.get(*of));
                let inner = if let Shape::Rows(lengths) = row.shape { lengths } else { Vec::new() };
                let lengths = std::iter::once(None).chain(inner).collect();
                Self { size: None, shape: Shape::Rows(lengths), ..row }
            }
            _ => Self { start, size: None, element: None, shape: Shape::Rows(vec![None]) },
        })
    }

    /// The elements at `start` of the array whose value is at `object`.
    fn of_array(view: View<'_>, array: &Array, object: u64, start: u64) -> Self {
        let value = |quantity| view.value_of(quantity, object);
        let (element_size, dimensions) = (array.element.layout.size, array.dimensions.iter());
        let (size, shape) = match array.language {
            Language::C => {
                let length = |upper| u64::try_from(value(upper)?.checked_add(1)?).ok();
                let lengths: Vec<_> = dimensions.map(|it| length(it.upper)).collect();
                (size_of_rows(element_size, &lengths), Shape::Rows(lengths))
            }
            Language::Fortran if view.is_of_kernel() && array.is_flattened() => {
                (None, Shape::Unknown)
            }
            Language::Fortran => {
                let dimensions = dimensions.map(|it| {
                    let (upper, stride) = (value(it.upper), value(it.stride));
                    Some(Dimension { lower: value(it.lower)?, upper, stride })
                });
                let known = element_size.zip(dimensions.collect::<Option<_>>());
                match known.and_then(|(size, dimensions)| Bounds::new(size, dimensions)) {
                    Some(bounds) => (bounds.size().map(i64::cast_unsigned), Shape::Columns(bounds)),
                    None => (None, Shape::Unknown),
                }
            }
        };
        Self { start, size, element: Some(array.element), shape }
    }

    /// Whether this is one pointer, reference or descriptor.
    pub(super) fn is_link(&self) -> bool {
        self.shape == Shape::Single && self.element.is_some_and(Type::is_link)
    }

    pub(super) fn element_size(&self) -> Option<u64> {
        self.element?.layout.size.filter(|&size| size > 0)
    }

    /// The positions of the elements to search for pointers. `listed` has the addresses of some.
    fn elements_to_search(&self, listed: &[u64]) -> Vec<u64> {
        let (Some(size), false) = (self.element_size(), self.shape == Shape::Single) else {
            return vec![0];
        };
        let count = self.size.map(|it| it / size);
        let positions = listed.iter().filter_map(|it| Some(it.checked_sub(self.start)? / size));
        let mut positions: Vec<_> = positions.filter(|&it| it < count.unwrap_or(1 << 20)).collect();
        // A pointer to pointers has many, whereas a pointer to a struct most often has one.
        let likely = if self.element.is_some_and(Type::is_link) { MAX_ELEMENTS } else { 1 };
        let first = 0..count.unwrap_or(likely).min(MAX_ELEMENTS);
        positions.retain(|it| !first.contains(it));
        positions.extend(first);
        positions
    }
}

/// The size of an array of C's.
pub(super) fn size_of_rows(element_size: Option<u64>, lengths: &[Option<u64>]) -> Option<u64> {
    lengths.iter().try_fold(element_size?, |size, length| size.checked_mul((*length)?))
}

/// The `variable` and the objects that it leads to, the nearest first. `listed` has the addresses of
/// the pointers that the directive lists. With a `route`, only the [links](Link::number) in that are
/// followed, one at each hop.
pub(super) fn reach(
    view: View<'_>,
    variable: Extent,
    listed: &[u64],
    route: Option<&[usize]>,
) -> Vec<Object> {
    let mut objects = vec![Object { extent: variable, link: None, is_doubtful: false }];
    let (mut holders, mut budget) = (0..1, MAX_LINKS);
    for hop in 0..route.map_or(MAX_HOPS, <[usize]>::len) {
        for holder in holders.clone() {
            let Object { extent, is_doubtful, .. } = &objects[holder];
            let Some(element) = extent.element.filter(|it| it.links().next().is_some()) else {
                continue;
            };
            let mut targets = Vec::new();
            for position in extent.elements_to_search(listed) {
                let offset = position.wrapping_mul(extent.element_size().unwrap_or(0));
                let is_doubtful = *is_doubtful || (position > 0 && extent.size.is_none());
                let links = element.links().enumerate();
                let links = links.filter(|(number, _)| route.is_none_or(|it| it[hop] == *number));
                for (number, (within, link)) in links.take(budget) {
                    budget -= 1;
                    let address = extent.start.wrapping_add(offset).wrapping_add(within);
                    let target = Extent::of_target(view, address, link);
                    let link = Some(Link { holder, address, number });
                    targets.extend(target.map(|extent| Object { extent, link, is_doubtful }));
                }
            }
            objects.append(&mut targets);
        }
        holders = holders.end..objects.len();
    }
    objects
}

/// The route to the object at `position`, as [`reach`] takes it.
pub(super) fn route_to(objects: &[Object], position: usize) -> Vec<usize> {
    let links = std::iter::successors(objects[position].link, |link| objects[link.holder].link);
    let mut route: Vec<_> = links.map(|link| link.number).collect();
    route.reverse();
    route
}
