//! The derive macros that the `offsim` crate re-exports and documents.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! They write only safe code, which takes a value apart on one side and puts it together on the
//! other. Each field travels as an argument of its own, so the compiler checks it as one.

mod expansion;
mod field;
mod generics;
mod pairs;
mod value;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

/// Lets a struct be passed to a kernel.
#[proc_macro_derive(IntoArgument, attributes(offsim))]
pub fn derive_into_argument(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    expansion::expand(&item).unwrap_or_else(Error::into_compile_error).into()
}

/// Lets an enum or a struct of values be passed to a kernel, and be returned by one.
#[proc_macro_derive(Value)]
pub fn derive_value(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    value::expand(&item).unwrap_or_else(Error::into_compile_error).into()
}
