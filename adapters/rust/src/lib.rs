//! Offload Rust kernels to a device that has its own memory.
//!
//! ```
//! use offsim::{Runtime, inout, input};
//!
//! fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
//!     for (y, x) in y.iter_mut().zip(x) {
//!         *y += a * x;
//!     }
//! }
//!
//! let device = Runtime::new()?.device(0)?;
//! let (x, mut y) = ([1.0, 2.0], [10.0, 20.0]);
//! device.offload((2.0, input(&x), inout(&mut y)), saxpy)?;
//! assert_eq!(y, [12.0, 24.0]);
//! # Ok::<(), offsim::Error>(())
//! ```
//!
//! A kernel is an ordinary function, or a closure that captures nothing. Its parameters follow
//! from the arguments:
//!
//! | Argument | Parameter | What moves |
//! |---|---|---|
//! | a [`Pod`] value, a `bool`, or a type that [derives](macro@Value) `Value` | the same type | the value, to the device |
//! | [`input`] | `&[T]` | the elements, to the device |
//! | [`output`] | `&mut [T]`, zeroed | the elements, back |
//! | [`inout`] | `&mut [T]` | the elements, both ways |
//! | `&` or `&mut` [`Buffer`], a [`View`] or a [`ViewMut`] | `&[T]` or `&mut [T]` | nothing |
//! | `&`[`Resident`] or `&mut` [`Resident`] | `&[T]` or `&mut [T]` | nothing |
//! | `&` or `&mut` [`fortran::Array`] | `&[T]` or `&mut [T]`, packed | the elements, in or both ways |
//! | an `ndarray` view, with that feature | a view of the same shape | the elements, as for slices |
//! | an `Option`, a `Result` or a tuple of arguments | the same, of their parameters | what it holds |
//! | a struct that [derives](macro@IntoArgument) `IntoArgument` | the same struct | its fields |
//!
//! A kernel may return any [`Value`](trait@Value).
//!
//! [`Device::offload`] blocks. To go on meanwhile, queue offloads on a [`Stream`], in a [`scope()`]
//! if they borrow the host's memory. Each gives a [`Signal`], which can be waited for or awaited.
//! Compilers have the [`raw`] level, which takes Intel's variable descriptors.
//!
//! This crate follows semantic versioning. A program needs none of the `offsim-*` crates beneath
//! it, unless it brings a backend of its own.
//!
//! The device's process is this executable, run again. offsim takes that process over after its
//! constructors and before `main`, so a program or a test needs no set-up. The process has none of
//! the host's data: every `static` starts afresh there. What a kernel prints keeps its order with
//! the lines that the host has finished.
//!
//! A parameter of the wrong type does not compile:
//!
//! ```compile_fail,E0308
//! fn double(values: &mut [f32]) {}
//! # let device = offsim::Runtime::new().unwrap().device(0).unwrap();
//! device.offload((offsim::input(&[1.0f32]),), double);
//! ```
//!
//! Nor does a closure that captures a reference to the host's memory:
//!
//! ```compile_fail,E0308
//! # let device = offsim::Runtime::new().unwrap().device(0).unwrap();
//! let table = vec![1, 2, 3];
//! device.offload((1usize,), |at| table[at]);
//! ```

#[cfg(not(any(feature = "sim", feature = "coi", feature = "external")))]
compile_error!("offsim needs a backend: turn on the feature `sim`, `coi` or `external`");

mod allocation;
mod argument;
mod axis;
mod buffer;
mod capabilities;
mod conversion;
mod device;
mod error;
mod event;
mod executable;
mod fields;
mod finding;
pub mod fortran;
mod kernel;
#[cfg(feature = "ndarray")]
pub mod ndarray;
mod pending;
mod queued_copies;
pub mod raw;
mod resident;
mod runtime;
mod scope;
mod signal;
mod sink;
mod slice;
mod staleness;
mod stream;
mod traffic;
mod transfer;
mod tuples;
mod uses;
mod value;
mod view;

