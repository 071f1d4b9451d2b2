//! How one field is sent to the device.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Field, Ident, Member, Type, TypeReference};

use crate::generics::{argument_of, bare_name};

/// The argument that stands for a field.
pub(crate) struct Sent {
    pub(crate) ty: TokenStream,
    /// The expression that takes it out of `self`.
    pub(crate) value: TokenStream,
    /// What that needs in the `where` clause, with a comma after it.
    pub(crate) bound: Option<TokenStream>,
}

impl Sent {
    pub(crate) fn of(field: &Field, member: &Member, replaced: &[Ident]) -> syn::Result<Self> {
        let (ty, reference, is_output) = (&field.ty, reference(&field.ty), is_output(field)?);
        if is_output && reference.is_none_or(|it| it.mutability.is_none()) {
            return Err(Error::new_spanned(ty, "only a `&mut [T]` can be an output"));
        }
        let value = quote!(self.#member);
        if let Some(reference) = reference {
            return Self::slice(reference, &value, is_output);
        }
        if let Some(name) = bare_name(ty).filter(|name| replaced.contains(name)) {
            let argument = argument_of(name);
            let value = quote!(::offsim::IntoArgument::<#argument>::into_argument(#value));
            return Ok(Self { ty: quote!(#argument), value, bound: None });
        }
        let value = quote_spanned!(ty.span()=> ::offsim::__derive::check_field::<#ty, _>(#value));
        Ok(Self { ty: quote!(#ty), value, bound: None })
    }

    fn slice(reference: &TypeReference, value: &TokenStream, is_output: bool) -> syn::Result<Self> {
        let TypeReference { lifetime, mutability, elem, .. } = reference;
        let Type::Slice(slice) = &**elem else {
            let help = "a reference in a kernel's argument must be a slice; for a `Buffer` or a \
                        `Resident`, make the field's type a type parameter";
            return Err(Error::new_spanned(reference, help));
        };
        let (wrapper, wrap) = match (mutability, is_output) {
            (None, _) => (quote!(Input), quote!(input)),
            (Some(_), false) => (quote!(Output), quote!(inout)),
            (Some(_), true) => (quote!(Output), quote!(output)),
        };
        let element = &slice.elem;
        Ok(Self {
            ty: quote!(::offsim::#wrapper<#lifetime, #element>),
            value: quote!(::offsim::#wrap(#value)),
            bound: Some(quote_spanned!(element.span()=> #element: ::offsim::Pod,)),
        })
    }
}

fn reference(ty: &Type) -> Option<&TypeReference> {
    match ty {
        Type::Reference(reference) => Some(reference),
        // A type that has passed through a `macro_rules!` is in an invisible group.
        Type::Group(group) => reference(&group.elem),
        _ => None,
    }
}

/// Whether the field has `#[offsim(output)]`.
fn is_output(field: &Field) -> syn::Result<bool> {
    let mut is_output = false;
    for attribute in field.attrs.iter().filter(|it| it.path().is_ident("offsim")) {
        attribute.parse_nested_meta(|option| {
            is_output = option.path.is_ident("output");
            is_output.then_some(()).ok_or_else(|| option.error("the only option is `output`"))
        })?;
    }
    Ok(is_output)
}
