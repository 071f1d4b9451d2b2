//! Giving MPI addresses at which it can reach a device's memory.

use std::ffi::c_int;

use offsim_linux::mapping::UNUSED_ADDRESSES;
use offsim_linux::wrap::Wrapper;

use crate::library::Handle;
use crate::monitor::monitor;

/// An argument of one of MPI's functions.
pub(crate) trait Argument: Sized {
    /// The argument that MPI gets in place of the program's.
    fn reached(self) -> Self {
        self
    }
}

impl Argument for c_int {}
impl Argument for i64 {}
impl Argument for *const c_int {}
impl Argument for Handle {}

impl Argument for u64 {
    fn reached(self) -> Self {
        if may_be_on_device(self) { monitor().reach(self) } else { self }
    }
}

/// Whether `address` is among those that devices' buffers get, at which the program has nothing else.
pub(crate) fn may_be_on_device(address: u64) -> bool {
    UNUSED_ADDRESSES.contains(&address)
}

/// Does as [`offsim_linux::wrappers`] for functions of MPI's, and `$call()` passes each address on as
/// [`Argument::reached`] has it. Statements in brackets before a body may give parameters other values.
macro_rules! reaching {
    (|$call:ident| $($names:tt ($($parameter:ident: $type:ty),* $(,)?) $([$($before:tt)*])? $body:block)*) => {
        offsim_linux::wrappers! { |as_given, original| $(
            $names ($($parameter: $type),*) -> c_int {
                $($($before)*)?
                // SAFETY: each argument is the program's, or another address of the same memory.
                let $call = || unsafe { original($($crate::reach::Argument::reached($parameter)),*) };
                $body
            }
        )* }
    };
}

pub(crate) use reaching;

/// The wrappers of the functions that take a buffer, and whose use of it is not described.
///
/// Each passes on thirteen words, which is as many as any has. A word that is no address stays as it is, and so
/// does the lower half of one whose upper half only happens to look like a device's.
pub(crate) fn wrappers() -> impl Iterator<Item = Wrapper> {
    let wrappers = reaching! { |call|
        [
            PMPI_Get_address PMPI_Isendrecv PMPI_Isendrecv_replace PMPI_Psend_init PMPI_Precv_init
            PMPI_Pack_external PMPI_Unpack_external
            PMPI_Send_c PMPI_Ssend_c PMPI_Isend_c PMPI_Issend_c PMPI_Send_init_c PMPI_Recv_c PMPI_Irecv_c
            PMPI_Recv_init_c PMPI_Sendrecv_c PMPI_Sendrecv_replace_c PMPI_Bcast_c PMPI_Ibcast_c PMPI_Reduce_c
            PMPI_Allreduce_c PMPI_Iallreduce_c PMPI_Gather_c PMPI_Gatherv_c PMPI_Scatter_c PMPI_Scatterv_c
            PMPI_Allgather_c PMPI_Allgatherv_c PMPI_Alltoall_c PMPI_Alltoallv_c PMPI_Put_c PMPI_Get_c
            PMPI_File_read PMPI_File_read_all PMPI_File_read_at PMPI_File_read_at_all PMPI_File_iread
            PMPI_File_iread_at PMPI_File_write PMPI_File_write_all PMPI_File_write_at PMPI_File_write_at_all
            PMPI_File_iwrite PMPI_File_iwrite_at
            PMPI_Win_create PMPI_Win_attach PMPI_Win_detach PMPI_Rput PMPI_Rget PMPI_Raccumulate
            PMPI_Get_accumulate PMPI_Rget_accumulate PMPI_Fetch_and_op PMPI_Compare_and_swap
            PMPI_Neighbor_allgather PMPI_Neighbor_allgatherv PMPI_Ineighbor_allgather PMPI_Ineighbor_allgatherv
            PMPI_Neighbor_alltoall PMPI_Neighbor_alltoallv PMPI_Neighbor_alltoallw
            PMPI_Ineighbor_alltoall PMPI_Ineighbor_alltoallv PMPI_Ineighbor_alltoallw
        ] (a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64, m: u64) {
            call()
        }
    };
    wrappers.into_iter()
}
