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
//! | a [`Pod`] value | the same type | the value, to the device |
//! | [`input`] | `&[T]` | the elements, to the device |
//! | [`output`] | `&mut [T]`, zeroed | the elements, back |
//! | [`inout`] | `&mut [T]` | the elements, both ways |
//! | `&`[`Resident`] or `&mut` [`Resident`] | `&[T]` or `&mut [T]` | nothing |
//! | `&` or `&mut` [`fortran::Array`] | `&[T]` or `&mut [T]`, packed | the elements, in or both ways |
//! | an `ndarray` view, with that feature | a view of the same shape | the elements, as for slices |
//!
//! [`Device::offload`] blocks. To go on meanwhile, queue offloads on a [`Stream`] in a [`scope()`].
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

mod argument;
mod axis;
mod capabilities;
mod device;
mod error;
mod executable;
mod finding;
pub mod fortran;
mod kernel;
#[cfg(feature = "ndarray")]
pub mod ndarray;
pub mod raw;
mod resident;
mod runtime;
mod scope;
mod signal;
mod sink;
mod slice;
mod stream;
mod traffic;

pub use argument::Argument;
pub use axis::Axis;
pub use bytemuck::Pod;
pub use capabilities::Capabilities;
pub use device::Device;
pub use error::{Error, ErrorKind};
pub use finding::{Finding, FindingKind};
pub use kernel::Arguments;
pub use offsim_runtime_host::Reservation;
pub use resident::Resident;
pub use runtime::{Builder, Runtime};
pub use scope::{Scope, scope};
pub use signal::Signal;
pub use slice::{Input, Output, inout, input, output};
pub use stream::Stream;
pub use traffic::Traffic;
