//! Offloading with the variable descriptors of Intel's ABI, for compilers.
//!
//! Here a kernel has variables of its own. The host lists its variables as [`VarDesc`]s, the
//! kernel's entry lists its own in the same order, and the runtime fills and reads them. The two
//! sides find each other's entries, functions and statics by name, in [`Tables`].
//!
//! ```
//! use offsim::raw::{Kind, Offload, Refusal, Region, Tables, VarDesc};
//!
//! unsafe fn double(region: &mut Region) -> Result<(), Refusal> {
//!     let mut values = std::ptr::null_mut::<[i32; 3]>();
//!     // SAFETY: the host sends a pointer to three integers.
//!     unsafe {
//!         region.enter(&[VarDesc::new(Kind::DataPtr, &raw mut values)])?;
//!         *values = (*values).map(|value| 2 * value);
//!         region.leave()
//!     }
//! }
//!
//! let runtime = offsim::Runtime::builder().tables(|| Tables::new().entry("double", double)).build()?;
//! let mut values = [1, 2, 3];
//! let pointer = values.as_mut_ptr();
//! // inout(pointer : length(3) alloc_if(1) free_if(1))
//! let var = VarDesc {
//!     direction: VarDesc::INOUT,
//!     size: 4,
//!     count: 3,
//!     alloc_if: 1,
//!     free_if: 1,
//!     ..VarDesc::new(Kind::DataPtr, &raw const pointer)
//! };
//! // SAFETY: the descriptor is true, and is what the entry expects.
//! unsafe { runtime.raw().offload(&Offload::kernel("double"), &[var]) }?;
//! assert_eq!(values, [2, 4, 6]);
//! # Ok::<(), offsim::Error>(())
//! ```

mod host;
mod library;
mod offload;
mod tables;

pub use offsim_liboffload_shared::descriptors::{
    ArrayDesc, ArrayDim, DopeDim, DopeVector, ExtendedType, Flags, Interval, Kind, NonContiguous,
    PointerArray, VarDesc,
};

pub use self::host::Host;
pub use self::library::Library;
pub use self::offload::{Offload, Status, StreamHandle};
pub(crate) use self::tables::Entry;
pub use self::tables::{Refusal, Region, Tables};
