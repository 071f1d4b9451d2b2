//! From the compiler's arrays to the domain's items.

use std::cell::Cell;
use std::ffi::c_char;

use offsim_domain::openmp::{Base, MapItem, Mapping, Modifiers, Motion, MotionData, Role};
use offsim_domain::source::Variable;
use offsim_domain::{Address, ByteLen, HostAddr, MapError, Span};
use offsim_runtime_host::Error;
use offsim_runtime_host::openmp::Memory;

use crate::abi::{MapArrays, MapType, RawItem, USE_KNOWN_CLANG, c_text};
use crate::mapper::Components;
use crate::problem::Problem;
use crate::release::Release;
use crate::{flang_source, source, strided};

/// A construct's items, with its mappers expanded.
#[derive(Default)]
pub(crate) struct Items {
    pub(crate) maps: Vec<MapItem>,
    pub(crate) motions: Vec<Motion>,
    /// The origin of each of `maps`, or of each of `motions`.
    origins: Vec<Origin>,
    components: Components,
}

/// Where an item came from.
#[derive(Clone, Copy)]
struct Origin {
    /// The item's position in the compiler's arrays.
    index: usize,
    /// Null, or one of the compiler's constant strings.
    name: *const c_char,
}

impl Origin {
    fn name(&self) -> &[u8] {
        // SAFETY: a name is null or one of the compiler's constants, which outlive the construct.
        unsafe { c_text(self.name) }
    }
}

/// The [`Origin::index`] of an item that is not in the compiler's arrays.
const UNLISTED: usize = usize::MAX;

thread_local! {
    static SPARE: Cell<Option<Box<Items>>> = const { Cell::new(None) };
}

impl Items {
    /// Lends out an empty list. The thread's last list is reused, so that nothing is allocated. That
    /// list is gone while the thread exits, when destructors may still offload.
    #[inline]
    pub(crate) fn with<T>(body: impl FnOnce(&mut Self) -> T) -> T {
        let mut items = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        items.maps.clear();
        items.motions.clear();
        items.origins.clear();
        let result = body(&mut items);
        let _ = SPARE.try_with(|spare| spare.set(Some(items)));
        result
    }

    /// The position in the compiler's arrays that the item at `position` comes from.
    pub(crate) fn index_in_arrays(&self, position: usize) -> usize {
        self.origins[position].index
    }

    /// Whether the first item is one that [`Self::push_hidden_argument`] has added.
    pub(crate) fn has_hidden_argument(&self) -> bool {
        self.origins.first().is_some_and(|origin| origin.index == UNLISTED)
    }

    /// The item at `position` as the user wrote it, if the program was built with `-g`.
    pub(crate) fn variable(&self, position: usize) -> Option<Variable> {
        let (own, earlier) = self.origins.get(..=position)?.split_last()?;
        source::variable(own.name()).or_else(|| {
            // flang names an array's descriptor, and not the elements that follow it.
            let own = flang_source::Name::parse(own.name())?;
            let is_sibling = |&name: &&[u8]| {
                flang_source::Name::parse(name).is_some_and(|it| it.is_of_same_variable(own))
            };
            earlier.iter().rev().map(Origin::name).take_while(is_sibling).find_map(source::variable)
        })
    }

    /// The problem that `error` is, with the name of the item that it is about.
    #[cold]
    pub(crate) fn explain(&self, error: Error) -> Problem {
        let variable = error.item().and_then(|position| self.variable(position));
        Problem::from(error).about(variable.map(|it| it.expression))
    }

