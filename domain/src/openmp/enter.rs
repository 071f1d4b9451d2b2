//! Entering a data environment, and launching a kernel in it.

use super::{Base, MapItem, Mapping, Modifiers, Resolved, Role, pointers};
use crate::plan::{Backing, Call, Layout, Passing, Way, Word};
use crate::table::{Lookup, Place, Planning};
use crate::{Address, ByteLen, DeviceAddr, HostAddr, HostMemory, MapError, PlanError, Span};

/// The code of a target region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The function on the device.
    pub function: DeviceAddr,
    /// The most threads that the kernel may use, or zero for no limit.
    pub thread_limit: u32,
    /// How the function takes its arguments.
    pub passing: Passing,
    /// The number of bits in the trip count of the kernel's loop, if the device may
    /// [choose its threads](super::LoopTimes), and otherwise zero.
    pub loop_scale: u8,
}

impl Kernel {
    /// Not a function of the program's, but a request to the sink, to note where the device has an
    /// indirect function or a virtual table. The arguments are the device's number, the host's
    /// address, the length, and the device's address.
    pub fn define_indirect() -> Self {
        Self::new(DeviceAddr::new(u64::MAX))
    }

    /// A function that takes its arguments by value, and may use any number of threads.
    pub const fn new(function: DeviceAddr) -> Self {
        Self { function, thread_limit: 0, passing: Passing::ByValue, loop_scale: 0 }
    }
}

/// Plans the first half of a target region: [`enter`], and the call. [`leave`](super::leave)
/// plans the rest afterwards, since what comes back depends on what other threads do meanwhile.
#[inline]
pub fn launch(
    planning: &mut Planning<'_>,
    memory: &impl HostMemory,
    items: &[MapItem],
    resolved: &mut Resolved,
    Kernel { function, thread_limit, passing, loop_scale }: Kernel,
) -> Result<(), PlanError> {
    planning.plan.call = Some(Call::Words { function, thread_limit, passing, loop_scale });
    enter(planning, memory, items, resolved)
}

/// Plans `target enter data`, or the start of `target data`.
pub fn enter(
    planning: &mut Planning<'_>,
    memory: &impl HostMemory,
    items: &[MapItem],
    resolved: &mut Resolved,
) -> Result<(), PlanError> {
    let Resolved { places, referenced, values } = resolved;
    places.clear();
    places.resize(items.len(), None);
    referenced.clear();
    values.start(items.len());
    // All storage comes first, so that a pointer finds its target wherever that is in the list.
    for (position, item) in items.iter().enumerate() {
        planning.item = position;
        if let Some(place) = provide_storage(planning, memory, items, item)? {
            places[position] = Some(place);
        }
    }
    for (position, item) in items.iter().enumerate() {
        planning.item = position;
        let mut reference = None;
        match *item {
            MapItem::Literal(bits) => planning.plan.words.push(Word::Literal(bits)),
            MapItem::Private { base, .. } => {
                deliver(planning, Role::Argument, base, places[position]);
            }
            MapItem::Map(ref mapping) => {
                let base = mapping.base.resolve(memory)?;
                if mapping.span.is_empty() {
                    places[position] = map(planning, items, mapping, base)?;
                }
                let place = places[position];
                if let Base::Pointer(pointer) = mapping.base {
                    attach(planning, mapping, pointer, base, place)?;
                }
                let is_null =
                    place.is_none() && mapping.modifiers.contains(Modifiers::NULL_IF_ABSENT);
                deliver(
                    planning,
                    mapping.role,
                    if is_null { HostAddr::new(0) } else { base },
                    place,
                );
                reference = place.and_then(|place| planning.association_of(place));
            }
            MapItem::AddressOf { base, span, role } => {
                places[position] = find_any_part(planning, span)?;
                deliver(planning, role, base.resolve(memory)?, places[position]);
            }
            MapItem::Attach { pointer, target, always } => {
                attach_if_mapped(planning, memory, pointer, target, always)?;
            }
            MapItem::Capture { lambda, field, variable } => {
                let lambda = *places.get(lambda).ok_or(MapError::StrayCapture)?;
                capture(planning, lambda, field, variable)?;
            }
            MapItem::Value(span) => {
                planning.plan.words.push(values.add(memory, span, span.start()));
            }
            MapItem::Descriptor { span, source } => {
                places[position] = pointers::find_holder(planning, span)?;
                let mapped = places[position].map(|place| place.translate(span.start()));
                planning
                    .plan
                    .words
                    .push(mapped.unwrap_or_else(|| values.add(memory, span, source)));
            }
            MapItem::Pointer(pointer) => {
                let earlier = (&items[..position], &places[..position]);
                reference = pointers::enter(planning, values, earlier, pointer)?;
            }
        }
        referenced.push(reference);
    }
    values.finish(&mut planning.plan.words);
    Ok(())
}

