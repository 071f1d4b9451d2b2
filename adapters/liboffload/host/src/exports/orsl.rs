//! ORSL, Intel's library for reserving cards. The runtimes in one process, each known by a tag, use
//! it to reserve whole cards.
//!
//! offsim calls these functions by their names, so a program or a library may supply its own.

use std::ffi::{CStr, c_char, c_int};

use libc::{EBUSY, EINVAL, ENOSYS, EPERM};
use offsim_liboffload_shared::libc_support::{array, text};
use offsim_linux::library::Symbol;
use offsim_linux::sync::{Condvar, Mutex};
use offsim_runtime_host::Reservation;

const MAX_CARDS: usize = 32;
const MAX_TAG_LEN: usize = 128;
const BY_CARD: c_int = 0;

const NO_THREADS: c_int = 0;
const SOME_THREADS: c_int = 1;
const ALL_THREADS: c_int = 2;

/// `ORSLBusySet`.
#[repr(C)]
struct BusySet {
    threads: c_int,
    /// Only whole cards are reserved, so the mask is not read.
    mask: [u64; 16],
}

struct Card {
    owner: Vec<u8>,
    reservations: u64,
}

type Cards = [Card; MAX_CARDS];

static CARDS: Mutex<Cards> =
    Mutex::new([const { Card { owner: Vec::new(), reservations: 0 } }; MAX_CARDS]);
static RELEASED: Condvar = Condvar::new();

/// The arguments of any call.
struct Request<'a> {
    /// The position in the lists, and the number, of each card that is wanted.
    cards: Vec<(usize, usize)>,
    tag: &'a [u8],
}

impl Request<'_> {
    /// Checks the arguments, and calls `body` with them. Returns an error number, or 0.
    ///
    /// # Safety
    /// `numbers` and `sets` must each be null or have `count` elements, and `tag` must be null or a
    /// C string.
    unsafe fn with(
        count: c_int,
        numbers: *const c_int,
        sets: *const BusySet,
        tag: *const c_char,
        body: impl FnOnce(&Self) -> c_int,
    ) -> c_int {
        // SAFETY: each call accepts null, and our caller has promised `count` elements in each list
        // and a C string as the tag.
        let (numbers, sets, tag) =
            match unsafe { (array(numbers, count), array(sets, count), text(tag)) } {
                _ if count == 0 => return 0,
                (Some(numbers), Some(sets), Some(tag)) if tag.len() <= MAX_TAG_LEN => {
                    (numbers, sets, tag)
                }
                _ => return EINVAL,
            };
        let mut cards = Vec::new();
        for (position, (&number, set)) in numbers.iter().zip(sets).enumerate() {
            let card = usize::try_from(number).ok().filter(|&card| card < MAX_CARDS);
            match (card.filter(|_| !numbers[..position].contains(&number)), set.threads) {
                (Some(_), NO_THREADS) => {}
                (Some(_), SOME_THREADS) => return ENOSYS,
                (Some(card), ALL_THREADS) => cards.push((position, card)),
                _ => return EINVAL,
            }
        }
        body(&Self { cards, tag })
    }

    fn may_have(&self, card: &Card) -> bool {
        card.reservations == 0 || card.owner == self.tag
    }

    fn may_have_all(&self, cards: &Cards) -> bool {
        self.cards.iter().all(|&(_, card)| self.may_have(&cards[card]))
    }

    /// Reserves each wanted card that is free, or that has this tag already.
    fn take(&self, cards: &mut Cards) -> c_int {
        for &(_, card) in &self.cards {
            if self.may_have(&cards[card]) {
                cards[card] =
                    Card { owner: self.tag.into(), reservations: cards[card].reservations + 1 };
            }
        }
        0
    }
}

type Call = unsafe extern "C" fn(c_int, *const c_int, *const BusySet, *const c_char) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn ORSLReserve(
    count: c_int,
    numbers: *const c_int,
    sets: *const BusySet,
    tag: *const c_char,
) -> c_int {
    let reserve = |request: &Request<'_>| {
        let mut cards = RELEASED.wait_while(CARDS.lock(), |cards| !request.may_have_all(cards));
        request.take(&mut cards)
    };
    // SAFETY: ORSL's header requires `count` elements in each list, and a C string as the tag.
    unsafe { Request::with(count, numbers, sets, tag, reserve) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ORSLTryReserve(
    count: c_int,
    numbers: *const c_int,
    sets: *const BusySet,
    tag: *const c_char,
) -> c_int {
    let reserve = |request: &Request<'_>| {
        let mut cards = CARDS.lock();
        if request.may_have_all(&cards) { request.take(&mut cards) } else { EBUSY }
    };
    // SAFETY: ORSL's header requires `count` elements in each list, and a C string as the tag.
    unsafe { Request::with(count, numbers, sets, tag, reserve) }
}

/// Empties the set of each card that is busy, and reserves the others.
#[unsafe(no_mangle)]
unsafe extern "C" fn ORSLReservePartial(
    granularity: c_int,
    count: c_int,
    numbers: *const c_int,
    sets: *mut BusySet,
    tag: *const c_char,
) -> c_int {
    let reserve = |request: &Request<'_>| {
        if granularity != BY_CARD {
            return EINVAL;
        }
        let (mut cards, mut left) = (CARDS.lock(), count);
        for &(position, _) in
            request.cards.iter().filter(|&&(_, card)| !request.may_have(&cards[card]))
        {
            // SAFETY: the position is below `count`, ORSL's header makes the list writable, and
            // `with` no longer borrows it.
            unsafe { (*sets.add(position)).threads = NO_THREADS };
            left -= 1;
        }
        if left == 0 { EBUSY } else { request.take(&mut cards) }
    };
    // SAFETY: ORSL's header requires `count` elements in each list, and a C string as the tag.
    unsafe { Request::with(count, numbers, sets, tag, reserve) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ORSLRelease(
    count: c_int,
    numbers: *const c_int,
    sets: *const BusySet,
    tag: *const c_char,
) -> c_int {
    let release = |request: &Request<'_>| {
        let mut cards = CARDS.lock();
        if !request.may_have_all(&cards)
            || request.cards.iter().any(|&(_, card)| cards[card].reservations == 0)
        {
            return EPERM;
        }
        request.cards.iter().for_each(|&(_, card)| cards[card].reservations -= 1);
        RELEASED.notify_all();
        0
    };
    // SAFETY: ORSL's header requires `count` elements in each list, and a C string as the tag.
    unsafe { Request::with(count, numbers, sets, tag, release) }
}

/// The runtime's own use of ORSL, under `OFFLOAD_ENABLE_ORSL`.
pub(crate) struct Calls;

impl Calls {
    fn make(name: &CStr, own: Call, device: u32) -> bool {
        let (card, set) = (device.cast_signed(), BusySet { threads: ALL_THREADS, mask: [0; 16] });
        // SAFETY: ORSL's header gives each of these functions this type, and it is called at once.
        let call = Symbol::global(name).map_or(own, |call| unsafe { call.function() });
        // SAFETY: both lists have the one element that the count says, and the tag is a C string.
        unsafe { call(1, &raw const card, &raw const set, c"Offload".as_ptr()) == 0 }
    }
}

impl Reservation for Calls {
    fn reserve(&self, device: u32) -> bool {
        Self::make(c"ORSLReserve", ORSLReserve, device)
    }

    fn try_reserve(&self, device: u32) -> bool {
        Self::make(c"ORSLTryReserve", ORSLTryReserve, device)
    }

    fn release(&self, device: u32) {
        Self::make(c"ORSLRelease", ORSLRelease, device);
    }
}
