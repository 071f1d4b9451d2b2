//! What differs between MPI's two binary interfaces, and the questions that the wrappers ask.

use std::ffi::c_int;
use std::sync::OnceLock;

use offsim_linux::library::Symbol;

/// A communicator, a datatype, a request or a window. MPICH's are `int`s, and Open MPI's are pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Handle(u64);

type Count = unsafe extern "C" fn(Handle, &mut c_int) -> c_int;
type Size = unsafe extern "C" fn(Handle, &mut i64) -> c_int;
type Extent = unsafe extern "C" fn(Handle, &mut i64, &mut i64) -> c_int;
type Unpack =
    unsafe extern "C" fn(*const u8, c_int, &mut c_int, *mut u8, c_int, Handle, Handle) -> c_int;

/// The process's MPI. Each method that takes a handle needs one that the program is passing to MPI as valid.
pub(crate) struct Mpi {
    handle_size: u64,
    pub(crate) in_place: u64,
    pub(crate) no_process: c_int,
    pub(crate) no_status: u64,
    comm_self: Handle,
    comm: [Count; 3],
    type_size: Size,
    extents: [Extent; 2],
    unpack: Unpack,
}

/// Where one element of a datatype lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measures {
    /// The number of bytes that have data.
    pub(crate) size: i64,
    /// The distance to the next element.
    pub(crate) stride: i64,
    /// The offset of the first byte that has data, and the distance from there to the end of the last.
    pub(crate) first: i64,
    pub(crate) span: i64,
}

static MPI: OnceLock<Option<Mpi>> = OnceLock::new();

/// The process's MPI, unless its interface is unknown. The first call must come before any is wrapped.
pub(crate) fn find() -> Option<&'static Mpi> {
    MPI.get_or_init(Mpi::find).as_ref()
}

impl Mpi {
    fn find() -> Option<Self> {
        const MPICH_COMM_SELF: u64 = 0x4400_0001;
        let open_mpi = Symbol::global(c"ompi_mpi_comm_self").map(|it| (8, 1, -2, it.address()));
        let mpich = || Symbol::global(c"MPIR_Dup_fn").map(|_| (4, u64::MAX, -1, MPICH_COMM_SELF));
        let (handle_size, in_place, no_process, comm_self) = open_mpi.or_else(mpich)?;
        // SAFETY: each field's type is the prototype that the standard gives that function.
        unsafe {
            let count = |name| Some(Symbol::global(name)?.function());
            let extent = |name| Some(Symbol::global(name)?.function());
            Some(Self {
                handle_size,
                in_place,
                no_process,
                no_status: u64::from(handle_size == 4),
                comm_self: Handle(comm_self),
                comm: [
                    count(c"PMPI_Comm_test_inter")?,
                    count(c"PMPI_Comm_rank")?,
                    count(c"PMPI_Comm_size")?,
                ],
                type_size: Symbol::global(c"PMPI_Type_size_x")?.function(),
                extents: [
                    extent(c"PMPI_Type_get_extent_x")?,
                    extent(c"PMPI_Type_get_true_extent_x")?,
                ],
                unpack: Symbol::global(c"PMPI_Unpack")?.function(),
            })
        }
    }

    pub(crate) fn is_open_mpi(&self) -> bool {
        self.handle_size == 8
    }

    /// `handle` without the bits that its register may have beyond an `int`.
    pub(crate) fn plain(&self, handle: Handle) -> Handle {
        Handle(handle.0 & u64::MAX >> (64 - 8 * self.handle_size))
    }

    /// The handle at this position of a `list`.
    ///
    /// # Safety
    /// The list is that long.
    pub(crate) unsafe fn handle_in(&self, list: u64, position: u64) -> Handle {
        let place = list + position * self.handle_size;
        // SAFETY: the list has a handle of this size there.
        Handle(unsafe {
            if self.handle_size == 8 {
                *(place as *const u64)
            } else {
                (*(place as *const u32)).into()
            }
        })
    }

    /// This process's rank in `comm` and the number of ranks, unless that joins two groups.
    pub(crate) fn place_in(&self, comm: Handle) -> Option<[c_int; 2]> {
        let [is_inter, rank, size] = self.comm.map(|ask| {
            let mut answer = 0;
            // SAFETY: MPI checks the handle, or else the program's own call would be as unsound.
            unsafe { ask(comm, &mut answer) };
            answer
        });
        (is_inter == 0).then_some([rank, size])
    }

    pub(crate) fn measure(&self, datatype: Handle) -> Measures {
        let mut it = Measures { size: 0, stride: 0, first: 0, span: 0 };
        // SAFETY: MPI checks the handle, or else the program's own call would be as unsound.
        unsafe {
            (self.type_size)(datatype, &mut it.size);
            (self.extents[0])(datatype, &mut 0, &mut it.stride);
            (self.extents[1])(datatype, &mut it.first, &mut it.span);
        }
        it
    }

    /// The span of one element of `datatype`, in which just the bytes that have data are not zero.
    pub(crate) fn mask(&self, datatype: Handle) -> Option<Vec<u8>> {
        /// A type of absolute addresses may span the whole address space.
        const MAX_SPAN: usize = 4 << 30;
        let Measures { size, first, span, .. } = self.measure(datatype);
        let (size, span) =
            (c_int::try_from(size).ok()?, usize::try_from(span).ok().filter(|&it| it <= MAX_SPAN)?);
        let (packed, mut mask) = (vec![u8::MAX; size.unsigned_abs() as usize], vec![0; span]);
        let origin = mask.as_mut_ptr().wrapping_offset(-first as isize);
        // SAFETY: the packed bytes make one element, all of whose data lies in the mask.
        let status = unsafe {
            (self.unpack)(packed.as_ptr(), size, &mut 0, origin, 1, datatype, self.comm_self)
        };
        (status == 0).then_some(mask)
    }
}
