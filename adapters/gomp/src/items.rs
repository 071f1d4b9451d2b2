//! Turning GCC's items into the domain's. Each becomes one item, at the same position, since a kernel
//! gets a word for each.

use offsim_domain::openmp::{
    Base, MapItem, Mapping, Modifiers, Motion, MotionData, Pointer, PointerAction, Role,
};
use offsim_domain::source::Model;
use offsim_domain::{Address, ByteLen, HostAddr, HostMemory, MapError, Span};
use offsim_runtime_host::openmp::{Action, Construct};
use smallvec::SmallVec;

use crate::abi::{Kind, LARGEST_SCALAR, RawItem};

/// A `firstprivate` variable of up to this size travels with the kernel's arguments.
const SMALL_VALUE: u64 = 256;

/// The items of most directives fit on the stack.
pub(crate) type List<T> = SmallVec<[T; 16]>;

/// How long the references that a directive takes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifetime {
    /// They last to the end of the directive's own block.
    Structured,
    /// They last until another directive drops them.
    Dynamic,
}

/// What decides the meaning of a directive's items.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub(crate) model: Model,
    pub(crate) action: Action,
    pub(crate) lifetime: Lifetime,
    /// Whether a kernel gets a pointer to data that is not mapped as it is, and not as null.
    pub(crate) keeps_unmapped_pointers: bool,
}

/// Why the item at a position cannot be used.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum BadItem {
    UnknownKind(u8),
    Range(MapError),
}

/// A directive's items in the domain's terms.
#[derive(Clone, Debug, Default)]
pub(crate) struct Items {
    pub(crate) maps: List<MapItem>,
    motions: Vec<Motion>,
    /// For each item that has no position of its own among GCC's, the one that it was made from.
    origins: Vec<usize>,
}

impl Items {
    /// Reads the `raw` items. `memory` is asked only for the values of their pointers.
    /// `may_pass_value` says whether a scalar that is copied in can do without a mapping.
    #[inline]
    pub(crate) fn read(
        &mut self,
        raw: &[RawItem],
        rules: Rules,
        memory: &impl HostMemory,
        may_pass_value: &dyn Fn(Span<HostAddr>) -> bool,
    ) -> Result<(), (usize, BadItem)> {
        let reader = Reader { raw, rules, memory, may_pass_value };
        if matches!(rules.action, Action::Update) {
            return (0..raw.len()).try_for_each(|at| {
                let motion = reader.motion(at).map_err(|cause| (at, cause))?;
                self.origins.extend(motion.is_some().then_some(at));
                self.motions.extend(motion);
                Ok(())
            });
        }
        for at in 0..raw.len() {
            self.maps.push(reader.item(at).map_err(|cause| (at, cause))?);
        }
        for at in (0..raw.len()).filter(|&at| raw[at].decode() == Some(Kind::Struct)) {
            reader.join_members(at, &mut self.maps).map_err(|cause| (at, cause))?;
        }
        if let Rules {
            model: Model::OpenMp,
            action: Action::Enter,
            lifetime: Lifetime::Dynamic,
            ..
        } = rules
        {
            self.count_descriptors();
        }
        if rules.lifetime == Lifetime::Structured {
            self.map_referenced_pointers(reader.counting());
        }
        Ok(())
    }

    /// A struct's member may be a reference to a pointer. That pointer then needs memory of its own on
    /// the device, for the member to be attached to.
    #[inline]
    fn map_referenced_pointers(&mut self, counting: Modifiers) {
        for at in 1..self.maps.len() {
            if let [MapItem::Pointer(pointer), MapItem::Pointer(member)] = self.maps[at - 1..=at]
                && member.action == PointerAction::Attach
                && member.value == pointer.at
                && let Ok(span) = Span::new(pointer.at, ByteLen::POINTER)
            {
                self.maps.push(map(span, counting, Role::Argument));
                self.origins.push(at - 1);
            }
        }
    }

