//! What each host thread keeps from one operation to the next.

use offsim_domain::openmp::Resolved;
use offsim_ports::CoiPort;
use parking_lot::Mutex;

use crate::executor::Execution;

/// A thread's pipeline, and the storage of its plans and messages.
pub(crate) struct Lane<P: CoiPort> {
    pub(crate) execution: Execution<P>,
    pub(crate) resolved: Resolved,
}

/// One device's lanes, by [`Seat`]. A lane is missing while its thread uses it.
pub(crate) struct Lanes<P: CoiPort>(Mutex<Vec<Option<Box<Lane<P>>>>>);

impl<P: CoiPort> Lanes<P> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Lends out the calling thread's lane.
    #[inline]
    pub(crate) fn with<T>(&self, body: impl FnOnce(&mut Lane<P>) -> T) -> T {
        // Exit handlers offload after their thread's seat is gone, and borrow one.
        let mut borrowed = None;
        let seat = SEAT.try_with(|seat| seat.0).unwrap_or_else(|_| borrowed.insert(Seat::take()).0);
        let mut lane = self.swap(seat, None).unwrap_or_else(|| {
            Box::new(Lane { execution: Execution::default(), resolved: Resolved::default() })
        });
        let result = body(&mut lane);
        self.swap(seat, Some(lane));
        result
    }

    #[inline]
    fn swap(&self, seat: usize, lane: Option<Box<Lane<P>>>) -> Option<Box<Lane<P>>> {
        let mut lanes = self.0.lock();
        if lanes.len() <= seat {
            lanes.resize_with(seat + 1, || None);
        }
        std::mem::replace(&mut lanes[seat], lane)
    }
}

/// A small number that no other living thread has. A thread that ends leaves its seat, and so its
/// lanes, to the next.
struct Seat(usize);

/// Whether each seat is taken.
static SEATS: Mutex<Vec<bool>> = Mutex::new(Vec::new());

thread_local! {
    static SEAT: Seat = Seat::take();
}

impl Seat {
    fn take() -> Self {
        let mut seats = SEATS.lock();
        let seat = seats.iter().position(|is_taken| !is_taken).unwrap_or_else(|| {
            seats.push(false);
            seats.len() - 1
        });
        seats[seat] = true;
        Self(seat)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        SEATS.lock()[self.0] = false;
    }
}
