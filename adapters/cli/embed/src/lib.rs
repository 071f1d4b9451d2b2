//! Embeds a dependency's shared library, so that `cargo install` delivers it.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! Cargo builds the `cdylib` of a dependency beside its `rlib`, but has no stable way to say
//! where. A procedural macro runs inside rustc, whose `--extern` arguments do say. This is not
//! documented behaviour, so the install tests guard it.

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;

use proc_macro::{Literal, TokenStream};

/// `shared_library!(crate_name)` is a `(&[u8], u64)`: the library's bytes, and their hash.
///
/// The bytes are empty if cargo has built no code, as under `cargo check`.
///
/// # Panics
/// If the dependency is built, but has no `cdylib`.
#[proc_macro]
pub fn shared_library(crate_name: TokenStream) -> TokenStream {
    let prefix = format!("{crate_name}=");
    let rlib =
        std::env::args().find_map(|argument| argument.strip_prefix(&prefix).map(PathBuf::from));
    let expression = match rlib.filter(|path| path.extension().is_some_and(|kind| kind == "rlib")) {
        None => "(&[], 0)".to_owned(),
        Some(rlib) => {
            let path = std::path::absolute(rlib.with_extension("so")).expect("cargo names a file");
            let mut hasher = DefaultHasher::new();
            hasher.write(&std::fs::read(&path).expect("the dependency has a cdylib"));
            let path = Literal::string(&path.to_string_lossy());
            format!("(::core::include_bytes!({path}), {})", hasher.finish())
        }
    };
    expression.parse().expect("both forms are expressions")
}