impl Base {
    #[inline]
    fn resolve(self, memory: &impl HostMemory) -> Result<HostAddr, MapError> {
        match self {
            Self::Direct(base) => Ok(base),
            Self::Pointer(at) => {
                Span::new(at, ByteLen::POINTER)?.check_not_null()?;
                Ok(memory.read_pointer(at))
            }
        }
    }
}

#[inline]
fn provide_storage(
    planning: &mut Planning<'_>,
    memory: &impl HostMemory,
    items: &[MapItem],
    item: &MapItem,
) -> Result<Option<Place>, PlanError> {
    match *item {
        MapItem::Map(ref mapping) if !mapping.span.is_empty() => {
            map(planning, items, mapping, mapping.base.resolve(memory)?)
        }
        MapItem::Private { span, initialized, .. } if !span.is_empty() => {
            let slot = planning.temporary(Backing::Fresh(Layout::mirroring(span)));
            let place = Place { slot, host: span };
            if initialized {
                planning.copy_span(Way::ToDevice, place, span)?;
            }
            Ok(Some(place))
        }
        _ => Ok(None),
    }
}

/// Takes a reference to the item's bytes, and copies them in if they are new.
#[inline]
fn map(
    planning: &mut Planning<'_>,
    items: &[MapItem],
    mapping: &Mapping,
    base: HostAddr,
) -> Result<Option<Place>, PlanError> {
    let Mapping { span, modifiers, .. } = *mapping;
    let Some(place) = find_or_create(planning, span, base, modifiers)? else { return Ok(None) };
    if !modifiers.contains(Modifiers::PER_ITEM) {
        planning.count_once(place, modifiers.counter(), 1);
    } else if !modifiers.contains(Modifiers::STRUCT) {
        planning.retain(place);
    }
    if modifiers.contains(Modifiers::TO)
        && (planning.is_new(place) || modifiers.contains(Modifiers::ALWAYS))
        && !is_overruled(mapping, &items[planning.plan.slots[place.slot.index()].item])
    {
        planning.copy_span(Way::ToDevice, place, span.intersection(place.host))?;
    }
    Ok(Some(place))
}

/// Whether the compiler has added `mapping` for data that the user's own item, `first`, has mapped
/// already. clang does so for an array in a `reduction` clause, and its runtime copies nothing then.
#[inline]
fn is_overruled(mapping: &Mapping, first: &MapItem) -> bool {
    let (implicit, part) = (Modifiers::IMPLICIT, Modifiers::MEMBER | Modifiers::STRUCT);
    mapping.modifiers & (implicit | part) == implicit
        && matches!(first, MapItem::Map(it)
            if !it.modifiers.intersects(implicit | part) && it.span.contains(mapping.span))
}

#[inline]
fn find_or_create(
    planning: &mut Planning<'_>,
    span: Span<HostAddr>,
    base: HostAddr,
    modifiers: Modifiers,
) -> Result<Option<Place>, PlanError> {
    match planning.lookup(span) {
        Lookup::Inside(id) => planning.claim(id).map(Some),
        Lookup::Overlaps(id) if modifiers.contains(Modifiers::IMPLICIT) => {
            planning.claim(id).map(Some)
        }
        Lookup::Overlaps(_) if modifiers.contains(Modifiers::IF_PRESENT) => Ok(None),
        Lookup::Overlaps(id) => Err(planning.overlap(span, id)),
        Lookup::Absent if modifiers.intersects(Modifiers::IN_PLACE | Modifiers::IF_PRESENT) => {
            Ok(None)
        }
        Lookup::Absent if modifiers.contains(Modifiers::PRESENT) => {
            Err(MapError::NotPresent(span).into())
        }
        Lookup::Absent if span.is_empty() => Ok(None),
        Lookup::Absent if let Some(memory) = planning.linked_memory(span) => {
            Ok(Some(planning.create(span, base, Backing::Foreign(memory))))
        }
        Lookup::Absent if modifiers.contains(Modifiers::STRUCT) => {
            let backing = Backing::Fresh(Layout::mirroring_members(span, base));
            Ok(Some(planning.create_members(span, base, backing)))
        }
        Lookup::Absent => {
            // A lone member, or a section of an array, comes with nothing to mark it as a part.
            let is_part = base < span.start();
            let layout = if is_part {
                Layout::mirroring_members(span, base)
            } else {
                Layout::mirroring(span).within_object_at(base)
            };
            Ok(Some(planning.create(span, base, Backing::Fresh(layout))))
        }
    }
}

