//! The races of one run of a kernel, and what they say about their cause.

use offsim_domain::check::shadow::Mode;
use offsim_domain::check::{Act, Cause, Conflict, Parties, Pattern, Race, RacingAccess, Storage};
use offsim_domain::race::{Clash, Precedence, SiteId, Touch};
use offsim_linux::stack::Stack;
use rustc_hash::FxHashMap;

use crate::draft::{frame_at, frames_of};

/// The most pairs of instructions that are reported for one run.
const MAX_RACES: usize = 1024;
/// The largest store whose value is compared with the one before.
const MAX_SCALAR: usize = 8;

/// What is known of a race's first clash, and would be too slow to find out for each.
pub(super) struct Scene {
    pub(super) parties: Parties,
    pub(super) storage: Storage,
    pub(super) is_locked_across_teams: bool,
    /// The return address of the earlier access's hook.
    pub(super) earlier_caller: u64,
}

/// All clashes between two instructions.
struct Found {
    scene: Scene,
    first: Clash,
    mode: Mode,
    stack: Stack,
    pattern: Pattern,
    has_other_addresses: bool,
    /// Whether the first clash's address has had another.
    has_recurred: bool,
    is_same_value: bool,
    /// The order of the two instructions, if the clashes are among the iterations of a `simd` loop.
    in_simd: Option<Precedence>,
}

/// A racing store that is about to happen.
struct PendingStore {
    /// The positions of its races.
    races: Vec<usize>,
    touch: Touch,
    old: [u8; MAX_SCALAR],
}

#[derive(Default)]
pub(super) struct Races {
    found: Vec<Found>,
    /// The key is a pair of instructions, and whether they clash within a `simd` loop.
    positions: FxHashMap<([SiteId; 2], bool), usize>,
    /// The stamps and the addresses of the latest reads that have raced.
    reads: [(u32, u64); 4],
    pending: Option<PendingStore>,
    /// Whether iterations of a `simd` loop have clashed, so that the order of its instructions matters.
    pub(super) has_any_in_simd: bool,
}

/// The bytes that `touch` is about to overwrite, or has just overwritten.
fn value_of(touch: &Touch) -> [u8; MAX_SCALAR] {
    let mut value = [0; MAX_SCALAR];
    for (byte, address) in value.iter_mut().zip(touch.start..touch.start + touch.len) {
        // SAFETY: the kernel's own store goes to these bytes, and an earlier access has used them too.
        // Whatever frees them comes to `Races::see_store` first, and no other thread is running.
        *byte = unsafe { (address as *const u8).read_volatile() };
    }
    value
}

impl Races {
    /// Takes in the `clashes` of an access that has this `stamp`.
    pub(super) fn add(
        &mut self,
        touch: Touch,
        stamp: u32,
        clashes: &[Clash],
        is_in_simd: impl Fn(&Clash) -> bool,
        scene: impl Fn(&Clash) -> Scene,
    ) {
        let has = |mode: Mode| clashes.iter().any(|clash| clash.mode == mode);
        let stamp_of = |mode: Mode| clashes.iter().find(|it| it.mode == mode).map(|it| it.stamp);
        let is_update = self.reads.contains(&(stamp, touch.start));
        let pattern = match touch.mode {
            // Whoever made the last update has read its result.
            Mode::Write
                if is_update
                    && has(Mode::Read)
                    && stamp_of(Mode::Read) == stamp_of(Mode::Write) =>
            {
                Pattern::RunningValue
            }
            Mode::Write if is_update => Pattern::Update,
            Mode::Write if has(Mode::Write) && has(Mode::Read) => Pattern::Scratch,
            _ if touch.mode.is_write() && clashes.iter().all(|it| it.mode.is_write()) => {
                Pattern::Overwrite
            }
            _ => Pattern::Dependence,
        };
        if touch.mode == Mode::Read {
            self.reads.rotate_right(1);
            self.reads[0] = (stamp, touch.start);
        }
        // A block's store may come after further hooks, so its new value cannot be caught.
        let is_scalar = touch.mode == Mode::Write
            && touch.len.is_power_of_two()
            && touch.len <= MAX_SCALAR as u64;
        let mut unchanged = Vec::new();
        for clash in clashes {
            let Some(position) = self.position_of(touch, clash, is_in_simd(clash), &scene) else {
                continue;
            };
            let found = &mut self.found[position];
            found.pattern = found.pattern.max(pattern);
            found.in_simd = found.in_simd.map(|known| known.max(clash.precedence));
            found.has_other_addresses |= clash.address != found.first.address;
            found.has_recurred |=
                clash.address == found.first.address && clash.stamp != found.first.stamp;
            found.is_same_value &= is_scalar;
            unchanged.extend(found.is_same_value.then_some(position));
        }
        if !unchanged.is_empty() {
            self.pending = Some(PendingStore { races: unchanged, touch, old: value_of(&touch) });
        }
    }

