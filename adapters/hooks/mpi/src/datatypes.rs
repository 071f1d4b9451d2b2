//! The bytes that a buffer of some datatype has.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Range;
use std::sync::Arc;

use offsim_domain::order::Ranges;
use offsim_linux::sync::Mutex;
use offsim_linux::wrap::Wrapper;
use offsim_linux::wrappers;

use crate::library::{self, Handle, Measures, Mpi};

/// The runs of each datatype that has gaps, counted from its first byte.
static RUNS: Mutex<BTreeMap<Handle, Arc<[Range<u64>]>>> = Mutex::new(BTreeMap::new());

/// Some elements that follow one another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Elements {
    pub(crate) start: u64,
    /// How many elements come before the first.
    pub(crate) skipped: i64,
    pub(crate) count: i64,
    pub(crate) datatype: Handle,
}

impl Elements {
    /// Their bytes, unless the datatype is too large to look into.
    pub(crate) fn bytes(self, mpi: &Mpi) -> Option<Ranges> {
        // Without elements, the datatype need not be valid.
        let measures = (self.count > 0).then(|| mpi.measure(self.datatype));
        let Some(Measures { size, stride, first, span }) = measures.filter(|it| it.size > 0) else {
            return Some(Ranges::default());
        };
        let start_of = |index: i64| {
            self.start.wrapping_add_signed(
                (self.skipped + index).wrapping_mul(stride).wrapping_add(first),
            )
        };
        if size == span && size == stride {
            return Some((start_of(0)..start_of(self.count)).into());
        }
        let runs = runs_of(mpi, self.datatype)?;
        let of_element = |start: u64| {
            runs.iter().map(move |it| start.wrapping_add(it.start)..start.wrapping_add(it.end))
        };
        Some((0..self.count).map(start_of).flat_map(of_element).collect())
    }
}

fn runs_of(mpi: &Mpi, datatype: Handle) -> Option<Arc<[Range<u64>]>> {
    const EMPTY: [u8; 256] = [0; 256];
    let key = mpi.plain(datatype);
    if let Some(runs) = RUNS.lock().get(&key) {
        return Some(Arc::clone(runs));
    }
    let mask = mpi.mask(datatype)?;
    // A face of a grid spans all of the grid, and has data in little of it.
    let blocks = mask.chunks(EMPTY.len()).zip((0..).step_by(EMPTY.len()));
    let runs = blocks.filter(|(block, _)| **block != EMPTY).flat_map(|(block, mut end)| {
        block.chunk_by(|a, b| (*a == 0) == (*b == 0)).filter_map(move |part| {
            end += part.len() as u64;
            (part[0] != 0).then(|| end - part.len() as u64..end)
        })
    });
    let runs: Arc<[_]> = Vec::from(runs.collect::<Ranges>()).into();
    RUNS.lock().insert(key, Arc::clone(&runs));
    Some(runs)
}

pub(crate) fn wrappers() -> impl Iterator<Item = Wrapper> {
    let wrappers = wrappers! { |call, original|
        // The next datatype may get the same handle.
        [PMPI_Type_free] (datatype: u64) -> c_int {
            if let Some(mpi) = library::find().filter(|_| datatype != 0) {
                // SAFETY: the program passes the address of a handle.
                RUNS.lock().remove(&unsafe { mpi.handle_in(datatype, 0) });
            }
            call()
        }
    };
    wrappers.into_iter()
}
