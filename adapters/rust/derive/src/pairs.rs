//! Any number of fields, as one tuple.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

/// Nests the items in pairs, since a struct may have more fields than a tuple of arguments. The tree
/// is balanced, to stay far below the compiler's limit on recursion.
pub(crate) fn pairs(items: impl IntoIterator<Item: ToTokens>) -> TokenStream {
    fn nest(items: &[impl ToTokens]) -> TokenStream {
        match items {
            [] => quote!(()),
            [only] => quote!(#only),
            _ => {
                let (left, right) = items.split_at(items.len() / 2);
                let (left, right) = (nest(left), nest(right));
                quote!((#left, #right))
            }
        }
    }
    nest(&Vec::from_iter(items))
}