    fn position_of(
        &mut self,
        touch: Touch,
        clash: &Clash,
        is_in_simd: bool,
        scene: impl Fn(&Clash) -> Scene,
    ) -> Option<usize> {
        let key = (clash.sites, is_in_simd);
        self.has_any_in_simd |= is_in_simd;
        if !self.positions.contains_key(&key) && self.found.len() < MAX_RACES {
            self.positions.insert(key, self.found.len());
            self.found.push(Found {
                scene: scene(clash),
                first: *clash,
                mode: touch.mode,
                stack: Stack::of_call(touch.caller),
                pattern: Pattern::Overwrite,
                has_other_addresses: false,
                has_recurred: false,
                is_same_value: true,
                in_simd: is_in_simd.then_some(clash.precedence),
            });
        }
        self.positions.get(&key).copied()
    }

    pub(super) fn has_pending_store(&self) -> bool {
        self.pending.is_some()
    }

    /// Looks at what the last racing store has stored. It must come before the kernel's next access.
    pub(super) fn see_store(&mut self) {
        if let Some(store) = self.pending.take().filter(|it| value_of(&it.touch) != it.old) {
            store.races.into_iter().for_each(|race| self.found[race].is_same_value = false);
        }
    }

    pub(super) fn finish(self) -> Vec<RacingAccess> {
        // `simd` keeps a statement before all later statements of later iterations.
        let is_kept_in_order = |it: &Found| {
            matches!(it.in_simd, Some(Precedence::Guessed(true) | Precedence::Seen(true)))
        };
        self.found.into_iter().filter(|it| !is_kept_in_order(it)).map(Found::finish).collect()
    }
}

impl Found {
    fn finish(self) -> RacingAccess {
        let Scene { parties, storage, is_locked_across_teams, earlier_caller } = self.scene;
        let pattern = match self.pattern {
            Pattern::Update if !self.has_other_addresses => Pattern::Accumulation,
            // Two iterations that happen to pick one element of an array do not make that a temporary.
            Pattern::Scratch
                if !self.has_recurred
                    && !matches!(storage, Storage::Local(_) | Storage::Shared(_)) =>
            {
                Pattern::Overwrite
            }
            pattern => pattern,
        };
        let race = Race {
            parties,
            pattern,
            storage,
            is_locked_across_teams,
            is_same_value: self.is_same_value,
        };
        let act = |mode: Mode| if mode.is_write() { Act::KernelWrite } else { Act::KernelRead };
        let conflict = Conflict {
            later: act(self.mode),
            earlier: act(self.first.mode),
            earlier_directive: None,
            earlier_frames: Vec::from_iter(frame_at(earlier_caller - 1)),
            cause: Cause::Race(race),
        };
        RacingAccess {
            address: self.first.address,
            frames: frames_of(&self.stack).collect(),
            conflict,
        }
    }
}