pub use argument::Argument;
pub use axis::Axis;
pub use buffer::Buffer;
pub use bytemuck::Pod;
pub use capabilities::Capabilities;
pub use conversion::IntoArgument;
pub use device::Device;
pub use error::{Error, ErrorKind};
pub use event::Event;
pub use finding::{Finding, FindingKind};
pub use kernel::{Arguments, IntoArguments};
/// The kernel gets the same struct, whose fields may be slices and values.
///
/// A `&[T]` field moves as [`input`] does, and a `&mut [T]` as [`inout`] does, or as [`output`] does
/// if it has `#[offsim(output)]`. Any other field is a [`Value`](trait@Value), or another such struct.
///
/// ```
/// #[derive(offsim::IntoArgument)]
/// struct Scale<'a> {
///     factor: f32,
///     from: &'a [f32],
///     #[offsim(output)]
///     to: &'a mut [f32],
/// }
///
/// fn scale(Scale { factor, from, to }: Scale<'_>) {
///     to.iter_mut().zip(from).for_each(|(to, from)| *to = factor * from);
/// }
///
/// let (device, mut to) = (offsim::Runtime::new()?.device(0)?, [0.0; 2]);
/// device.offload((Scale { factor: 2.0, from: &[1.0, 2.0], to: &mut to },), scale)?;
/// assert_eq!(to, [2.0, 4.0]);
/// # Ok::<(), offsim::Error>(())
/// ```
///
/// A type parameter that has no bounds, and is only used as the whole type of fields, stands for any
/// argument. The kernel's struct has that argument's parameter in its place. This is how a struct
/// holds buffers:
///
/// ```
/// #[derive(offsim::IntoArgument)]
/// struct Matrix<E> {
///     width: usize,
///     elements: E,
/// }
///
/// fn trace(matrix: Matrix<&[i32]>) -> i32 {
///     matrix.elements.iter().step_by(matrix.width + 1).sum()
/// }
///
/// let device = offsim::Runtime::new()?.device(0)?;
/// let elements = device.buffer_from(&[1, 2, 3, 4])?;
/// assert_eq!(device.offload((Matrix { width: 2, elements: &elements },), trace)?, 5);
/// # Ok::<(), offsim::Error>(())
/// ```
///
/// A struct that is [`Pod`] is an argument already, and must not derive this too.
pub use offsim_derive::IntoArgument;
/// Each field must be a [`Value`](trait@Value), whose type is at least as visible as the one that
/// holds it. A result takes as many bytes as all of an enum's variants together, and whatever bytes
/// a device sends are one of those variants.
///
/// ```
/// #[derive(Debug, PartialEq, offsim::Value)]
/// enum Failure {
///     Empty,
///     Negative { at: usize },
/// }
///
/// fn first_root(values: &[f64]) -> Result<f64, Failure> {
///     match values.iter().position(|value| *value < 0.0) {
///         Some(at) => Err(Failure::Negative { at }),
///         None => values.first().map(|value| value.sqrt()).ok_or(Failure::Empty),
///     }
/// }
///
/// let device = offsim::Runtime::new()?.device(0)?;
/// let root = device.offload((offsim::input(&[4.0, -1.0]),), first_root)?;
/// assert_eq!(root, Err(Failure::Negative { at: 1 }));
/// # Ok::<(), offsim::Error>(())
/// ```
///
/// A type that is [`Pod`], or that derives [`IntoArgument`](macro@IntoArgument), must not derive
/// this too.
pub use offsim_derive::Value;
pub use offsim_runtime_host::Reservation;
pub use resident::Resident;
pub use runtime::{Builder, Runtime};
pub use scope::{Scope, scope, try_scope};
pub use signal::Signal;
pub use slice::{Input, Output, inout, input, output};
pub use stream::Stream;
pub use traffic::Traffic;
pub use value::Value;
pub use view::{View, ViewMut};

/// What the derive macros' output names.
#[doc(hidden)]
pub mod __derive {
    pub use crate::fields::{Fields, check_field};
}
