//! The implementations that the macro `Value` writes.
//!
//! A type travels as its *parts*: a tree of `Result`s that says which variant it is, with that
//! variant's fields at the leaf. So whatever bytes a device sends, they name a variant.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Error, Fields, parse_quote};

use crate::pairs::pairs;

/// Some variants, as one type.
struct Parts {
    ty: TokenStream,
    /// Each variant as itself, and as a `ty`. Both are patterns and expressions alike.
    forms: Vec<(TokenStream, TokenStream)>,
}

impl Parts {
    fn of(path: &TokenStream, fields: &Fields) -> Self {
        let names: Vec<_> = (0..fields.len()).map(|at| format_ident!("__field{at}")).collect();
        let members = fields.members();
        let forms = vec![(quote!(#path { #(#members: #names),* }), pairs(&names))];
        Self { ty: pairs(fields.iter().map(|field| &field.ty)), forms }
    }

    /// The tree is balanced, to stay far below the compiler's limit on recursion.
    fn any_of(mut all: Vec<Self>) -> Option<Self> {
        if all.len() < 2 {
            return all.pop();
        }
        let right = Self::any_of(all.split_off(all.len() / 2))?;
        let (left, result) = (Self::any_of(all)?, quote!(::core::result::Result));
        let ok = left.forms.into_iter().map(|(own, part)| (own, quote!(#result::Ok(#part))));
        let err = right.forms.into_iter().map(|(own, part)| (own, quote!(#result::Err(#part))));
        let (left, right) = (left.ty, right.ty);
        Some(Self { ty: quote!(#result<#left, #right>), forms: ok.chain(err).collect() })
    }
}

pub(crate) fn expand(item: &DeriveInput) -> syn::Result<TokenStream> {
    let name = &item.ident;
    let variants = match &item.data {
        Data::Struct(data) => vec![Parts::of(&quote!(Self), &data.fields)],
        Data::Enum(data) => {
            let variants = data.variants.iter().map(|it| (&it.ident, &it.fields));
            variants.map(|(name, fields)| Parts::of(&quote!(Self::#name), fields)).collect()
        }
        Data::Union(_) => Vec::new(),
    };
    let Some(Parts { ty, forms }) = Parts::any_of(variants) else {
        let help = "only a struct, or an enum that has variants, can derive `Value`";
        return Err(Error::new_spanned(name, help));
    };
    let (own, parts): (Vec<_>, Vec<_>) = forms.into_iter().unzip();
    let (generics, parameters, clause) = item.generics.split_for_impl();
    let own_bounds = clause.iter().flat_map(|clause| &clause.predicates);
    let mut with_marker = item.generics.clone();
    with_marker.params.push(parse_quote!(__M));
    let (with_marker, ..) = with_marker.split_for_impl();
    let (fields, value) = (quote!(::offsim::__derive::Fields<()>), quote!(::offsim::Value<__M>));
    // The marker's shape keeps this apart from the implementation for `Pod` types.
    let own_value = quote!(::offsim::Value<[__M; 1]>);
    // A variant may have the name of an associated type, so those are written out in full.
    Ok(quote! {
        #[automatically_derived]
        #[allow(clippy::unused_unit)]
        impl #generics #fields for #name #parameters #clause {
            type Sent = #ty;
            type Received<'__device> = #ty;
            type Parameter<'__device> = Self;

            #[inline]
            fn send(self) -> #ty {
                match self { #(#own => #parts,)* }
            }

            #[inline]
            fn receive(parts: <Self as #fields>::Received<'_>) -> <Self as #fields>::Parameter<'_> {
                match parts { #(#parts => #own,)* }
            }
        }

        #[automatically_derived]
        impl #with_marker #own_value for #name #parameters
        where
            #(#own_bounds,)*
            Self: 'static,
            #ty: #value,
        {
            type Encoded = <#ty as #value>::Encoded;

            #[inline]
            fn encode(self) -> <Self as #own_value>::Encoded {
                <#ty as #value>::encode(<Self as #fields>::send(self))
            }

            #[inline]
            fn decode(encoded: <Self as #own_value>::Encoded) -> Self {
                <Self as #fields>::receive(<#ty as #value>::decode(encoded))
            }
        }
    })
}
