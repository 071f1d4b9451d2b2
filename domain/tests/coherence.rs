//! The coherence rule, against a model that sees every store.

use std::ops::Range;

use offsim_domain::check::shadow::FILLER;
use offsim_domain::check::{Bits, Coherence, Kind, Reading, Side, Snapshot};
use offsim_domain::plan::Way;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const LEN: usize = 150;

#[derive(Clone, Debug)]
enum Event {
    Store(Side, Range<usize>, u8),
    Copy(Way, Range<usize>),
}

/// Both copies, their poison, and the rule that watches them.
struct Memory {
    bytes: [Vec<u8>; 2],
    poisoned: [Bits; 2],
    rule: Coherence,
}

impl Memory {
    fn new() -> Self {
        let bytes = [vec![0; LEN], vec![FILLER; LEN]];
        Self {
            rule: Coherence::unwritten(bytes[0].clone()),
            bytes,
            poisoned: [Bits::default(), Bits::full(LEN)],
        }
    }

    fn reconcile(&mut self) {
        let [host, device] =
            [0, 1].map(|at| Snapshot { bytes: &self.bytes[at], poisoned: &self.poisoned[at] });
        self.rule.reconcile(host, Some(device));
        self.publish();
    }

    fn publish(&mut self) {
        self.poisoned = [Side::Host, Side::Device].map(|side| self.rule.suspect(side).clone());
    }

    fn apply(&mut self, event: &Event) {
        match event.clone() {
            Event::Store(side, range, value) => {
                self.bytes[side as usize][range.clone()].fill(value);
                self.poisoned[side as usize].set(range, false);
                self.reconcile();
            }
            Event::Copy(way, range) => {
                let from = usize::from(way == Way::ToHost);
                let moved = self.bytes[from][range.clone()].to_vec();
                self.bytes[1 - from][range.clone()].copy_from_slice(&moved);
                self.rule.copied(way, &[range], moved);
                self.publish();
            }
        }
    }

    fn verdict(&self, side: Side, range: Range<usize>) -> Option<Kind> {
        self.rule.check_read(side, range, Reading::Value).map(|(kind, _)| kind)
    }
}

/// What each byte has been through.
#[derive(Clone, Copy)]
struct Model {
    is_garbage: [bool; 2],
    /// The side whose store last made the copies differ.
    newer: Side,
}

fn event() -> impl Strategy<Value = Event> {
    let range = || (0..LEN, 1..LEN).prop_map(|(start, len)| start..LEN.min(start + len));
    let side = prop::sample::select(&[Side::Host, Side::Device][..]);
    let way = prop::sample::select(&[Way::ToDevice, Way::ToHost][..]);
    prop_oneof![
        (side, range(), prop::sample::select(&[0, 1, 2, FILLER][..]))
            .prop_map(|(side, range, value)| Event::Store(side, range, value)),
        (way, range()).prop_map(|(way, range)| Event::Copy(way, range)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

    #[test]
    fn each_byte_is_judged_as_by_one_who_saw_every_store(events in prop::collection::vec(event(), 1..12)) {
        let mut memory = Memory::new();
        let mut model = [Model { is_garbage: [false, true], newer: Side::Host }; LEN];
        for event in &events {
            let before = memory.bytes.clone();
            memory.apply(event);
            match event.clone() {
                Event::Store(side, range, value) => for at in range {
                    let (byte, own) = (&mut model[at], side as usize);
                    // Storing again what a side's current copy has changes nothing.
                    if byte.is_garbage[own] || before[own][at] != value || before[0][at] != before[1][at] {
                        byte.newer = side;
                    }
                    byte.is_garbage[own] = false;
                    byte.is_garbage[0] &= byte.is_garbage[1];
                },
                Event::Copy(way, range) => for byte in &mut model[range] {
                    byte.is_garbage = [byte.is_garbage[usize::from(way == Way::ToHost)]; 2];
                },
            }
            for (at, byte) in model.iter().enumerate() {
                for (side, stale) in [(Side::Host, Kind::StaleHost), (Side::Device, Kind::StaleDevice)] {
                    let differs = memory.bytes[0][at] != memory.bytes[1][at] && !byte.is_garbage[1];
                    let expected = if byte.is_garbage[side as usize] {
                        Some(Kind::Uninitialized)
                    } else {
                        (differs && byte.newer != side).then_some(stale)
                    };
                    prop_assert_eq!(memory.verdict(side, at..at + 1), expected, "byte {} on {:?}", at, side);
                }
            }
        }
    }

    #[test]
    fn masks_keep_a_set_at_any_alignment(range in (0..LEN, 0..LEN), lead in 0..8u32) {
        let mut bits = Bits::default();
        bits.set(range.0.min(range.1)..range.0.max(range.1), true);
        let masks = bits.masks(lead, LEN / 8 + 2);
        let first = masks.iter().position(|&mask| mask != 0);
        let first = first.map(|at| 8 * at + masks[at].trailing_zeros() as usize - lead as usize);
        prop_assert_eq!(first, bits.first_in(0..LEN));
        prop_assert_eq!(bits.hull_of_differences(&bits), None);
        let (mut other, changed) = (bits.clone(), range.0 / 2);
        other.set(changed..changed + 1, bits.first_in(changed..changed + 1).is_none());
        let word = changed / 64 * 64;
        prop_assert_eq!(bits.hull_of_differences(&other), Some(word..word + 64));
        prop_assert_eq!(Bits::from_masks(&masks, lead, LEN), bits);
    }
}

#[test]
fn padding_and_blocks_may_be_unwritten() {
    let mut memory = Memory::new();
    memory.apply(&Event::Store(Side::Device, 0..1, 1));
    assert_eq!(memory.verdict(Side::Device, 0..8), None);
    assert_eq!(memory.verdict(Side::Device, 1..8), Some(Kind::Uninitialized));
    assert_eq!(memory.rule.check_read(Side::Device, 8..16, Reading::Block), None);
}

#[test]
fn a_store_that_no_hook_saw_is_known_by_its_bytes() {
    let mut memory = Memory::new();
    memory.bytes[1][..4].fill(7);
    memory.reconcile();
    assert_eq!(memory.verdict(Side::Device, 0..4), None);
    assert_eq!(memory.verdict(Side::Host, 0..4), Some(Kind::StaleHost));
    memory.bytes[0][0] = 9;
    memory.reconcile();
    assert_eq!([Side::Host, Side::Device].map(|side| memory.verdict(side, 1..4)), [None; 2]);
}

#[test]
fn a_released_copy_leaves_the_host_stale_until_it_stores() {
    let mut memory = Memory::new();
    memory.apply(&Event::Store(Side::Device, 0..8, 1));
    memory.poisoned[0].set(0..4, false);
    memory
        .rule
        .reconcile(Snapshot { bytes: &memory.bytes[0], poisoned: &memory.poisoned[0] }, None);
    assert_eq!(
        [0..4, 4..8].map(|it| memory.verdict(Side::Host, it)),
        [None, Some(Kind::StaleHost)]
    );
}
