//! What can be passed to a kernel.

use bytemuck::{Pod, bytes_of_mut};
use offsim_domain::intel::{Direction, VarDesc};
use offsim_domain::wire::{VarReader, WireError};
use offsim_domain::{Address, ByteLen, Span};

use crate::Error;

/// Something that can be passed to a kernel. The [crate's table](crate) lists them all.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "a value must be `Pod`; wrap a slice in `input`, `output` or `inout`"
)]
pub trait Argument: Sealed {
    /// What the kernel gets.
    type Parameter<'device>;

    #[doc(hidden)]
    fn describe(&mut self) -> Result<VarDesc<'_>, Error>;

    /// # Safety
    /// The next variable is one that `describe` gave, and its offload lasts for `'device`.
    #[doc(hidden)]
    unsafe fn receive<'device>(
        vars: &mut VarReader<'_>,
    ) -> Result<Self::Parameter<'device>, WireError>;
}

/// It cannot be named outside this crate, so all arguments are ours.
#[allow(unreachable_pub, reason = "it is a public trait's bound")]
pub trait Sealed {}

impl<T: Pod> Sealed for T {}

impl<T: Pod> Argument for T {
    type Parameter<'device> = T;

    #[inline]
    fn describe(&mut self) -> Result<VarDesc<'_>, Error> {
        Ok(VarDesc::Data { span: Span::of(self), direction: Direction::In })
    }

    #[inline]
    unsafe fn receive<'device>(
        vars: &mut VarReader<'_>,
    ) -> Result<Self::Parameter<'device>, WireError> {
        let mut value = T::zeroed();
        vars.value(bytes_of_mut(&mut value))?;
        Ok(value)
    }
}

/// The next variable, which is an array in device memory. It is aligned, as its original was.
#[inline]
pub(crate) fn receive_array<T: Pod>(vars: &mut VarReader<'_>) -> Result<*mut [T], WireError> {
    const { assert!(size_of::<T>() > 0, "an array's elements must have a size") };
    const { assert!(align_of::<T>() <= 2 << 20, "the device aligns to at most 2 MiB") };
    let bytes = vars.pointer(ByteLen::new(size_of::<T>() as u64))?;
    let first = if bytes.is_empty() {
        std::ptr::dangling_mut()
    } else {
        std::ptr::with_exposed_provenance_mut(bytes.start().get() as usize)
    };
    Ok(std::ptr::slice_from_raw_parts_mut(first, bytes.len().as_usize() / size_of::<T>()))
}