fn find_any_part(
    planning: &mut Planning<'_>,
    span: Span<HostAddr>,
) -> Result<Option<Place>, PlanError> {
    match planning.lookup(span) {
        Lookup::Inside(id) | Lookup::Overlaps(id) => planning.claim(id).map(Some),
        Lookup::Absent => Ok(None),
    }
}

/// Maps the pointer itself, if need be, and points its device copy at `target`.
fn attach(
    planning: &mut Planning<'_>,
    mapping: &Mapping,
    at: HostAddr,
    value: HostAddr,
    target: Option<Place>,
) -> Result<(), PlanError> {
    let pointer = Span::new(at, ByteLen::POINTER)?;
    let modifiers = mapping.modifiers & (Modifiers::PRESENT | Modifiers::IN_PLACE);
    let Some(holder) = find_or_create(planning, pointer, at, modifiers)? else { return Ok(()) };
    let is_reachable = target.is_some() || modifiers.contains(Modifiers::IN_PLACE);
    planning.attach(holder, pointer, if is_reachable { value } else { HostAddr::new(0) }, target);
    // A member's pointer lives as long as its struct. Any other lives as long as this item.
    let lives_with_struct = mapping.modifiers.contains(Modifiers::MEMBER)
        && planning.counts(holder).is_referenced()
        && !planning.pointer_is_counted(at);
    if !lives_with_struct {
        planning.count_for_pointer(holder, at, 1);
    }
    Ok(())
}

/// Attaches a pointer without mapping anything, or changing any count.
fn attach_if_mapped(
    planning: &mut Planning<'_>,
    memory: &impl HostMemory,
    at: HostAddr,
    target: HostAddr,
    always: bool,
) -> Result<(), PlanError> {
    let pointer = Span::new(at, ByteLen::POINTER)?;
    if let Lookup::Inside(holder) = planning.lookup(pointer)
        && let Lookup::Inside(target) = planning.lookup(Span::empty(target))
    {
        let (holder, target) = (planning.claim(holder)?, planning.claim(target)?);
        if always || planning.is_new(holder) || planning.is_new(target) {
            planning.attach(holder, pointer, Base::Pointer(at).resolve(memory)?, Some(target));
        }
    }
    Ok(())
}

/// Points a lambda's reference at the device copy of its variable, if there is one.
fn capture(
    planning: &mut Planning<'_>,
    lambda: Option<Place>,
    field: HostAddr,
    variable: Span<HostAddr>,
) -> Result<(), PlanError> {
    let field = Span::new(field, ByteLen::POINTER)?;
    // A lambda that is used in place keeps the host's references.
    let Some(lambda) = lambda else { return Ok(()) };
    if !lambda.host.contains(field) {
        return Err(MapError::StrayCapture.into());
    }
    if let Some(target) = find_any_part(planning, variable)? {
        planning.attach(lambda, field, variable.start(), Some(target));
    }
    Ok(())
}

#[inline]
fn deliver(planning: &mut Planning<'_>, role: Role, base: HostAddr, place: Option<Place>) {
    let address = place.map(|place| place.translate(base));
    match role {
        Role::None => {}
        // An unmapped pointer keeps its value, which is how a device pointer reaches a kernel.
        Role::Argument => planning.plan.words.push(address.unwrap_or(Word::Literal(base.get()))),
        Role::Answer => {
            planning.plan.answers.push((planning.item, address.unwrap_or(Word::Literal(0))));
        }
    }
}
