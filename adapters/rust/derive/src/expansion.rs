//! The implementation that the macro `IntoArgument` writes for a struct.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DataStruct, DeriveInput, Error, Type, parse_quote};

use crate::field::Sent;
use crate::generics::{argument_of, device_lifetime, on_device, replaced};
use crate::pairs::pairs;

pub(crate) fn expand(item: &DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(DataStruct { fields, .. }) = &item.data else {
        let help = "only a struct can derive `IntoArgument`; an enum can derive `offsim::Value`";
        return Err(Error::new_spanned(&item.ident, help));
    };
    if let Some(attribute) = item.attrs.iter().find(|it| it.path().is_ident("offsim")) {
        return Err(Error::new_spanned(attribute, "this attribute belongs on a field"));
    }
    let (replaced, members) = (replaced(item, fields), fields.members().collect::<Vec<_>>());
    let sent = fields.iter().zip(&members).map(|(it, member)| Sent::of(it, member, &replaced));
    let sent = sent.collect::<syn::Result<Vec<_>>>()?;

    let (name, (_, parameters, clause)) = (&item.ident, item.generics.split_for_impl());
    let this: Type = parse_quote!(#name #parameters);
    let arguments: Vec<_> = replaced.iter().map(argument_of).collect();
    let mut generics = item.generics.clone();
    for argument in &arguments {
        generics.params.push(parse_quote!(#argument: ::offsim::Argument));
    }
    let (generics, ..) = generics.split_for_impl();
    let own_bounds = clause.iter().flat_map(|clause| &clause.predicates);
    let field_bounds = sent.iter().map(|it| &it.bound);
    let kept = item.generics.type_params().map(|it| &it.ident).filter(|it| !replaced.contains(it));

    let (device, parameter) = (device_lifetime(), on_device(&this, &replaced));
    let sent_type = pairs(sent.iter().map(|it| &it.ty));
    let sent_value = pairs(sent.iter().map(|it| &it.value));
    let received = pairs(fields.iter().map(|field| on_device(&field.ty, &replaced)));
    let variables: Vec<_> = (0..members.len()).map(|at| format_ident!("__field{at}")).collect();
    let pattern = pairs(&variables);
    Ok(quote! {
        #[automatically_derived]
        #[allow(clippy::unused_unit)]
        impl #generics ::offsim::__derive::Fields<(#(#arguments,)*)> for #this
        where
            #(#own_bounds,)*
            #(#field_bounds)*
            #(#kept: 'static,)*
            #(#replaced: ::offsim::IntoArgument<#arguments>,)*
        {
            type Sent = #sent_type;
            type Received<#device> = #received;
            type Parameter<#device> = #parameter;

            #[inline]
            fn send(self) -> Self::Sent {
                #sent_value
            }

            #[inline]
            fn receive<#device>(#pattern: Self::Received<#device>) -> Self::Parameter<#device> {
                #name { #(#members: #variables),* }
            }
        }
    })
}
