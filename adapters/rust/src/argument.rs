//! What can be passed to a kernel.

use std::panic::Location;

use bytemuck::{Pod, bytes_of_mut};
use offsim_backend::Port;
use offsim_domain::intel::{Direction, Parameter};
use offsim_domain::section::Section;
use offsim_domain::wire::{VarReader, WireError};
use offsim_domain::{Address, ByteLen, HostAddr, Span};
use offsim_runtime_host::Device;
use smallvec::SmallVec;

use crate::Error;
use crate::uses::Access;

/// An offload with no more variables than this allocates nothing.
const INLINE_VARS: usize = 32;

/// Something that can be passed to a kernel as it is. The [crate's table](crate) lists them all.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "a value must be `Pod`; wrap a slice in `input`, `output` or `inout`"
)]
pub trait Argument: Sealed {
    /// What the kernel gets.
    type Parameter<'device>;

    /// The host's memory that a queued offload goes on using, which must outlive the offload. For a
    /// value, or for an array on a device, this is `()`.
    type Borrowed;

    #[doc(hidden)]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error>;

    /// # Safety
    /// The next variables in `vars` must be those that `describe` added for this type, and their
    /// offload must last for `'device`.
    #[doc(hidden)]
    unsafe fn receive<'device>(
        vars: &mut VarReader<'_>,
    ) -> Result<Self::Parameter<'device>, WireError>;
}

/// The variables of an offload.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "a public trait's hidden method takes it")]
pub struct Vars<'a> {
    device: &'a Device<Port>,
    pub(crate) place: &'static Location<'static>,
    pub(crate) list: SmallVec<[Parameter<'a>; INLINE_VARS]>,
    /// What the kernel does with arrays that stay on the device.
    pub(crate) accesses: SmallVec<[Access<'a>; INLINE_VARS]>,
    /// The number of variables that there were after each argument.
    ends: SmallVec<[usize; 16]>,
    /// The number of bytes that offsim sends for its own use. They do not count as the user's
    /// traffic.
    pub(crate) overhead: u64,
}

impl<'a> Vars<'a> {
    #[inline]
    pub(crate) fn new(device: &'a Device<Port>, place: &'static Location<'static>) -> Self {
        Self {
            device,
            place,
            list: SmallVec::new(),
            accesses: SmallVec::new(),
            ends: SmallVec::new(),
            overhead: 0,
        }
    }

    /// Whether the offload is to `device`.
    #[inline]
    pub(crate) fn is_for(&self, device: &Device<Port>) -> bool {
        std::ptr::eq(self.device, device)
    }

    /// The position of the argument that is being described.
    pub(crate) fn argument(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(crate) fn push(&mut self, var: Parameter<'a>) {
        self.list.push(var);
    }

    #[inline]
    pub(crate) fn push_overhead<T: ?Sized>(&mut self, value: &'a T) {
        self.overhead += ByteLen::of(value).get();
        self.push(Parameter::Data { span: Span::of(value), direction: Direction::In });
    }

    #[inline]
    pub(crate) fn push_argument(&mut self, argument: &'a mut impl Argument) -> Result<(), Error> {
        argument.describe(self).map_err(|error| error.in_argument(Some(self.argument())))?;
        self.ends.push(self.list.len());
        Ok(())
    }

    /// The position of the argument that the variable at `position` belongs to.
    pub(crate) fn argument_of(&self, position: usize) -> Option<usize> {
        self.ends.iter().position(|&end| position < end)
    }
}

/// A section of `T`s, which the kernel gets with no gaps.
pub(crate) fn packed<T>(section: &Section<HostAddr>, direction: Direction) -> Parameter<'_> {
    Parameter::Packed { section, align: align_of::<T>() as u64, direction }
}

/// This trait cannot be named outside the crate, so no other crate can implement [`Argument`].
#[allow(unreachable_pub, reason = "it is a public trait's bound")]
pub trait Sealed {}

impl<T: Pod> Sealed for T {}

impl<T: Pod> Argument for T {
    type Parameter<'device> = T;
    type Borrowed = ();

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        vars.push(Parameter::Data { span: Span::of(self), direction: Direction::In });
        Ok(())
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

/// Implements [`Argument::receive`] for a parameter that is a slice in device memory. `$borrow`
/// is `&` or `&mut`.
macro_rules! receive_slice {
    ($($borrow:tt)+) => {
        #[inline]
        unsafe fn receive<'device>(
            vars: &mut offsim_domain::wire::VarReader<'_>,
        ) -> Result<Self::Parameter<'device>, offsim_domain::wire::WireError> {
            // SAFETY: the array is aligned device memory in which every byte was copied or zeroed,
            // and any bytes are a valid `Pod`. It belongs to this offload alone, or else to a
            // `Resident` or a `Buffer`. The host has borrowed that in the same way, and lets no
            // use that conflicts with this one run at the same time.
            $crate::argument::receive_array(vars).map(|array| unsafe { $($borrow)+ *array })
        }
    };
}
pub(crate) use receive_slice;

/// Reads the next variable, which is an array in device memory. The host allocated it with the
/// alignment of `T`.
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