    /// An exit releases each descriptor, and so any struct that has it. The entry must count it too.
    fn count_descriptors(&mut self) {
        for at in 0..self.maps.len() {
            if let MapItem::Descriptor { span, .. } = self.maps[at] {
                self.maps.push(map(span, Modifiers::IF_PRESENT, Role::None));
                self.origins.push(at);
            }
        }
    }

    #[inline]
    pub(crate) fn construct(&self, action: Action) -> Construct<'_> {
        Construct { action, maps: &self.maps, motions: &self.motions }
    }

    /// The position among GCC's items of the one that the domain's item at `position` is from.
    pub(crate) fn origin(&self, position: usize) -> usize {
        let own = self.maps.len() + self.motions.len() - self.origins.len();
        position.checked_sub(own).and_then(|it| self.origins.get(it)).copied().unwrap_or(position)
    }
}

fn map(span: Span<HostAddr>, modifiers: Modifiers, role: Role) -> MapItem {
    MapItem::Map(Mapping { base: Base::Direct(span.start()), span, modifiers, role })
}

/// An item that only asks where the device has `address`.
fn address_of(address: HostAddr, role: Role) -> MapItem {
    MapItem::AddressOf { base: Base::Direct(address), span: Span::empty(address), role }
}

struct Reader<'a, M> {
    raw: &'a [RawItem],
    rules: Rules,
    memory: &'a M,
    may_pass_value: &'a dyn Fn(Span<HostAddr>) -> bool,
}

