//! Following poisoned elements into the temporary that stands for a Fortran section in a call.
//!
//! gfortran fills such a temporary even for a routine that only overwrites it, so filling it is no
//! finding. The temporary is poisoned in its turn, and a read from it is a read from the section.
//! If nothing is seen to use it before it is given up, then it went to a library that is not
//! instrumented, such as MPI, and that library has only read it.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use offsim_domain::check::shadow::Usage;
use offsim_linux::asan::{STALE, granules};

use crate::array::Array;
use crate::shadow::{self, Poison, bytes_at};

/// How many temporaries are followed at a time.
const FOLLOWED: usize = 16;

/// The temporaries that are followed. The lock is held only to copy one in or out.
static LIVE: Mutex<[Option<Temporary>; FOLLOWED]> = Mutex::new([None; FOLLOWED]);
/// Their number, which spares most accesses the lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Tells the checker of a use of some bytes, and says whether that is a finding.
type Ask<'a> = &'a dyn Fn(&Range<u64>, Usage) -> bool;

#[derive(Clone, Copy)]
struct Temporary {
    first: u64,
    section: Array,
    /// The number of its bytes that were poisoned.
    poisoned: u64,
}

fn with_live<T>(action: impl FnOnce(&mut [Option<Temporary>]) -> T) -> T {
    let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
    let result = action(&mut *live);
    COUNT.store(live.iter().flatten().count(), Relaxed);
    result
}

/// Starts to follow the temporary at `first`, if `section` has any poison. The result is false if
/// there are too many.
///
/// # Safety
/// The heap block at `first` is a packed copy of `section`, and the hooks will hear of its `free`.
pub(crate) unsafe fn follow(first: u64, section: &Array) -> bool {
    let mut temporary = Temporary { first, section: *section, poisoned: 0 };
    // A granule in which the block ends can take poison only without the note that says so.
    shadow::memory().clear(granules(&temporary.bytes()));
    let mut start = first;
    let _ = section.for_each_run(u64::MAX, |run| {
        let len = run.end - run.start;
        if Poison::on(&run).count > 0 {
            shadow::poison(&bytes_at(start, len), STALE);
            temporary.poisoned += len;
        }
        start += len;
        ControlFlow::Continue(())
    });
    temporary.poisoned == 0
        || with_live(|live| live.iter_mut().find(|it| it.is_none()).map(|it| *it = Some(temporary)))
            .is_some()
}

/// Takes in a use of `bytes`, which may be in a temporary, and says whether it is a finding.
#[inline]
pub(crate) fn take_in(bytes: &Range<u64>, usage: Usage, ask: Ask<'_>) -> bool {
    COUNT.load(Relaxed) > 0
        && match usage {
            Usage::Load | Usage::Copy => read(bytes, usage, ask),
            Usage::Free => give_up(bytes.start, ask),
            Usage::Store | Usage::Move => false,
        }
}

fn read(bytes: &Range<u64>, usage: Usage, ask: Ask<'_>) -> bool {
    let has_them = |it: &Temporary| it.bytes().contains(&bytes.start);
    let Some(temporary) = with_live(|live| live.iter().flatten().copied().find(has_them)) else {
        return false;
    };
    let is_finding = temporary.read(bytes, usage, ask);
    // The checker has heard of these bytes, and the temporary now counts as used.
    shadow::memory().unpoison(bytes, |shadow| shadow == STALE);
    is_finding
}

/// Stops following the temporary at `first`, which is about to be unpacked or freed, and says whether
/// its use was a finding.
pub(crate) fn give_up(first: u64, ask: Ask<'_>) -> bool {
    let take = |it: &mut Option<Temporary>| it.take_if(|it| it.first == first);
    with_live(|live| live.iter_mut().find_map(take)).is_some_and(|temporary| {
        let bytes = temporary.bytes();
        let is_untouched = Poison::on(&bytes).count == temporary.poisoned
            && temporary.parts(&bytes).all(|(copy, original)| are_equal(&copy, &original));
        is_untouched && temporary.read(&bytes, Usage::Copy, ask)
    })
}

impl Temporary {
    fn bytes(&self) -> Range<u64> {
        bytes_at(self.first, self.section.count() * self.section.element_len)
    }

    /// Each element's part of `bytes`, with the bytes of the section that it is a copy of.
    fn parts(&self, bytes: &Range<u64>) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
        let (len, end) = (self.section.element_len, bytes.end.min(self.bytes().end));
        let offsets = bytes.start - self.first..end - self.first;
        (offsets.start / len..offsets.end.div_ceil(len)).map(move |index| {
            let part = offsets.start.max(index * len)..offsets.end.min((index + 1) * len);
            let original = self.section.element(index).start + part.start % len;
            let len = part.end - part.start;
            (bytes_at(self.first + part.start, len), bytes_at(original, len))
        })
    }

    /// Tells of a read of the originals of those `bytes` that nothing has written since.
    fn read(&self, bytes: &Range<u64>, usage: Usage, ask: Ask<'_>) -> bool {
        self.parts(bytes).any(|(copy, original)| {
            [&copy, &original].into_iter().all(|it| Poison::on(it).count > 0)
                && are_equal(&copy, &original)
                && ask(&original, usage)
        })
    }
}

/// Whether a part of a temporary is still the same as its original.
fn are_equal(copy: &Range<u64>, original: &Range<u64>) -> bool {
    let len = (copy.end - copy.start) as usize;
    // SAFETY: a temporary is followed only until it is freed, and its section outlasts it.
    unsafe { libc::memcmp(copy.start as _, original.start as _, len) == 0 }
}
