//! The derive macro that the `offsim` crate re-exports and documents.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! The macro writes only safe code, which takes a struct apart on the host and puts it together on
//! the device. Each field travels as an argument of its own, so the compiler checks it as one.

mod expansion;
mod field;
mod generics;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

/// Lets a struct be passed to a kernel.
#[proc_macro_derive(IntoArgument, attributes(offsim))]
pub fn derive_into_argument(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    expansion::expand(&item).unwrap_or_else(Error::into_compile_error).into()
}