impl<M: HostMemory> Reader<'_, M> {
    #[inline]
    fn item(&self, at: usize) -> Result<MapItem, BadItem> {
        let raw @ RawItem { address, size, .. } = self.raw[at];
        let (kind, start) = (self.kind(at)?, HostAddr::new(address));
        let is_openacc = self.rules.model == Model::OpenAcc;
        Ok(match kind {
            // An absent optional argument has no address, and nor has an array that is not allocated.
            _ if address == 0 => MapItem::Literal(0),
            Kind::Data(_) if size == 0 => address_of(start, Role::Argument),
            // gfortran lists an array's bounds like this, and a buffer for each would cost too much.
            Kind::Data(modifiers)
                if modifiers == Modifiers::TO | Modifiers::IMPLICIT && size <= 8 =>
            {
                MapItem::Descriptor { span: self.span(at)?, source: start }
            }
            // A pointer that no clause lists looks like any other word.
            Kind::Data(Modifiers::TO) if self.is_scalar(at)? => match size {
                8 => self.pointer(start, 0, PointerAction::Guess, false)?,
                _ => MapItem::Descriptor { span: self.span(at)?, source: start },
            },
            Kind::Data(modifiers) => {
                map(self.span(at)?, self.data_modifiers(at, modifiers), Role::Argument)
            }
            Kind::Target(mut modifiers) => {
                modifiers.set(Modifiers::NULL_IF_ABSENT, !self.rules.keeps_unmapped_pointers);
                map(Span::empty(start), modifiers | self.counting(), Role::Argument)
            }
            Kind::Pointer { action, is_null_if_absent } => {
                self.pointer(start, size.cast_signed(), action, is_null_if_absent)?
            }
            // The region's kernels may allocate the array, and must then share its descriptor.
            Kind::Descriptor
                if self.is_data_region() && self.memory.read_pointer(start).get() == 0 =>
            {
                map(self.span(at)?, Modifiers::TO | self.counting(), Role::None)
            }
            Kind::Descriptor => MapItem::Descriptor { span: self.span(at)?, source: start },
            Kind::Private if (1..=SMALL_VALUE).contains(&size) && raw.alignment() <= 16 => {
                MapItem::Value(self.span(at)?)
            }
            Kind::Private => {
                MapItem::Private { base: start, span: self.span(at)?, initialized: true }
            }
            // C passes the pointer. Fortran may pass the array itself, which the host cannot read.
            Kind::DevicePointer if size == 8 && !self.is_pointed_at(at) => {
                MapItem::Value(self.span(at)?)
            }
            Kind::Word | Kind::Struct | Kind::DevicePointer => MapItem::Literal(address),
            Kind::UseDevice { is_optional: false } if is_openacc => {
                let first = Span::new(start, ByteLen::new(1)).map_err(BadItem::Range)?;
                map(first, Modifiers::PRESENT | self.counting(), Role::Answer)
            }
            Kind::UseDevice { .. } => address_of(start, Role::Answer),
        })
    }

    #[inline]
    fn kind(&self, at: usize) -> Result<Kind, BadItem> {
        self.raw[at].decode().ok_or(BadItem::UnknownKind(self.raw[at].code()))
    }

    #[inline]
    fn span(&self, at: usize) -> Result<Span<HostAddr>, BadItem> {
        let RawItem { address, size, .. } = self.raw[at];
        if size.cast_signed() < 0 {
            return Err(BadItem::Range(MapError::NegativeLength(size.cast_signed())));
        }
        let span = Span::new(HostAddr::new(address), ByteLen::new(size));
        span.and_then(Span::check_not_null).map_err(BadItem::Range)
    }

    fn pointer(
        &self,
        at: HostAddr,
        bias: i64,
        action: PointerAction,
        is_null_if_absent: bool,
    ) -> Result<MapItem, BadItem> {
        Span::new(at, ByteLen::POINTER).and_then(Span::check_not_null).map_err(BadItem::Range)?;
        let value = self.memory.read_pointer(at);
        Ok(MapItem::Pointer(Pointer { at, value, bias, action, is_null_if_absent }))
    }

    /// Whether an item that is copied in should travel with the kernel's arguments.
    ///
    /// In OpenACC, GCC passes a `firstprivate` scalar as it does one in `copyin`, but most often in a
    /// temporary. That may be gone, or have another value, by the time that a queue gets to it.
    fn is_scalar(&self, at: usize) -> Result<bool, BadItem> {
        let is_target =
            |next: &RawItem| matches!(next.decode(), Some(Kind::Pointer { .. } | Kind::Descriptor));
        Ok(matches!((self.rules.model, self.rules.action), (Model::OpenAcc, Action::Launch(_)))
            && self.raw[at].size <= LARGEST_SCALAR
            && !self.raw.get(at + 1).is_some_and(is_target)
            && (self.may_pass_value)(self.span(at)?))
    }

    fn is_data_region(&self) -> bool {
        matches!((self.rules.action, self.rules.lifetime), (Action::Enter, Lifetime::Structured))
    }

    /// Which of a mapping's two counts the directive changes, and how.
    #[inline]
    fn counting(&self) -> Modifiers {
        match (self.rules.model, self.rules.lifetime) {
            (Model::OpenMp, _) => Modifiers::empty(),
            (Model::OpenAcc, Lifetime::Structured) => Modifiers::HOLD,
            (Model::OpenAcc, Lifetime::Dynamic) => Modifiers::PER_ITEM | Modifiers::WHOLE,
        }
    }

    #[inline]
    fn data_modifiers(&self, at: usize, mut modifiers: Modifiers) -> Modifiers {
        if matches!(self.rules.action, Action::Exit) {
            let is_final = self.rules.model == Model::OpenAcc && self.raw[at].is_forced();
            let deletes = is_final || modifiers.contains(Modifiers::DELETE);
            // GCC lists the pointer too when its target is deleted, but the struct must stay.
            modifiers.set(Modifiers::DELETE, deletes && !self.is_detached_pointer(at));
        }
        modifiers | self.counting()
    }

    /// Whether the item is just a pointer, or a descriptor, that the directive detaches.
    fn is_detached_pointer(&self, at: usize) -> bool {
        let is_detach = |raw: &RawItem| {
            raw.address == self.raw[at].address
                && matches!(raw.decode(), Some(Kind::Pointer { action, .. })
                    if matches!(action, PointerAction::Detach | PointerAction::DetachAll))
        };
        self.raw[at].size == 8 && self.raw.iter().any(is_detach)
    }

    /// Whether the item is the target of the pointer that follows it, or that follows its descriptor.
    fn is_pointed_at(&self, at: usize) -> bool {
        let next =
            self.raw[at + 1..].iter().take(2).find(|it| it.decode() != Some(Kind::Descriptor));
        next.is_some_and(|pointer| {
            let target = || self.memory.read_pointer(HostAddr::new(pointer.address)).get();
            matches!(pointer.decode(), Some(Kind::Pointer { .. }))
                && pointer.address != 0
                && target().wrapping_add(pointer.size) == self.raw[at].address
        })
    }

    /// Makes the struct at `at` one mapping that spans its members.
    ///
    /// The members should come next. But gfortran may put a pointer's target among them.
    fn join_members(&self, at: usize, maps: &mut [MapItem]) -> Result<(), BadItem> {
        let RawItem { address, size: count, .. } = self.raw[at];
        if matches!(self.rules.action, Action::Exit) || address == 0 {
            return Ok(());
        }
        let is_member = |&it: &usize| {
            matches!(self.raw[it].decode(), Some(Kind::Data(_) | Kind::Descriptor))
                && !self.is_pointed_at(it)
        };
        let (mut hull, mut any, mut all) = (None, Modifiers::empty(), Modifiers::all());
        for member in (at + 1..self.raw.len()).filter(is_member).take(count as usize) {
            let modifiers = match maps[member] {
                MapItem::Map(mapping) => mapping.modifiers,
                MapItem::Descriptor { .. } | MapItem::Pointer(_) => {
                    self.descriptor_modifiers(member)
                }
                _ => continue,
            };
            let span = self.span(member)?;
            maps[member] = map(span, modifiers | Modifiers::MEMBER, Role::Argument);
            let (start, end) = hull.unwrap_or((span.start(), span.end()));
            hull = Some((start.min(span.start()), end.max(span.end())));
            (any, all) = (any | modifiers, all & modifiers);
        }
        let Some((start, end)) = hull else { return Ok(()) };
        let len = ByteLen::new(end.get() - start.get());
        let inherited = any & Modifiers::PRESENT | all & Modifiers::IF_PRESENT;
        maps[at] = MapItem::Map(Mapping {
            base: Base::Direct(HostAddr::new(address)),
            span: Span::new(start, len).map_err(BadItem::Range)?,
            modifiers: Modifiers::STRUCT | inherited | self.counting(),
            role: Role::Argument,
        });
        Ok(())
    }

    /// The modifiers of a member that would else travel as a value. New bounds come with a new target.
    fn descriptor_modifiers(&self, at: usize) -> Modifiers {
        let overwrites = |raw: &RawItem| {
            raw.address == self.raw[at].address
                && matches!(
                    raw.decode(),
                    Some(Kind::Pointer { action: PointerAction::Overwrite, .. })
                )
        };
        let mut modifiers = Modifiers::TO | self.counting();
        modifiers.set(Modifiers::ALWAYS, self.raw.iter().any(overwrites));
        modifiers
    }

    /// An item of an update. Pointers and descriptors are left alone, so that they stay attached.
    fn motion(&self, at: usize) -> Result<Option<Motion>, BadItem> {
        let raw = self.raw[at];
        let Kind::Data(mut modifiers) = self.kind(at)? else { return Ok(None) };
        if raw.address == 0 || raw.size == 0 {
            return Ok(None);
        }
        if self.rules.model == Model::OpenAcc && raw.is_forced() {
            modifiers |= Modifiers::PRESENT | Modifiers::WHOLE;
        }
        Ok(Some(Motion { data: MotionData::Contiguous(self.span(at)?), modifiers }))
    }
}