    /// The names that flang has given the items. There are none if clang has built the directive.
    pub(crate) fn flang_names(&self) -> impl Iterator<Item = flang_source::Name<'_>> {
        self.origins.iter().map(Origin::name).filter_map(flang_source::Name::parse)
    }

    /// The bytes of each mapped item that has a name, and where that name is.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (Span<HostAddr>, HostAddr)> {
        self.maps.iter().zip(&self.origins).filter_map(|(item, origin)| match item {
            MapItem::Map(mapping) if !origin.name.is_null() => {
                Some((mapping.span, HostAddr::of(origin.name)))
            }
            _ => None,
        })
    }

    /// Adds a kernel argument that the compiler's arrays do not list.
    #[inline]
    pub(crate) fn push_hidden_argument(&mut self, bits: u64) {
        self.maps.push(MapItem::Literal(bits));
        self.origins.push(Origin { index: UNLISTED, name: std::ptr::null() });
    }

    /// Adds the items of a construct with `map` clauses.
    ///
    /// # Safety
    /// `arrays` are the compiler's, and have `count` items.
    #[inline]
    pub(crate) unsafe fn read_maps(
        &mut self,
        arrays: &MapArrays,
        count: usize,
        memory: Memory,
    ) -> Result<(), Problem> {
        let Self { maps, origins, components, .. } = self;
        for index in 0..count {
            // SAFETY: the compiler's arrays have `count` items, and `index` is below that.
            let (item, mapper) = unsafe { arrays.item(index) };
            let mut list = List { maps, origins, index };
            let unmapped = MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH;
            match mapper.filter(|_| !item.map_type.intersects(unmapped)) {
                None => list.add(&item, memory)?,
                Some(mapper) => {
                    // SAFETY: the compiler paired this mapper with this item.
                    for part in unsafe { components.expand(mapper, &item) } {
                        list.add(&part, memory)?;
                    }
                    list.add_address_of(&item)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the items of `target update`.
    ///
    /// # Safety
    /// `arrays` have `count` items, as the `release` of clang emits them.
    pub(crate) unsafe fn read_motions(
        &mut self,
        arrays: &MapArrays,
        count: usize,
        memory: Memory,
        release: impl Fn() -> Release,
    ) -> Result<(), Problem> {
        let Self { motions, origins, components, .. } = self;
        for index in 0..count {
            let mut push = |item: &RawItem, data: Result<MotionData, Problem>| {
                check_flags(item)?;
                let data = data.map_err(|problem| blame(problem, item))?;
                motions.push(Motion { data, modifiers: modifiers(item.map_type, memory) });
                origins.push(Origin { index, name: item.name });
                Ok::<(), Problem>(())
            };
            let mut push_contiguous = |item: RawItem| {
                if item.map_type.contains(MapType::ATTACH) {
                    return Ok(());
                }
                push(&item, span(&item).map(MotionData::Contiguous).map_err(Problem::from))
            };
            // SAFETY: the compiler's arrays have `count` items, and both positions are below that.
            let ((item, mapper), next) = unsafe {
                (arrays.item(index), (index + 1 < count).then(|| arrays.item(index + 1).0))
            };
            let is_strided = |item: RawItem| item.map_type.contains(MapType::NON_CONTIG);
            match mapper {
                // This item moves nothing itself, and its size is not that of the member after it.
                _ if next
                    .is_some_and(|it| is_strided(it) && it.map_type.parent() == Some(index)) => {}
                Some(_) if is_strided(item) => {
                    return Err(blame(
                        Problem::new("a section with gaps cannot have a mapper"),
                        &item,
                    ));
                }
                None if is_strided(item) => {
                    // SAFETY: the arrays are as that release emits them, and `index` is within them.
                    let section = unsafe { strided::read(arrays, (index, count), release()) };
                    push(&item, section.map(MotionData::Strided))?;
                }
                None => push_contiguous(item)?,
                Some(mapper) => {
                    // SAFETY: the compiler paired this mapper with this item.
                    unsafe { components.expand(mapper, &item) }.try_for_each(push_contiguous)?;
                }
            }
        }
        Ok(())
    }
}

/// Collects the items that the compiler's item at `index` stands for.
struct List<'a> {
    maps: &'a mut Vec<MapItem>,
    origins: &'a mut Vec<Origin>,
    index: usize,
}

impl List<'_> {
    fn add(&mut self, item: &RawItem, memory: Memory) -> Result<(), Problem> {
        let (map_type, span) = (item.map_type, || span(item).map_err(|it| blame(it, item)));
        let is_argument = map_type.contains(MapType::TARGET_PARAM);
        check_flags(item)?;
        if map_type.contains(MapType::LAMBDA_CAPTURE) && !is_argument {
            let lambda = self.origins.iter().rposition(|it| Some(it.index) == map_type.parent());
            let lambda = lambda.ok_or_else(|| blame(MapError::StrayCapture, item))?;
            self.push(item, MapItem::Capture { lambda, field: item.base(), variable: span()? });
        } else if map_type.contains(MapType::LITERAL) {
            if is_argument {
                self.push(item, MapItem::Literal(item.base().get()));
            }
        } else if map_type.contains(MapType::PRIVATE) {
            let (span, initialized) = (span()?, map_type.contains(MapType::TO));
            if is_argument {
                self.push(item, MapItem::Private { base: item.base(), span, initialized });
            }
        } else if map_type.contains(MapType::ATTACH) {
            let always = map_type.contains(MapType::ALWAYS);
            self.push(item, MapItem::Attach { pointer: item.base(), target: item.begin(), always });
        } else {
            let (span, modifiers) = (span()?, modifiers(map_type, memory));
            // The compiler marks only the members of a struct. The item before the first is that.
            if let Some(MapItem::Map(previous)) = self.maps.last_mut()
                && modifiers.contains(Modifiers::MEMBER)
                && !previous.modifiers.contains(Modifiers::MEMBER)
            {
                previous.modifiers |= Modifiers::STRUCT;
            }
            let (base, role) = (base(item), role(item));
            self.push(item, MapItem::Map(Mapping { base, span, modifiers, role }));
        }
        Ok(())
    }

    /// Adds what remains to be done for an item whose components are mapped.
    fn add_address_of(&mut self, item: &RawItem) -> Result<(), Problem> {
        check_flags(item)?;
        let (span, role) = (span(item).map_err(|it| blame(it, item))?, role(item));
        if role != Role::None {
            self.push(item, MapItem::AddressOf { base: base(item), span, role });
        }
        Ok(())
    }

    #[inline]
    fn push(&mut self, raw: &RawItem, item: MapItem) {
        self.maps.push(item);
        self.origins.push(Origin { index: self.index, name: raw.name });
    }
}

#[inline]
fn check_flags(item: &RawItem) -> Result<(), Problem> {
    match (item.map_type - MapType::all()).bits() {
        0 => Ok(()),
        unknown => Err(refuse_flags(unknown, item)),
    }
}

#[cold]
fn refuse_flags(unknown: u64, item: &RawItem) -> Problem {
    blame(Problem::new(format!("the map type has the unknown flags {unknown:#x}")), item)
        .help(format!("the program comes from a newer compiler; {USE_KNOWN_CLANG}"))
}

#[cold]
fn blame(problem: impl Into<Problem>, item: &RawItem) -> Problem {
    // SAFETY: a name is null or one of the compiler's constants, which outlive the construct.
    problem.into().about(source::expression(unsafe { c_text(item.name) }).map(str::to_owned))
}

#[inline]
fn span(item: &RawItem) -> Result<Span<HostAddr>, MapError> {
    let len = u64::try_from(item.size).map_err(|_| MapError::NegativeLength(item.size))?;
    Span::new(item.begin(), ByteLen::new(len))
}

#[inline]
fn base(item: &RawItem) -> Base {
    let is_pointer = item.map_type.contains(MapType::PTR_AND_OBJ);
    if is_pointer { Base::Pointer(item.base()) } else { Base::Direct(item.base()) }
}

#[inline]
fn role(item: &RawItem) -> Role {
    match item.map_type {
        map_type if map_type.contains(MapType::RETURN_PARAM) => Role::Answer,
        map_type if map_type.contains(MapType::TARGET_PARAM) => Role::Argument,
        _ => Role::None,
    }
}

#[inline]
fn modifiers(map_type: MapType, memory: Memory) -> Modifiers {
    const PAIRS: [(MapType, Modifiers); 8] = [
        (MapType::TO, Modifiers::TO),
        (MapType::FROM, Modifiers::FROM),
        (MapType::ALWAYS, Modifiers::ALWAYS),
        (MapType::DELETE, Modifiers::DELETE),
        (MapType::PRESENT, Modifiers::PRESENT),
        (MapType::IMPLICIT, Modifiers::IMPLICIT),
        (MapType::OMPX_HOLD, Modifiers::HOLD),
        (MapType::MEMBER_OF, Modifiers::MEMBER),
    ];
    let mut modifiers = Modifiers::empty();
    for &(bits, ours) in &PAIRS {
        modifiers.set(ours, map_type.intersects(bits));
    }
    let is_in_place = memory == Memory::Shared && !map_type.contains(MapType::CLOSE);
    modifiers.set(Modifiers::IN_PLACE, is_in_place);
    modifiers
}
