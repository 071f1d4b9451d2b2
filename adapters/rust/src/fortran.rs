//! Arrays that Fortran passes to Rust.
//!
//! A `bind(c)` procedure gets an assumed-shape, allocatable or pointer array as a standard
//! descriptor. [`Array`] makes it an argument: `&array` is copied in, and `&mut array` in and back.
//! Only its elements move, whatever its steps. The kernel gets them as a slice with no gaps, in
//! Fortran's order, where the first index varies fastest.
//!
//! ```
//! use offsim::fortran::{Array, Descriptor};
//!
//! /// `subroutine negate(a) bind(c); real(c_double) :: a(..)`
//! unsafe extern "C" fn negate(a: *const Descriptor) {
//!     let offload = || {
//!         // SAFETY: Fortran passes a whole descriptor, and only this call uses the array.
//!         let mut a = unsafe { Array::<f64>::new(a) }?;
//!         let device = offsim::Runtime::new()?.device(0)?;
//!         device.offload((&mut a,), |a| a.iter_mut().for_each(|x| *x = -*x))
//!     };
//!     offload().unwrap();
//! }
//! ```

use std::ffi::c_void;
use std::marker::PhantomData;

use bytemuck::Pod;
use offsim_domain::intel::{Direction, DopeDim, DopeVector};
use offsim_domain::section::Section;
use offsim_domain::{ByteLen, HostAddr};

use crate::argument::{Sealed, Vars, packed, receive_slice};
use crate::{Argument, Error, ErrorKind};

const VERSION: i32 = 1;
const MAX_RANK: i8 = 15;
/// The attribute of an array that is neither a pointer nor allocatable.
const PLAIN_ARRAY: i8 = 2;

/// `CFI_cdesc_t`, as gfortran lays it out. It is only ever used behind a pointer.
#[derive(Debug)]
#[repr(C)]
pub struct Descriptor {
    base: *mut c_void,
    element_len: u64,
    version: i32,
    rank: i8,
    attribute: i8,
    element_type: i16,
    /// The struct is followed by `rank` dimensions.
    dims: [Dimension; 0],
}

/// `CFI_dim_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Dimension {
    lower_bound: i64,
    extent: i64,
    step: i64,
}

/// A Fortran array of `T`s, or a section of one, that is borrowed for `'a`.
#[derive(Debug)]
pub struct Array<'a, T> {
    dope: DopeVector,
    section: Section<HostAddr>,
    elements: PhantomData<&'a mut [T]>,
}

impl<T: Pod> Array<'_, T> {
    /// The array that `descriptor` describes. It must be allocated, and have a known size and
    /// elements of the size of `T`.
    ///
    /// # Safety
    /// `descriptor` must be null or point at a whole descriptor. For as long as the result lives,
    /// the elements must be valid, and nothing else may write them. If the result is passed as
    /// `&mut`, they must be writable, and nothing else may read them either.
    pub unsafe fn new(descriptor: *const Descriptor) -> Result<Self, Error> {
        let refuse = |cause: String| Err(Error::new(ErrorKind::BadArgument, cause));
        // SAFETY: our caller passes null, which `as_ref` handles, or a pointer to a whole
        // descriptor.
        let Some(&Descriptor { base, element_len, version, rank, attribute, .. }) =
            (unsafe { descriptor.as_ref() })
        else {
            return refuse(
                "the array's descriptor is null, as that of an absent argument is".into(),
            );
        };
        if version != VERSION || !(0..=MAX_RANK).contains(&rank) {
            return refuse(format!(
                "version {version} and rank {rank} are not those of a descriptor from gfortran; \
                 is the procedure declared bind(c)?"
            ));
        }
        if base.is_null() && attribute != PLAIN_ARRAY {
            return refuse("the array is not allocated, or its pointer is not associated".into());
        }
        if element_len != size_of::<T>() as u64 {
            let (name, size) = (std::any::type_name::<T>(), size_of::<T>());
            return refuse(format!(
                "the array's elements have {element_len} bytes, and {name} has {size}"
            ));
        }
        // SAFETY: the descriptor is whole, so `rank` dimensions follow it, and `rank` was checked
        // above not to be negative.
        let dims = unsafe {
            let first = (&raw const (*descriptor).dims).cast::<Dimension>();
            std::slice::from_raw_parts(first, rank.cast_unsigned().into())
        };
        if attribute == PLAIN_ARRAY && dims.last().is_some_and(|last| last.extent == -1) {
            return refuse(
                "the last extent is -1: the array is assumed-size, or is a section such as a(2:0); \
                 pass a section of it, or write an empty one as a(1:0)".into(),
            );
        }
        // gfortran gives an empty section, such as `a(5:0)`, a negative extent.
        let dims = dims.iter().map(|&Dimension { lower_bound, extent, step }| DopeDim {
            lower_bound,
            extent: extent.max(0),
            step,
        });
        let dope = DopeVector {
            base: HostAddr::of(base),
            element: ByteLen::new(element_len),
            dims: dims.collect(),
        };
        let section = dope.section().map_err(|cause| Error::new(ErrorKind::BadArgument, cause))?;
        Ok(Self { dope, section, elements: PhantomData })
    }

    /// The number of indices in each dimension, as `shape` gives them.
    pub fn shape(&self) -> impl ExactSizeIterator<Item = usize> {
        self.dope.dims.iter().map(|dim| dim.extent.cast_unsigned() as usize)
    }

    /// The first index in each dimension. For an assumed-shape argument, Fortran passes zeros.
    pub fn lower_bounds(&self) -> impl ExactSizeIterator<Item = i64> {
        self.dope.dims.iter().map(|dim| dim.lower_bound)
    }
}

impl<T> Sealed for &Array<'_, T> {}

impl<T: Pod> Argument for &Array<'_, T> {
    type Parameter<'device> = &'device [T];
    type Borrowed = Self;

    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        vars.push(packed::<T>(&self.section, Direction::In));
        Ok(())
    }

    receive_slice!(&);
}

impl<T> Sealed for &mut Array<'_, T> {}

impl<T: Pod> Argument for &mut Array<'_, T> {
    type Parameter<'device> = &'device mut [T];
    type Borrowed = Self;

    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        vars.push(packed::<T>(&self.section, Direction::InOut));
        Ok(())
    }

    receive_slice!(&mut);
}
